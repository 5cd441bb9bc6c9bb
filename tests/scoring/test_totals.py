import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import quantscore as qs
from made import forecast, value

ARMS = {"a": forecast(0), "b": forecast(1)}
FIXTURES = Path(__file__).parents[2] / "fixtures"


def totals_of(arms=ARMS, rows=True, **options):
    return qs.score({name: frame.filter(rows) for name, frame in arms.items()}, **options).totals


def test_saved_totals_give_the_same_result_without_the_rows(tmp_path):
    first = qs.score(ARMS, by="lead", metric=["score", "rmse"], save_totals=tmp_path / "totals.parquet")
    assert_frame_equal(qs.score(tmp_path / "totals.parquet").table, first.table, check_exact=True)


@pytest.mark.parametrize(
    "options",
    [
        {"by": "none"},
        {"by": ["substation", "season"]},
        {"block": "week"},
        {"block": "2mo"},
        {"metric": "skill", "baseline": "b"},
        {"interval": "percentile", "seed": 3},
    ],
)
def test_totals_answer_other_questions_as_the_rows_would(options):
    asked = {"by": "lead", "block": "day"} | options
    assert_frame_equal(qs.score(totals_of(by="lead", block="day"), **options).table, qs.score(ARMS, **asked).table)


@pytest.mark.parametrize(
    "split",
    [pl.col("substation") == "north", pl.col("origin").dt.ordinal_day() < 75, pl.col("valid_time").dt.day() < 9],
)
def test_totals_of_other_rows_merge(split):
    assert_frame_equal(qs.score(totals_of(rows=split), totals_of(rows=~split)).table, qs.score(ARMS).table)


def test_arms_scored_apart_are_compared_only_if_their_rows_match():
    a, b = (totals_of({name: ARMS[name]}) for name in "ab")
    assert_frame_equal(qs.score(a, b).table, qs.score(ARMS).table)
    fewer = totals_of({"b": ARMS["b"][1:]})
    assert qs.score(a, fewer).table["baseline"].count() == 0
    with pytest.raises(qs.UsageError, match="different rows"):
        qs.score(a, fewer, contrast="b - a")


@pytest.mark.parametrize(
    "options",
    [{"weights": "mass"}, {"units": "load"}, {"block": "day"}, {"where": "hour > 3"}, {"timezone": "Asia/Tokyo"}],
)
def test_totals_of_another_convention_are_never_compared(options):
    with pytest.raises(qs.DataError, match=f"not comparable.*{next(iter(options))}"):
        qs.merge_totals(totals_of({"a": ARMS["a"]}), totals_of({"b": ARMS["b"]}, **options))


def test_overlapping_totals_are_refused():
    with pytest.raises(qs.DataError, match="count twice"):
        qs.merge_totals(totals_of(), totals_of(rows=pl.col("substation") == "north"))


@pytest.mark.parametrize(
    "options", [{"weights": "mass"}, {"where": "hour > 3"}, {"metric": "bias"}, {"by": "lead"}, {"block": "day"}]
)
def test_what_totals_cannot_give_is_refused(options):
    with pytest.raises(qs.UsageError, match=r"totals|Totals"):
        qs.score(totals_of(), **options)


def test_totals_of_format_1_open_and_still_pair_with_new_ones():
    stored = qs.load_totals(FIXTURES / "totals_format_1.parquet")
    fresh = qs.score({"again": FIXTURES / "forecast.csv"}).totals
    assert value(qs.score(stored, fresh), arm="again", baseline="forecast") == 0


def test_a_later_format_is_refused(tmp_path):
    pl.DataFrame({"arm": ["a"]}).write_parquet(
        tmp_path / "t.parquet", metadata={"quantscore.totals": json.dumps({"format_version": 99})}
    )
    with pytest.raises(qs.DataError, match=r"version 99.*Upgrade"):
        qs.score(tmp_path / "t.parquet")
