import numpy as np
import polars as pl
import pytest
from arch.bootstrap import MCS
from pytest import approx

import quantscore as qs
from made import bounds, forecast, monthly, months, percentile_interval, row, row_scores, value

ARMS = {"ref": forecast(0, shift=1.0), "half-way": forecast(1, shift=0.5), "good": forecast(2), "also": forecast(3)}
LOSS = {name: row_scores(frame) for name, frame in ARMS.items()}
MONTHS = months(ARMS["ref"])


def resampled(values):
    _, month = np.unique(MONTHS, return_inverse=True)
    draws = np.random.default_rng(0).integers(0, month.max() + 1, (20_000, month.max() + 1))
    return np.bincount(month, values)[draws].sum(1) / np.bincount(month)[draws].sum(1)


def test_planned_contrasts_split_the_level():
    result = qs.score(
        ARMS, contrast=["half-way - ref", "good-half-way", "also - good"], interval="percentile", metric="score"
    )
    assert result.table.drop_nulls("baseline").height == 3
    assert bounds(result, arm="good", baseline="half-way") == approx(
        percentile_interval(LOSS["good"] - LOSS["half-way"], MONTHS, level=100 - 5 / 3)
    )
    assert bounds(result, arm="good") == approx(percentile_interval(LOSS["good"], MONTHS))
    assert "98.33% interval" in str(result)


def test_non_inferiority_pooled_and_by_substation():
    worse_in_south = ARMS["good"].with_columns(pl.col("q95") + 2 * (pl.col("substation") == "south"))
    gap = row_scores(worse_in_south) - LOSS["good"]
    result = qs.score({"a": ARMS["good"], "b": worse_in_south}, margin=gap.mean() * 1.5, interval="percentile")
    found = row(result, arm="b", baseline="a")
    assert (found["one_sided_bound"], found["non_inferior"]) == (approx(np.percentile(resampled(gap), 95)), True)
    assert result.non_inferiority.select("substation", "non_inferior").rows() == [("north", True), ("south", False)]
    assert "1 of 2" in str(result)


def test_the_chance_of_passing_a_bar():
    bar = LOSS["good"].mean() + 0.005
    assert row(qs.score(ARMS, bar=bar), arm="good")["chance"] == approx(np.mean(resampled(LOSS["good"]) >= bar))


def test_ratios():
    share, recovery, vague = (
        "(half-way - ref) / (good - ref)",
        "1 - (half-way - good) / (ref - good)",
        "(ref - good) / (also - good)",
    )
    expected = resampled(LOSS["half-way"] - LOSS["ref"]) / resampled(LOSS["good"] - LOSS["ref"])
    plain, calibrated = (
        qs.score(ARMS, ratio=[share, recovery, vague], interval=name) for name in ("percentile", "calibrated")
    )
    assert bounds(plain, arm=share) == approx(np.percentile(expected, [2.5, 97.5]))
    for result in (plain, calibrated):
        assert [value(result, arm=recovery), *bounds(result, arm=recovery)] == approx(
            [value(result, arm=share), *bounds(result, arm=share)]
        )
        assert bounds(result, arm=vague) == [-np.inf, np.inf]
    assert (
        bounds(calibrated, arm=share)[0]
        < bounds(plain, arm=share)[0]
        < bounds(plain, arm=share)[1]
        < bounds(calibrated, arm=share)[1]
        < 1
    )
    with pytest.raises(qs.DataError, match="ratio over zero"):
        qs.score(ARMS, ratio="(ref - good) / (good - good)")


def test_influence_against_leaving_rows_out():
    gap = LOSS["good"] - LOSS["ref"]
    table = qs.score(ARMS, influence=True).influence.filter(arm="good")
    for kind, labels in (("month", MONTHS), ("substation", ARMS["ref"]["substation"].to_numpy())):
        own = table.filter(kind=kind)
        assert own["unit"].to_list() == sorted(set(labels))
        assert own["without"].to_list() == approx([gap[labels != unit].mean() for unit in own["unit"]])
        assert own["within"].to_list() == approx([gap[labels == unit].mean() for unit in own["unit"]])
        assert own["contribution"].sum() == approx(gap.mean())
        assert own["won"].all()


def test_lag_one_correlation_by_hand():
    result = qs.score({"a": monthly([5] * 4), "b": monthly([6, 7, 8, 9])}, metric="mae", influence=True)
    assert result.influence.filter(kind="month")["lag_one_correlation"][0] == approx(1.25 / 5)


def test_the_default_output_says_when_a_difference_hangs_on_one_unit():
    assert "hangs on" not in str(qs.score(ARMS, contrast="good - ref"))
    for spoiled, words in (
        (pl.col("valid_time").dt.month() == 4, "month: without 2023-04"),
        (pl.col("substation") == "south", "substation: without south"),
    ):
        assert f"b - a hangs on one {words}" in str(
            qs.score({"a": ARMS["good"], "b": ARMS["good"].with_columns(pl.col("q95") + 9 * spoiled)})
        )


@pytest.mark.parametrize("seed", range(3))
def test_the_best_set_agrees_with_arch(seed):
    losses = 10 + np.random.default_rng(seed).normal(size=(36, 6)) + np.linspace(0, 1, 6)
    result = qs.score(
        {str(arm): monthly(values) for arm, values in enumerate(losses.T)},
        metric="mae",
        best=True,
        interval="percentile",
    )
    theirs = MCS(losses, size=0.05, reps=10_000, block_size=1, method="R", bootstrap="circular", seed=0)
    theirs.compute()
    ours = result.table.filter(pl.col("baseline").is_null())["best_p_value"].to_list()
    assert ours == approx(theirs.pvalues.sort_index()["Pvalue"].to_list(), abs=0.02)


def test_the_calibrated_best_set_keeps_the_best_arm_more_often():
    random, worlds = np.random.default_rng(0), 300
    arms = {
        name: pl.concat(monthly(10 + random.normal(size=12)).with_columns(substation=world) for world in range(worlds))
        for name in "abc"
    }
    kept = [
        qs.score(arms, metric="mae", by="substation", best=True, interval=name, resamples=500)
        .table.filter(arm="a")["among_best"]
        .mean()
        for name in ("percentile", "calibrated")
    ]
    assert kept[0] < kept[1] >= 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "god"}, "Did you mean 'good'"),
        ({"contrast": "good - bad"}, "ref, half-way"),
        ({"ratio": "good / ref"}, "not a ratio"),
        ({"margin": 0.1, "metric": "bias"}, "bias is not"),
        ({"level": 0.95}, "percentage"),
        ({"resample": 5}, "'resamples'"),
    ],
)
def test_wrong_questions(options, message):
    with pytest.raises(qs.UsageError, match=message):
        qs.score(ARMS, **options)
