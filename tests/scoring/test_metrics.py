from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx

import quantscore as qs
from made import LEVELS, START, bounds, forecast, months, pinball, row_scores, scale, single, value


@pytest.mark.parametrize(("quantile", "loss"), [(8.0, 1.8), (12.0, 0.2)])
def test_pinball_by_hand(quantile, loss):
    assert value(qs.score(single(10.0, q90=quantile), metric="pinball_q90"), "pinball_q90") == approx(loss)


@pytest.mark.parametrize("actual", [10.0, 10])
def test_score_by_hand(actual):
    assert value(qs.score(single(actual, q10=8, q50=10, q90=12))) == approx(0.26667, abs=1e-5)


def test_crossing_quantiles_are_scored_as_given_unless_sorted():
    frame = single(10.0, q10=12.0, q50=10.0, q90=8.0)
    result = qs.score(frame)
    assert (value(result), result.checks["arms"]["arm_1"]["crossing"]) == (approx(2.4), 1)
    assert value(qs.score(frame, sort_quantiles=True)) == approx(0.26667, abs=1e-5)


def test_coverage_by_hand_and_both_bounds_are_inside():
    result = qs.score(
        single(np.arange(1, 11), q10=1.5, q90=9.5), metric=["coverage", "exceedance_q90", "coverage_q10_q90"]
    )
    assert result.table["value"].to_list() == approx([0.1, 0.9, 0.1, 0.8])
    assert value(qs.score(single([1.0, 2.0, 3.0], q10=1.0, q90=2.0)), "coverage_q10_q90") == approx(2 / 3)


def test_a_tie_survives_float32():
    frame = single(2.19, q10=2.19, q90=2.19)
    for narrow in ("actual", ["q10", "q90"]):
        assert value(qs.score(frame.with_columns(pl.col(narrow).cast(pl.Float32))), "coverage_q10_q90") == 1


def test_mass_weights_by_hand():
    # The levels weigh 0.3, 0.4 and 0.3, and lose 0.3, 0.5 and 0.2.
    assert value(qs.score(single(10.0, q10=7, q50=9, q90=12), weights="mass")) == approx(2 * (0.09 + 0.2 + 0.06))


def test_every_plain_metric_against_numpy():
    frame = forecast().with_columns(mean=pl.col("q50") + 0.3 * pl.col("q95") - 0.3 * pl.col("q75"))
    y, q, mean, low, high = (frame[name].to_numpy() * scale(frame) for name in ("actual", "q50", "mean", "q05", "q95"))
    raised = frame.with_columns(pl.col("actual", *LEVELS).clip(9))
    expected = {
        "score": row_scores(frame).mean(),
        "pinball_q25": pinball(frame, "q25").mean(),
        "mae": np.abs(q - y).mean(),
        "bias": (q - y).mean(),
        "rmse": np.sqrt(((q - y) ** 2).mean()),
        "correlation": np.corrcoef(q, y)[0, 1],
        "mae_mean": np.abs(y - mean).mean(),
        "median_minus_mean": (q - mean).mean(),
        "residual_mean": (y - mean).mean(),
        "residual_sd": (y - mean).std(),
        "coverage_q95": (y <= high).mean(),
        "width_q05_q95": (high - low).mean(),
        "median_width_q05_q95": np.median(high - low),
        "tail_score": row_scores(raised).mean(),
        "overprediction": 0.4
        * sum(
            w * np.maximum(frame[n].to_numpy() * scale(frame) - y, 0).mean()
            for n, w in [("q05", 1), ("q25", 1), ("q50", 0.5)]
        ),
    }
    result = qs.score(frame, metric=list(expected), tail_threshold=9)
    assert dict(result.table.select("metric", "value").iter_rows()) == approx(expected)
    assert bounds(result, "median_width_q05_q95") == [None, None]
    assert value(qs.score(frame.drop("mean"), metric="residual_mean"), "residual_mean") == approx(-expected["bias"])


@pytest.mark.parametrize("weights", ["equal", "mass"])
def test_the_three_parts_add_up_to_the_score(weights):
    result = qs.score(forecast(), metric=["score", "dispersion", "overprediction", "underprediction"], weights=weights)
    whole, *parts = result.table["value"]
    assert sum(parts) == approx(whole)
    assert min(parts) > 0


