import json
import os
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import quantscore as qs
from network import FIRST, QUICK_XGBOOST, plan, run, tables

CLIMATOLOGY = {"model": "climatology", "refit": "1w"}


def new_fits(result):
    return result.fits.filter("new").select("arm", "substation", "origin").rows()


def test_a_rerun_one_more_arm_or_one_more_week_costs_only_what_is_new(tmp_path):
    arms, early = {"a": CLIMATOLOGY}, tables()
    early["load"] = early["load"].filter(pl.col("time") < FIRST + timedelta(22))
    first, frames = run(tmp_path, arms, early, days=21)
    written = first.frames["a"].stat().st_mtime_ns
    assert len(new_fits(first)) == 6
    assert not new_fits(run(tmp_path, arms, early, days=21)[0])
    arms |= {"wider": {"like": "a", "stages": ["spread_factor"]}, "b": CLIMATOLOGY | {"window": "3w"}}
    assert {arm for arm, _, _ in new_fits(run(tmp_path, arms, early, days=21)[0])} == {"b"}
    assert first.frames["a"].stat().st_mtime_ns == written
    longer, later = run(tmp_path, arms, days=28)
    assert {origin for _, _, origin in new_fits(longer)} == {FIRST + timedelta(21)}
    assert_frame_equal(
        later["a"].filter(pl.col("origin") < FIRST + timedelta(21)).drop("actual"), frames["a"].drop("actual")
    )


def test_other_data_settings_libraries_or_code_are_never_served_from_the_cache(tmp_path, monkeypatch):
    arms, given = {"a": QUICK_XGBOOST}, tables(substations=1)
    run(tmp_path, arms, given)
    assert new_fits(run(tmp_path, arms, given, telemetry_delay="9h")[0])
    for name, column in (("load", "load"), ("weather", "temperature"), ("weather_forecast", "temperature")):
        assert new_fits(run(tmp_path, arms, given | {name: given[name].with_columns(pl.col(column) + 1)})[0])
    monkeypatch.setattr("xgboost.__version__", "99.0")
    result, _ = run(tmp_path, arms, given)
    assert new_fits(result)
    record = json.loads(pl.read_parquet_metadata(result.frames["a"])["quantscore.frame"])
    assert (record["format_version"], record["libraries"]["xgboost"]) == (1, "99.0")


def test_an_edited_model_beside_the_plan_is_fitted_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for constant in (1, 22):
        (tmp_path / "mine.py").write_text(
            f"class Flat:\n    def fit(self, training): pass\n    def predict(self, rows): "
            f"return [[{constant}] * 11] * len(rows)\n"
        )
        monkeypatch.delitem(sys.modules, "mine", raising=False)
        assert run(tmp_path, {"a": {"model": "mine:Flat"}})[1]["a"]["q50"][0] == constant


