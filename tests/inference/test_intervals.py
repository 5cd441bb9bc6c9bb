import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats

import quantscore as qs
from calibration import DESIGN, OTHERS, measure
from made import bounds, forecast, monthly, row, value
from quantscore.inference.calibration import student_t


@pytest.mark.parametrize("world", DESIGN + OTHERS[:-1], ids=lambda world: f"{world.name}, {len(world.rows)}")
def test_calibrated_intervals_hold_the_truth(world):
    _, held, width = measure(world, worlds=4000, resamples=1000)
    assert held >= world.least_coverage
    assert width <= (world.most_width or np.inf)


def test_the_calibrated_interval_step_by_step():
    values = np.cumsum(np.random.default_rng(3).normal(size=14)) + 20
    n, deviations = len(values), values - values.mean()
    resampled = values[np.random.default_rng(0).integers(0, n, (20_000, n))]
    t = np.percentile(np.abs(resampled.mean(1) - values.mean()) / (resampled.std(1, ddof=1) / np.sqrt(n)), 95)
    r = deviations[1:] @ deviations[:-1] / (deviations @ deviations)
    rho = np.clip(r + (1 + 3 * r) / n, 0, 1 - 6 / n)
    v = 1 + 2 * sum((1 - j / n) * rho**j for j in range(1, n))
    half = max(t, stats.t.ppf(0.975, n - 1)) * np.sqrt(deviations @ deviations / (n * (n - 1)) * v * (n - 1) / (n - v))
    assert bounds(qs.score(monthly(values)), "mae") == approx([values.mean() - half, values.mean() + half], rel=1e-5)


@pytest.mark.parametrize("freedom", [1, 2.5, 11, 59, 2000])
@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_student_t(freedom, level):
    assert student_t(level, freedom) == approx(stats.t.ppf((1 + level) / 2, freedom), rel=1e-3)


@pytest.mark.parametrize("interval", ["percentile", "calibrated"])
def test_constant_differences_and_identical_arms(interval):
    values = np.random.default_rng(0).uniform(1, 2, 30)
    result = qs.score(
        {"a": monthly(values), "twin": monthly(values), "worse": monthly(values + 0.5)}, interval=interval, best=True
    )
    assert bounds(result, "mae", "worse", "a") == approx([0.5, 0.5])
    assert bounds(result, "mae", "twin", "a") == [0, 0]
    assert [row(result, arm=arm)["among_best"] for arm in ("a", "twin", "worse")] == [True, True, False]


def test_an_interval_stays_within_the_metrics_range():
    frame = monthly([1] * 11 + [-1]).rename({"q50": "q95"})
    lower, upper = bounds(qs.score(frame, metric="coverage_q95"), "coverage_q95")
    assert 0 < lower < 11 / 12 < upper == 1


def test_too_few_blocks_give_no_interval_and_a_hint():
    result = qs.score(forecast(origins=25))
    assert bounds(result) == [None, None]
    assert "--block week" in result.notes[0]
    assert None not in bounds(qs.score(forecast(origins=25), block="week"))


@pytest.mark.parametrize("metric", ["rmse", "correlation", "residual_sd", "skill"])
def test_formula_metrics_get_calibrated_intervals_somewhat_wider_than_percentile(metric):
    arms = {"a": forecast(0, origins=200), "b": forecast(1, origins=200)}
    wide, narrow = (
        np.diff(bounds(qs.score(arms, metric=metric, interval=name), metric, "b", "a"))[0]
        for name in ("calibrated", "percentile")
    )
    assert 1 < wide / narrow < 2


def test_an_undefined_value_is_empty():
    result = qs.score(monthly([1] * 12), metric="correlation")
    assert (value(result, "correlation"), *bounds(result, "correlation")) == (None, None, None)
    assert result.table.select(pl.col("rows")).item() == 12
