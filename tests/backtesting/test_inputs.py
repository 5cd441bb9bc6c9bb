from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx

import quantscore as qs
import toy_models
from network import FIRST, plan, run, tables
from quantscore.backtesting.schedule import effective_winters
from quantscore.backtesting.weather_files import open_weather
from quantscore.frames.durations import DAY
from quantscore.frames.substations import BySubstation
from quantscore.options import Reading

SPY = {"model": "toy_models:Spy"}
THERMOMETER = {"model": "toy_models:Thermometer"}


def counting(start, days, name="a"):
    """Each half-hour's load is its number."""
    times = pl.datetime_range(start, start + timedelta(days), "30m", eager=True)
    return pl.DataFrame({"substation": name, "time": times, "load": np.arange(len(times), dtype=float)})


def spied(tmp_path, given, arm=SPY, days=1, **options):
    toy_models.SEEN.clear()
    _, frames = run(tmp_path, {"spy": arm}, given, days=days, **options)
    training, inputs = toy_models.SEEN[-1]
    return training, inputs[0], frames["spy"]


@pytest.mark.parametrize(("stamps", "latest"), [("start", 8), ("end", 7)])
def test_what_is_visible_and_what_is_forecast(tmp_path, stamps, latest):
    training, inputs, frame = spied(tmp_path, {"load": counting(FIRST - timedelta(20), 30)}, stamps=stamps)
    assert inputs["lag_latest"].unique().to_list() == [training.target.max()] == [20 * 48 - latest]
    assert (frame["valid_time"][0], frame["valid_time"][-1]) == (
        FIRST + timedelta(minutes=30),
        FIRST + timedelta(hours=48),
    )
    assert frame["capacity"][0] == approx(np.percentile(np.arange(20 * 48 - latest + 1), 99))


def test_lags_keep_to_the_clock_when_it_changes(tmp_path):
    origin = datetime(2025, 10, 25, 22, tzinfo=UTC)
    _, inputs, frame = spied(tmp_path, {"load": counting(origin - timedelta(20), 30)}, first=origin)
    rows = frame.hstack(inputs).with_columns(clock=pl.col("valid_time").dt.convert_time_zone("Europe/London"))
    sunday = rows.filter(pl.col("clock").dt.day() == 26)
    noon, late = sunday.filter(time_of_day=12), sunday.filter(time_of_day=23)
    assert sunday.height == 50
    assert (noon["actual"] - noon["lag_day"]).item() == 50
    assert (noon["actual"] - noon["lag_week"]).item() == 7 * 48 + 2
    assert (late["actual"] - late["lag_day"]).item() == 98


def test_a_short_history_gives_null_lags_and_never_a_neighbours(tmp_path):
    load = pl.concat([counting(FIRST - timedelta(20), 30), counting(FIRST - timedelta(2), 12, "b")])
    toy_models.SEEN.clear()
    run(tmp_path, {"spy": SPY | {"pooled": True}}, {"load": load}, days=1)
    long, short = toy_models.SEEN[-1][1]
    assert long["lag_week"].is_finite().all()
    assert short["lag_week"].is_nan().all()


def test_with_late_telemetry_or_past_the_last_reading_the_forecast_still_comes(tmp_path):
    _, inputs, frame = spied(tmp_path, {"load": counting(FIRST - timedelta(30), 21)})
    assert inputs.select(pl.all_horizontal(pl.col("^lag_.*$").is_nan()).all()).item()
    assert (frame.height, frame["actual"].count()) == (96, 0)


def issue(hour, member, temperature):
    origin = FIRST.replace(hour=hour)
    return pl.DataFrame(
        {
            "origin": origin,
            "valid_time": [origin + timedelta(hours=6 * i) for i in range(12)],
            "member": member,
            "temperature": temperature + np.arange(12.0),
        }
    )


@pytest.mark.parametrize(("delay", "first_value"), [("0m", 100 + 4.5 / 6), ("4h", 100 + 4.5 / 6), ("5h", 8.5 / 6)])
def test_only_the_latest_visible_issue_is_used_and_it_is_interpolated(tmp_path, delay, first_value):
    load = counting(FIRST - timedelta(20), 30)
    given = {
        "load": load,
        "weather": load.select("time", temperature=0.0),
        "weather_forecast": pl.concat([issue(1, 0, 0), issue(5, 0, 100), issue(11, 0, 200)]),
    }
    _, frames = run(tmp_path, {"arm": THERMOMETER}, given, first=FIRST.replace(hour=9), days=1, weather_delay=delay)
    assert frames["arm"]["q50"][:3].to_list() == approx([first_value + step / 12 for step in range(3)])