def test_damaged_entries_and_frames_are_made_again(tmp_path):
    arms = {"a": CLIMATOLOGY, "b": {"blend": ["a", {"model": "manual_heuristic"}]}}
    result, frames = run(tmp_path, arms)
    for index, path in enumerate([*result.frames.values(), *sorted((tmp_path / "out/.cache").glob("*/*"))]):
        data = path.read_bytes()
        path.write_bytes([data[:-9] + b"damaged!!", data[: len(data) // 2], b""][index % 3])
    for name, frame in run(tmp_path, arms)[1].items():
        assert_frame_equal(frame, frames[name], check_exact=True)


def test_a_full_disk_loses_nothing(tmp_path, monkeypatch):
    result, frames = run(tmp_path, {"a": CLIMATOLOGY})

    def full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(qs.DataError, match="No space left"):
            run(tmp_path, {"a": CLIMATOLOGY}, days=20)
    assert_frame_equal(pl.read_parquet(result.frames["a"]), frames["a"])
    assert not new_fits(run(tmp_path, {"a": CLIMATOLOGY}, days=20)[0])


def test_a_killed_run_resumes_to_the_same_result(tmp_path):
    path = qs.simulate(tmp_path, substations=1, days=90, minutes=60, members=2, horizon_days=1)
    path.write_text(
        path.read_text().partition("[arms.")[0]
        + '[arms.a]\nmodel = "xgboost"\nrefit = "3d"\nsettings = { rounds = 40 }\n'
    )
    process = subprocess.Popen(
        [sys.executable, "-m", "quantscore_cli", "backtest", path, "--output", tmp_path / "out"],
        env=os.environ | {"QS_THREADS": "1"},
    )
    while process.poll() is None and len(list(tmp_path.glob("out/.cache/*/[0-9a-f]*"))) < 2:
        time.sleep(0.005)
    process.kill()
    process.wait()
    resumed, whole = qs.backtest(path, tmp_path / "out"), qs.backtest(path, tmp_path / "whole")
    assert len(new_fits(resumed)) <= len(new_fits(whole)) - 2
    assert_frame_equal(pl.read_parquet(resumed.frames["a"]), pl.read_parquet(whole.frames["a"]), check_exact=True)


def test_substations_that_cannot_be_fitted_are_reported_and_the_rest_go_on(tmp_path):
    given = tables()
    newcomer = (
        given["load"].filter(pl.col("time") > FIRST, substation="substation_01").with_columns(substation=pl.lit("new"))
    )
    given["load"] = pl.concat([given["load"], newcomer])
    result, frames = run(tmp_path, {"a": {"model": "toy_models:Fussy"}}, given)
    assert frames["a"]["substation"].unique().to_list() == ["substation_01"]
    assert "new: it has no reading" in result.notes[0]
    assert "substation_02: toy_models:Fussy failed with ArithmeticError: too awkward" in result.notes[1]
    with pytest.raises(qs.DataError, match=r"No substation could be forecast(.|\n)*7 days"):
        run(tmp_path, {"a": CLIMATOLOGY}, first=FIRST - timedelta(58), days=2)


def test_weather_that_lacks_a_substation_is_reported(tmp_path):
    given = tables()
    partial = given | {name: given[name].filter(substation="substation_01") for name in ("weather", "weather_forecast")}
    result, frames = run(tmp_path, {"a": {"model": "gam"}}, partial, days=2)
    assert frames["a"]["substation"].n_unique() == 2
    assert "substation_02: it is not in" in result.notes[0]
    with pytest.raises(qs.DataError, match="Make the names match"):
        run(
            tmp_path,
            {"a": {"model": "gam"}},
            given | {"weather": partial["weather"].with_columns(substation=pl.lit("x"))},
        )


def test_a_plan_and_a_frame_of_format_1_open(tmp_path):
    fixtures = Path(__file__).parents[2] / "fixtures"
    result = qs.backtest(fixtures / "plan_format_1.toml", tmp_path)
    stored = qs.read_forecasts(fixtures / "frame_format_1.parquet").collect()
    assert_frame_equal(pl.read_parquet(result.frames["usual"]).select(stored.columns), stored)


def test_a_frame_never_replaces_an_input(tmp_path):
    with pytest.raises(qs.UsageError, match="one of the inputs"):
        qs.backtest(plan(tmp_path, {"load": CLIMATOLOGY}), tmp_path)


def test_grids_and_stored_frames(tmp_path):
    grid = {"window": ["3w", "all"], "settings.neighbour_hours": [1], "spread_factor": {"factor": [1, 2]}}
    result, frames = run(tmp_path, {"g": CLIMATOLOGY | {"stages": ["spread_factor"], "grid": grid}})
    assert list(frames)[:2] == [
        "g__window=3w__neighbour_hours=1__factor=1",
        "g__window=3w__neighbour_hours=1__factor=2",
    ]
    (plain, _), (_, doubled) = list(result.frames.items())[:2][0], list(frames.items())[1]
    _, again = run(
        tmp_path, {"s": {"frame": str(result.frames[plain]), "stages": [{"stage": "spread_factor", "factor": 2}]}}
    )
    assert_frame_equal(again["s"], doubled, check_column_order=False, abs_tol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"arms": {"a": {"model": "gam", "halflife": "1mo"}}},
            "arms.a.halflife: unknown key. Did you mean 'half_life'",
        ),
        ({"arms": {"a": {"model": "gam", "refit": "often"}}}, "arms.a.refit: 'often' is not a length of time"),
        ({"arms": {"a": {"model": "gamm"}}}, "arms.a.model: there is no model 'gamm'.*gam"),
        ({"arms": {"a": {"model": "nowhere:Model"}}}, "arms.a.model: .*cannot be imported"),
        ({"arms": {"a": {"model": "gam", "settings": {"rigde": 1}}}}, "arms.a.settings.rigde: .*'ridge'"),
        ({"arms": {"a": {"model": "toy_models:Linear", "settings": {"beta": 1}}}}, "arms.a.settings: .*beta"),
        ({"arms": {"a": {"model": "gam", "without": ["lag"]}}}, "arms.a.without: .*lags"),
        ({"arms": {"a": {"model": "gam", "stages": ["kalman"]}}}, "arms.a.stages.0: .*kalman_level"),
        ({"arms": {"a": {"model": "gam", "stages": [{"stage": "kalman_level", "gain": 2}]}}}, "arms.a.stages.0.gain"),
        ({"arms": {"a": {"model": "gam", "grid": {"window": "1y"}}}}, "arms.a.grid.window: .*list"),
        ({"arms": {"a": {"like": "b"}, "b": {"like": "a"}}}, "circle: a -> b -> a"),
        ({"arms": {"a": {"blend": ["a", "a"]}}}, "circle"),
        ({"arms": {"a": {"preset": "worst"}}}, "arms.a.preset: .*gam_stack"),
        ({"arms": {"a": {"refit": "1w"}}}, "arms.a: .*exactly one of"),
        ({"arms": {"../a": CLIMATOLOGY}}, "also a file's"),
        (
            {"data": {"weather_forecast": None}, "arms": {"a": {"model": "gam"}}},
            "arms.a: observed weather would show the future",
        ),
        (
            {"data": {"weather_forecast": None}, "arms": {"a": CLIMATOLOGY | {"stages": ["cold_shift"]}}},
            "arms.a.stages.0: .*temperature",
        ),
        ({"data": {"perfect_weather": True}}, "data: perfect_weather"),
        ({"data": {"timzone": "UTC"}}, "data.timzone: .*'timezone'"),
        ({"data": {"holidays": "Narnia"}}, "data.holidays"),
        ({"backtest": {"last_origin": FIRST - timedelta(1)}}, "last_origin is before"),
        ({"backtest": {"horizon": "10m"}}, "backtest.horizon"),
        ({"backtest": {"levels": [5, 50]}}, "backtest.levels.0"),
        ({"input_groups": {"extra": ["snow"]}}, "input_groups.extra: the weather has no snow"),
    ],
)
def test_a_plans_mistakes_are_reported_by_key_before_any_fit(tmp_path, change, message):
    written = plan(tmp_path, {"first": CLIMATOLOGY})
    written |= {section: written.get(section, {}) | keys for section, keys in change.items()}
    with pytest.raises(qs.UsageError, match=message):
        qs.backtest(written, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_simulation_is_seeded_has_its_troubles_and_replaces_nothing(tmp_path, command):
    small = "--substations", 2, "--days", 365, "--minutes", 60, "--members", 5, "--horizon-days", 3
    for folder in "ab":
        assert command("simulate", "--output", tmp_path / folder, *small).exit_code == 0
    load, truth, weather, ensemble = (
        pl.read_parquet(tmp_path / f"a/{name}.parquet") for name in ("load", "truth", "weather", "weather_forecast")
    )
    assert load.equals(pl.read_parquet(tmp_path / "b/load.parquet"))
    assert load.height < truth.height
    both = load.join(truth, on=["substation", "time"])
    assert ((both["load"] - both["expected"] - both["disturbance"]) / both["noise_sd"]).std() == pytest.approx(
        1, abs=0.05
    )
    misses = ensemble.join(weather, left_on=["substation", "valid_time"], right_on=["substation", "time"])
    by_lead = misses.group_by(day=(pl.col("valid_time") - pl.col("origin")).dt.total_days()).agg(
        (pl.col("temperature") - pl.col("temperature_right")).std()
    )
    assert by_lead.sort("day")["temperature"].is_sorted()
    assert set(pl.read_csv(tmp_path / "a/disturbances.csv").filter(kind="step")["substation"]) == {"substation_02"}
    assert command("simulate", "--output", tmp_path / "a", "--seed", 9).exit_code == 2
