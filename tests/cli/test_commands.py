import json
import os
import subprocess
import sys

import polars as pl
import pytest

import quantscore as qs
from made import forecast, value


@pytest.fixture
def frames(saved):
    return [saved("old.parquet", forecast(0)), saved("new.parquet", forecast(1))]


def test_the_command_is_the_library_call(command, frames):
    done = command(
        "score",
        *frames,
        "--by",
        "lead",
        "--metric",
        "bias",
        "--capacity",
        "20",
        "--level",
        "80",
        "--seed",
        "4",
        "--format",
        "json",
    )
    assert (
        json.loads(done.stdout)["results"]
        == qs.score(frames, by="lead", metric="bias", capacity=20, level=80, seed=4).table.to_dicts()
    )


def test_notes_go_to_standard_error(command, frames, saved):
    done = command("score", frames[0], saved("short.parquet", forecast(1)[3:]), "--format", "csv")
    assert done.stdout.startswith("arm,baseline")
    assert "3 in old" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["missing.parquet"], 1),
        (["--rows", "some"], 2),
        (["--nonsense"], 2),
        (["--baseline", "x"], 2),
        (["--resamples", "0"], 2),
    ],
)
def test_exit_statuses(command, frames, arguments, status):
    done = command("score", *frames, *arguments)
    assert (done.exit_code, done.stdout) == (status, "")
    assert "Error" in done.stderr


def test_check_fails_on_crossings_too(command, frames, saved):
    assert command("check", *frames).exit_code == 0
    done = command("check", saved("crossed.parquet", forecast().with_columns(q05="q95")))
    assert done.exit_code == 1
    assert "600 rows with crossing quantiles" in done.stdout
    done = command("check", saved("live.parquet", forecast().drop("actual")), "--format", "json")
    assert [fault["kind"] for fault in json.loads(done.stdout)["faults"]] == ["no_actual"]


def test_output_takes_its_format_from_its_name(command, frames, tmp_path):
    assert command("score", *frames, "--output", tmp_path / "new/result.csv").stdout == ""
    assert pl.read_csv(tmp_path / "new/result.csv")["value"][0] == value(qs.score(frames[0]))


@pytest.mark.parametrize("option", ["--output", "--save-totals"])
def test_an_input_is_never_overwritten(command, frames, tmp_path, option):
    before = frames[0].read_bytes()
    (tmp_path / "link").symlink_to(frames[0])
    for inputs, target in (
        (frames, tmp_path / "link"),
        ([tmp_path / "*.parquet"], frames[0]),
        ([frames[1], "--actuals", frames[0]], frames[0]),
    ):
        assert command("score", *inputs, option, target).exit_code == 2
    assert frames[0].read_bytes() == before


def test_a_failed_write_keeps_the_old_result(frames, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "result.csv").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(qs.DataError, match=r"result.csv: No space"):
        qs.score(frames, output=tmp_path / "result.csv")
    assert (tmp_path / "result.csv").read_text() == "old"
    assert not list(tmp_path.glob(".*"))


def test_long_runs_show_progress(command, frames, monkeypatch):
    monkeypatch.setattr("quantscore_cli.terminal._QUIET_SECONDS", 0)
    assert "Scoring: 1 of 2" in command("score", *frames).stderr


def test_help_has_examples(command):
    assert "qs score frames/*.parquet" in command("score", "--help").stdout


def test_the_demo_ranks_the_best_arm_first_and_writes_its_page(command, tmp_path):
    assert command("demo", "--output", tmp_path / "demo.html").stdout.splitlines()[8].startswith("gam_stack")
    assert "gam_stack is best" in (tmp_path / "demo.html").read_text()


def test_scoring_imports_nothing_that_it_does_not_need(frames):
    qs.score(frames)
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "quantscore_cli", "score", *frames],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "polars" in imported
    assert not imported & {"numba", "scipy", "pandas", "xgboost", "altair", "pydantic"}
