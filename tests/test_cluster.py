"""On a real scheduler with two worker processes on loopback."""

import os
import signal
import socket

import polars as pl
import pytest
from distributed import Client, LocalCluster
from polars.testing import assert_frame_equal

import network
import quantscore as qs
from made import forecast
from quantscore.execution import run, running_on


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": str(tmp_path_factory.mktemp("dask")),
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as own,
    ):
        yield own


def tasks_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def same(one, other):
    assert_frame_equal(one.table, other.table, rel_tol=1e-10, abs_tol=1e-12)
    assert one.checks["arms"] == other.checks["arms"]


@pytest.mark.parametrize("change", ["none", "shuffled", "other rows", "members"])
def test_scores_are_those_of_one_machine(change, client, saved, small_batches, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # which is not the workers' folder
    old, new = forecast(0), forecast(1)
    if change == "members":
        old, new = (
            frame.rename({name: f"m{name[1:]}" for name in frame.columns if name[0] == "q"}) for frame in (old, new)
        )
    new = {"shuffled": new.sample(fraction=1, shuffle=True, seed=0), "other rows": new[40:-7]}.get(change, new)
    saved("old.parquet", old)
    for index, part in enumerate(new.iter_slices(200)):
        saved(f"new/{index}.parquet", part)
    actuals = old.select("substation", "valid_time", "actual").unique()
    options, before = {"by": ["substation", "lead"], "actuals": actuals, "where": "hour < 18"}, tasks_done(client)
    same(qs.score("old.parquet", "new", client=client, **options), qs.score("old.parquet", "new", **options))
    assert tasks_done(client) > before + 3


def test_a_key_in_two_files_is_refused(client, saved, command, tmp_path, monkeypatch):
    monkeypatch.setattr("quantscore.frames.sources._GROUP_BYTES", 0)
    frame = forecast()
    saved("arm/a.parquet", frame[:301])
    saved("arm/b.parquet", frame[300:])
    done = command("score", tmp_path / "arm", "--cluster", client.scheduler.address)
    assert (done.exit_code, done.stderr) == (1, command("score", tmp_path / "arm").stderr)
    assert "b.parquet: 1 row with a duplicate key" in done.stderr


def test_a_study_and_its_backtest_are_those_of_one_machine(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arms = {
        "old": {"model": "toy_models:Greedy", "refit": "1w"},
        "new": {"model": "manual_heuristic", "stages": ["kalman_level"]},
    }
    plan = network.plan(tmp_path, arms, days=14) | {
        "study": {"question": "?", "block": "day", "resamples": 200},
        "injections": {"steps": {"kind": "step", "sizes": [0.3], "lengths": ["3d"], "episodes": 1}},
        "contrasts": {"C1": "new - old", "C2": {"recovery": "new"}},
        "decision": {"supported": "C1.upper < 0"},
        "figures": [{"chart": "contrasts"}],
    }
    before, there, here = tasks_done(client), qs.study(plan, "there", client=client), qs.study(plan, "here")
    assert tasks_done(client) > before + 10
    assert_frame_equal(there.contrasts, here.contrasts)
    frames = qs.backtest(plan, "again", cluster=client.scheduler.address).frames
    assert_frame_equal(pl.read_parquet(frames["new"]), pl.read_parquet("here/frames/new.parquet"))


def test_a_worker_that_is_killed_midway_changes_nothing(client, saved, small_batches, tmp_path, monkeypatch):
    from quantscore.scoring import sweep

    def fatal(task, numbered, piece=sweep._sweep_piece, mark=tmp_path / "killed"):
        if numbered[0] == 3 and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return piece(task, numbered)

    paths = [saved(f"{seed}.parquet", forecast(seed)) for seed in range(3)]
    here = qs.score(paths)
    monkeypatch.setattr(sweep, "_sweep_piece", fatal)
    same(qs.score(paths, client=client), here)
    assert (tmp_path / "killed").exists()


def test_a_worker_of_another_version_is_refused(client, monkeypatch):
    monkeypatch.setattr("quantscore.execution.cluster.__version__", "0.0.1")
    with running_on(None, client), pytest.raises(qs.DataError, match="Install the same"):
        list(run(abs, [1], "", anywhere=True))


@pytest.mark.parametrize("listening", [False, True])
def test_an_unreachable_scheduler(listening, saved, command, monkeypatch):
    monkeypatch.setattr("quantscore.execution.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        if listening:
            unused.listen()
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        done = command("score", saved("arm.parquet", forecast()), "--cluster", address)
    assert done.exit_code == 1
    assert f"No Dask scheduler answers at {address}" in done.stderr