def test_skill_and_its_percentile_interval():
    first, second = forecast(0, shift=0.5), forecast(1)
    result = qs.score({"a": first, "b": second}, metric="skill", interval="percentile")
    _, month = np.unique(months(first), return_inverse=True)
    base, own = (np.bincount(month, row_scores(frame)) for frame in (first, second))
    draws = np.random.default_rng(0).integers(0, len(own), (20_000, len(own)))
    assert (value(result, "skill", "a"), value(result, "skill", "b")) == (0, approx(100 * (1 - own.sum() / base.sum())))
    assert bounds(result, "skill", "b") == approx(
        np.percentile(100 * (1 - own[draws].sum(1) / base[draws].sum(1)), [2.5, 97.5])
    )


def test_skill_over_a_perfect_baseline_is_refused():
    with pytest.raises(qs.DataError, match="ratio over zero: a scores 0"):
        qs.score({"a": single(1.0, q50=1.0), "b": single(1.0, q50=2.0)}, metric="skill")


def curtailment_frame(sign):
    """Three half-hours, each forecast 40, 30, 20 and 5 hours ahead. Only the 20-hour forecast is acted on."""
    rows = [
        (
            START + timedelta(minutes=30 * i) - timedelta(hours=lead),
            START + timedelta(minutes=30 * i),
            actual,
            high if lead == 20 else 99.0,
        )
        for i, (actual, high) in enumerate([(9.0, 11.0), (13.0, 11.0), (8.0, 9.0)])
        for lead in (40, 30, 20, 5)
    ]
    frame = pl.DataFrame(rows, schema=["origin", "valid_time", "actual", "bound"], orient="row")
    return frame.select(
        "origin", "valid_time", pl.col("actual") * sign, (pl.col("bound") * sign).alias("q95" if sign > 0 else "q05")
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_avoidable_cost_by_hand(sign):
    # Cuts of 1 and 1, a breach of 2, and 3 that nobody could avoid, for half an hour each.
    result = qs.score(curtailment_frame(sign), metric="avoidable_cost", limit=10 * sign)
    assert result.table["value"].to_list() == approx([2000 * 0.5 * (2 + 20 * 2 - 3), 1])
    assert any("proxy" in note for note in result.notes)


def test_the_limit_comes_only_from_readings_before_the_scored_period():
    frame = curtailment_frame(1)
    earlier = pl.DataFrame({"valid_time": [START - timedelta(minutes=30)], "actual": [20.0]})
    actuals = pl.concat([earlier, frame.select("valid_time", "actual").unique()])
    assert value(
        qs.score(frame, actuals=actuals, metric="avoidable_cost", limit_fraction=0.5), "avoidable_cost"
    ) == approx(39_000)
    with pytest.raises(qs.UsageError, match="--limit"):
        qs.score(frame, metric="avoidable_cost")


@pytest.mark.parametrize(
    ("levels", "metrics"),
    [
        (["q90"], ["score"]),
        (["q10", "q50", "q90"], ["score", "mae", "coverage_q10_q90"]),
        (["q025", "q25", "q75", "q975"], ["score", "coverage_q025_q975"]),
    ],
)
def test_default_metrics_follow_the_levels(levels, metrics):
    assert qs.score(single(1.0, **dict.fromkeys(levels, 1.0))).table["metric"].to_list() == metrics


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("pinball_q99", "q99.*q05, q25"),
        ("scor", "Did you mean 'score'"),
        ("mae_mean", "mean"),
        ("tail_score", "--tail-threshold"),
        ("width_q95_q05", "lower level first"),
    ],
)
def test_a_metric_that_cannot_be_had_says_why(metric, message):
    with pytest.raises(qs.UsageError, match=message):
        qs.score(forecast(), metric=metric)


def test_units_and_capacities(saved):
    frame = forecast()
    plain = row_scores(frame.drop("capacity"))
    assert value(qs.score(frame, units="load")) == approx(plain.mean())
    assert value(qs.score(frame, capacity=50)) == approx(2 * plain.mean())
    sites = saved("sites.csv", "Site,Capacity MW\nsouth,25\nnorth,50\nwest,1\n")
    assert value(qs.score(frame, capacity=sites)) == approx(
        (plain * np.where(frame["substation"] == "south", 4, 2)).mean()
    )
    distinct = frame.unique(["substation", "valid_time"])
    p99 = {
        name: np.percentile(np.abs(distinct.filter(substation=name)["actual"].to_numpy()), 99)
        for name in ("north", "south")
    }
    assert value(qs.score(frame, capacity="p99")) == approx(
        (100 * plain / [p99[name] for name in frame["substation"]]).mean()
    )
