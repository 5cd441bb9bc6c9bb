from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx

import quantscore as qs
from made import bounds, forecast, percentile_interval, row, row_scores, single, value

ZONE = "Australia/Adelaide"
LOCAL, LEAD = (
    pl.col("valid_time").dt.convert_time_zone(ZONE),
    (pl.col("valid_time") - pl.col("origin")).dt.total_hours(),
)
FRAME = forecast(origins=300, every=timedelta(minutes=1830), leads=(0, 6, 24, 25, 72, 168, 169, 220))
BANDS = {0: "0-24", 6: "0-24", 24: "0-24", 25: "24-72", 72: "24-72", 168: "120-168", 169: "168-216", 220: "216-264"}
KEYS = {
    "substation": pl.col("substation"),
    "temperature": pl.col("temperature"),
    "lead": LEAD.replace_strict(BANDS),
    "lead_day": LEAD.replace_strict({0: 1, 6: 1, 24: 1, 25: 2, 72: 3, 168: 7, 169: 8, 220: 10}),
    "month": LOCAL.dt.strftime("%Y-%m"),
    "year": LOCAL.dt.year(),
    "origin_year": pl.col("origin").dt.convert_time_zone(ZONE).dt.year(),
    "season": LOCAL.dt.month().replace_strict(
        dict(enumerate(["winter"] * 2 + ["spring"] * 3 + ["summer"] * 3 + ["autumn"] * 3 + ["winter"], 1))
    ),
    "hour_band": (LOCAL.dt.hour() // 6).replace_strict(dict(enumerate(["night", "morning", "afternoon", "evening"]))),
    "hour": LOCAL.dt.hour(),
    "weekday": LOCAL.dt.weekday(),
}


@pytest.mark.parametrize(
    "by", [*([key] for key in KEYS), ["substation", "lead", "season"], ["hour_band", "lead_day", "temperature"]]
)
def test_slices_against_a_group_by(by):
    table = qs.score(FRAME, by=by, metric="score", timezone=ZONE, resamples=10).table
    groups = FRAME.with_columns(loss=row_scores(FRAME)).group_by(**{key: KEYS[key] for key in by})
    expected = groups.agg(
        pl.col("loss").mean(), pl.len(), days=LOCAL.dt.date().n_unique(), blocks=KEYS["month"].n_unique()
    )
    table, expected = table.sort(by), expected.sort(by)
    assert table.select(*by, "rows", "days", "blocks").rows() == expected.select(*by, "len", "days", "blocks").rows()
    assert table["value"].to_list() == approx(expected["loss"].to_list())


def test_a_number_can_be_sliced_in_classes():
    table = qs.score(FRAME, by="temperature:4", metric="score", resamples=10).table
    expected = FRAME.group_by(edge=pl.col("temperature") // 4 * 4).len().sort("edge")
    assert table.select("temperature:4", "rows").rows() == expected.rows()
    with pytest.raises(qs.UsageError, match="not a number"):
        qs.score(FRAME, by="season:2")


def test_lead_bands_can_be_set_and_come_in_order():
    assert qs.score(FRAME, by="lead", metric="score", lead_bands="6,100").table["lead"].to_list() == [
        "0-6",
        "6-100",
        "100+",
    ]


@pytest.mark.parametrize(
    ("block", "labels"),
    [
        ("month", KEYS["month"]),
        ("week", LOCAL.dt.date().dt.truncate("1w")),
        ("day", LOCAL.dt.date()),
        ("3mo", LOCAL.dt.year() * 4 + LOCAL.dt.quarter()),
    ],
)
def test_percentile_intervals_are_the_numpy_recipe_for_every_block_and_slice(block, labels):
    arms = {"a": FRAME, "b": FRAME.with_columns(pl.col("q95") + pl.col("temperature").abs())}
    result = qs.score(
        arms, by="season", block=block, timezone=ZONE, interval="percentile", resamples=3000, seed=7, level=90
    )
    for season in ("winter", "summer") if block != "3mo" else ():
        a, b = (frame.filter(KEYS["season"] == season) for frame in arms.values())
        expected = percentile_interval(row_scores(b) - row_scores(a), a.select(labels).to_series(), 3000, 7, 90)
        assert bounds(result, arm="b", baseline="a", season=season) == (
            approx(expected) if len(set(a.select(labels).to_series())) > 3 else [None] * 2
        )
    pooled = qs.score(FRAME, block=block, timezone=ZONE, interval="percentile", resamples=3000)
    assert bounds(pooled) == approx(percentile_interval(row_scores(FRAME), FRAME.select(labels).to_series(), 3000))


def test_a_column_can_give_the_blocks():
    frame = forecast().with_columns(episode=pl.col("origin").rank("dense") // 7)
    assert bounds(qs.score(frame, block="episode", interval="percentile")) == approx(
        percentile_interval(row_scores(frame), frame["episode"])
    )


def test_a_day_on_which_the_clocks_go_back_has_fifty_half_hours():
    times = pl.datetime_range(datetime(2025, 10, 24, tzinfo=UTC), datetime(2025, 10, 29, tzinfo=UTC), "30m", eager=True)
    result = qs.score(
        pl.DataFrame({"valid_time": times, "q50": 1.0, "actual": 2.0}), by="date", timezone="Europe/London"
    )
    assert row(result, date=date(2025, 10, 26))["rows"] == 50


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("lead_hours <= 24 AND hour >= 18", (LEAD <= 24) & (LOCAL.dt.hour() >= 18)),
        ("month_of_year IN (11, 12) OR weekday = 7", LOCAL.dt.month().is_in([11, 12]) | (LOCAL.dt.weekday() == 7)),
        ("Substation LIKE 'n%' and TEMPERATURE < 2", (pl.col("substation") == "north") & (pl.col("temperature") < 2)),
        ("valid_time >= '2023-06-01 09:00:00'", LOCAL.dt.replace_time_zone(None) >= datetime(2023, 6, 1, 9)),
        ("season = 'winter'", KEYS["season"] == "winter"),
    ],
)
def test_where(where, kept):
    found, expected = row(qs.score(FRAME, where=where, timezone=ZONE)), FRAME.filter(kept)
    assert (found["value"], found["rows"]) == (approx(row_scores(expected).mean()), expected.height)


def test_where_never_takes_nan_for_a_large_number():
    assert (
        row(qs.score(single([1.0, 2.0], q50=1.0).with_columns(wind=pl.Series([np.nan, 9])), where="wind > 5"))["rows"]
        == 1
    )


def test_selecting_by_actual_is_called_out():
    assert any("tail_score" in note for note in qs.score(FRAME, where="actual > 8").notes)
    assert "tail_score" not in str(qs.score(FRAME, where="q50 > 8").notes)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"where": "temprature < 2"}, qs.UsageError, "'temprature'.*temperature.*lead_hours"),
        ({"where": "hour >"}, qs.UsageError, "cannot be used"),
        ({"where": "hour > 3 garbage"}, qs.UsageError, "cannot be used"),
        ({"where": "hour + 1"}, qs.UsageError, "true or false"),
        ({"where": "season = 'Winter'"}, qs.DataError, "No rows.*season has autumn, spring, summer, winter"),
        ({"by": "colour"}, qs.UsageError, "'colour'.*substation"),
        ({"block": "fortnight"}, qs.UsageError, "'fortnight'"),
        ({"timezone": "Mars/Olympus"}, qs.UsageError, "not a time zone"),
    ],
)
def test_bad_slices_are_named(options, error, message):
    with pytest.raises(error, match=message):
        qs.score(FRAME, **options)