def test_ensemble_handling(tmp_path):
    load = counting(FIRST - timedelta(20), 30)
    given = {
        "load": load,
        "weather": load.select("time", temperature=0.0),
        "weather_forecast": pl.concat(issue(0, member, value) for member, value in enumerate([1, 2, 9])),
    }
    _, frames = run(
        tmp_path, {"arm": THERMOMETER | {"grid": {"ensemble": ["control", "mean", "members"]}}}, given, days=1
    )
    rows = {name.partition("=")[2]: frame.row(11, named=True) for name, frame in frames.items()}
    assert (rows["control"]["q50"], rows["mean"]["q50"]) == (4, 7)
    assert [rows["members"][level] for level in ("q05", "q50", "q95")] == [4, 5, 12]
    assert (rows["control"]["temperature"], rows["control"]["temperature_sd"]) == (7, approx(np.std([1, 2, 9])))


def test_weights_windows_and_the_seasonal_bonus(tmp_path):
    arm = SPY | {
        "half_life": "100d",
        "window": "420d",
        "seasonal_bonus": True,
        "without": ["lead", "lags", "past_weeks"],
    }
    training, _, _ = spied(tmp_path, {"load": counting(FIRST - timedelta(500), 510)}, arm)
    age = (FIRST - training.keys["valid_time"]).dt.total_minutes().to_numpy() / 1440
    bonus = training.weights / 0.5 ** (age / 100)
    doubled = age[bonus > 1.5 * bonus.min()]
    assert (age.max(), training.weights.mean()) == (420, approx(1))
    assert set((bonus / bonus.min()).round(9)) == {1, 2}
    # The month being forecast has its middle 16.5 days after the origin.
    assert (doubled.min(), doubled.max()) == approx((335, 365.25 - 16.5 + 30), abs=0.03)


def test_effective_winters():
    valid = np.array(["2020-12-15", "2021-02-01", "2021-07-01", "2022-01-01"], "M8[D]").astype(np.int64) * DAY
    assert effective_winters(valid, np.array([1.0, 2, 50, 1])) == approx(16 / 10)


@pytest.mark.parametrize(
    ("refit", "days"), [("1w", [0, 7, 14, 21, 28]), ("monthly", [0, 31]), ("never", [0]), ("12d", [0, 12, 24])]
)
def test_refit_schedules(tmp_path, refit, days):
    result, _ = run(tmp_path, {"arm": {"model": "climatology", "refit": refit}}, tables(substations=1), days=33)
    assert result.fits["origin"].to_list() == [FIRST + timedelta(day) for day in days]


def test_input_groups(tmp_path):
    toy_models.SEEN.clear()
    arms = {
        "base": SPY | {"without": ["past_weeks", "lags", "calendar", "extra"]},
        "only": {
            "like": "base",
            "without": ["weather", "calendar", "lags", "past_weeks", "solar"],
            "with": ["wind_speed"],
        },
    }
    qs.backtest(
        plan(tmp_path, arms, tables(substations=1), days=1) | {"input_groups": {"extra": ["irradiance", "wind_speed"]}},
        tmp_path / "out",
    )
    base, only = (training.inputs.columns for training, _ in toy_models.SEEN)
    assert base == [
        "lead_hours",
        "solar_elevation",
        "solar_azimuth",
        "temperature",
        "temperature_4h",
        "temperature_1d",
        "temperature_3d",
    ]
    assert only == ["lead_hours", "wind_speed"]


def test_dropouts_and_excluded_events_are_neither_learned_nor_scored(tmp_path):
    load = counting(FIRST - timedelta(20), 30).with_columns(pl.when(pl.col("load") % 100 > 0).then("load").otherwise(0))
    events = pl.DataFrame({"start": [FIRST - timedelta(2), FIRST + timedelta(1)]}).with_columns(
        end=pl.col("start") + timedelta(hours=3)
    )
    training, _, frame = spied(tmp_path, {"load": load, "exclude": events}, missing=[0])
    assert not {0, *range(18 * 48, 18 * 48 + 6)} & set(training.target)
    assert frame["actual"].null_count() == 7


@pytest.mark.parametrize("order", ["substation", "time"])
def test_a_table_is_read_a_substation_at_a_time_in_any_order(order, monkeypatch):
    monkeypatch.setattr("quantscore.frames.substations._MOST_ROWS", 4000)
    load = tables(substations=4)["load"].sort(order, maintain_order=True)
    parted = BySubstation("load", load.lazy())
    assert pl.concat(parted).equals(load.sort("substation", "time"))
    assert parted.of("another").is_empty()


def test_a_repeated_reading_in_a_parquet_file_is_refused(tmp_path):
    load = tables()["load"]
    with pytest.raises(qs.DataError, match="1 row with a duplicate key"):
        run(tmp_path, {"one": {"model": "manual_heuristic"}}, {"load": pl.concat([load, load[-5]])})


def test_a_dirty_cell_does_not_cost_a_weather_variable_silently(saved):
    rows = "".join(f"2022-01-01 0{hour}:00,1,{wind},calm\n" for hour, wind in enumerate(["3.5", "#DIV/0!", "4", "2"]))
    with pytest.raises(qs.DataError, match="'#DIV/0!' in gusts is not a number"):
        open_weather(str(saved("weather.csv", "time,temperature,gusts,remark\n" + rows)), Reading())