def test_cold_night_coverage_in_one_call(saved):
    days = FRAME.select(date=LOCAL.dt.date().unique()).with_columns(daily_mean=pl.col("date").dt.ordinal_day() % 9)
    where = "daily_mean < 2 AND hour_band IN ('evening', 'night')"
    result = qs.score(
        FRAME, conditions=saved("days.csv", days), where=where, metric="coverage_q95", block="day", timezone=ZONE
    )
    cold = FRAME.filter(LOCAL.dt.ordinal_day() % 9 < 2, ~LOCAL.dt.hour().is_between(6, 17))
    found = row(result, "coverage_q95")
    assert found["value"] == approx((cold["actual"] <= cold["q95"]).mean())
    assert found["blocks"] == found["days"] == cold.select(LOCAL.dt.date().n_unique()).item()
    assert 0 < found["lower"] < found["value"] < found["upper"] <= 1


def test_events_are_excluded(saved):
    events = saved(
        "events.csv",
        "substation,start,end\nnorth,2023-02-01,2023-03-10\nnorth,2023-02-05,2023-02-06\n,2023-07-01,2023-07-01\nsouth,2023-12-01,\n",
    )
    day, north = pl.col("valid_time").dt.date(), pl.col("substation") == "north"
    kept = FRAME.remove(
        (north & day.is_between(date(2023, 2, 1), date(2023, 3, 10)))
        | (day == date(2023, 7, 1))
        | (~north & (day >= date(2023, 12, 1)))
    )
    result = qs.score(FRAME, exclude=events)
    assert (value(result), result.checks["arms"]["arm_1"]["excluded"]) == (
        approx(row_scores(kept).mean()),
        FRAME.height - kept.height,
    )


def test_substations_can_weigh_the_same():
    frame = FRAME.filter((pl.col("substation") == "north") | (LEAD == 6))
    expected = np.mean([row_scores(part).mean() for part in frame.partition_by("substation")])
    for interval in ("percentile", "calibrated"):
        found = row(qs.score(frame, pool="substations", interval=interval))
        assert found["lower"] < found["value"] == approx(expected)


def test_too_many_slices_are_refused(monkeypatch):
    monkeypatch.setattr("quantscore.scoring.sweep.MAX_SLICES", 100)
    with pytest.raises(qs.UsageError, match="over 100 slices"):
        qs.score(FRAME, by="q50")
