from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy.special import ndtri

import quantscore as qs
from made import LEVELS, START, value
from quantscore.stages.kalman import KalmanLevel
from quantscore_kernels.filters import Filter, Residuals, kalman_levels

MIDNIGHT = START.replace(hour=0)
NAMES = list(LEVELS)


def hourly(errors, horizon=24, **columns):
    """Daily forecasts of a standard normal, whose actuals are these errors."""
    days = (len(errors) - horizon - 1) // 24 + 1
    origin, lead = np.repeat(24 * np.arange(days), horizon), np.tile(np.arange(1, horizon + 1), days)
    times = pl.datetime_range(MIDNIGHT, MIDNIGHT + timedelta(hours=len(errors)), "1h", eager=True)
    facts = {name: np.asarray(values, float)[origin + lead] for name, values in {"actual": errors, **columns}.items()}
    return pl.DataFrame(
        {
            "origin": times.gather(origin),
            "valid_time": times.gather(origin + lead),
            **{name: ndtri(level) for name, level in LEVELS.items()},
            **facts,
        }
    )


def medians(frame):
    return frame.group_by("origin", maintain_order=True).first()["q50"].to_list()


def late(frame, days):
    return frame.filter(pl.col("origin") >= MIDNIGHT + timedelta(days))


def test_error_correction_and_spread_factor_by_hand():
    errors = np.arange(24 * 20 + 1.0)
    found = qs.apply_stages(hourly(errors), ["error_correction", "spread_factor"], telemetry_delay="2h")
    assert medians(found)[:4] == [0] * 4
    assert medians(found)[4] == approx(errors[1:94].mean())
    assert medians(found)[19] == approx(errors[5 * 24 : 19 * 24 - 2].mean())
    assert (found["q95"] - found["q50"]).to_numpy() == approx(1.15 * ndtri(0.95))


def test_a_valid_times_error_is_that_of_its_shortest_lead():
    frame = hourly(np.ones(24 * 9), 48).with_columns(
        pl.col(NAMES) + 50 * (pl.col("valid_time") - pl.col("origin") > timedelta(1))
    )
    assert medians(qs.apply_stages(frame, "error_correction"))[-1] == approx(1)


@pytest.mark.parametrize("per", ["band", "day"])
def test_the_kalman_level_is_the_textbook_filter(per):
    errors = np.random.default_rng(0).normal(2, 1, 24 * 12 + 1)
    errors[100:150] = np.nan
    found = qs.apply_stages(
        hourly(errors), [{"stage": "kalman_level", "per": per, "process_noise": 0.3, "observation_noise": 2}]
    )
    size, read = (4, np.flatnonzero(np.isfinite(errors[: 11 * 24]))[1:])
    steps = [(hour / 24, hour % 24 // 6, errors[hour], 2) for hour in read]
    if per == "day":
        size, days = 1, {day: errors[read[read // 24 == day]] for day in np.unique(read // 24)}
        steps = [(day, 0, own.mean(), 2 / len(own)) for day, own in days.items()]
    state, covariance, before = np.zeros(size), np.eye(size) * 2 / 24, steps[0][0] - (1 if per == "day" else 1 / 24)
    for time, band, observed, noise in steps:
        covariance, seen, before = covariance + np.eye(size) * 0.3 * (time - before), np.eye(size)[band], time
        gain = covariance @ seen / (seen @ covariance @ seen + noise)
        state, covariance = state + gain * (observed - seen @ state), (np.eye(size) - np.outer(gain, seen)) @ covariance
    assert late(found, 11)["q50"].to_numpy() == approx(state[np.arange(1, 25) % 24 // 6 % size])


def test_a_fixed_gain():
    found = qs.apply_stages(hourly(np.ones(24 * 4 + 1)), [{"stage": "kalman_level", "per": "day", "gain": 0.5}])
    assert medians(found) == approx([0, 0.5, 0.75, 0.875])


def test_boosting_by_hand():
    # A day of innovations with a standard deviation of 1, then three on one side; a gap lies before the last.
    values, ones = np.array([1.0, -1, 3, 3, 3]), np.ones(5)
    residuals = Residuals(
        values, ones, ones * 1e-9, np.array([0, 1, 2, 2, 2]), np.array([0, 0, 1, 1, 1]), np.array([0, 0, 0, 0, 1])
    )
    filters = [
        Filter(1e3, 0, 1e9, 2, 0.5),
        Filter(1e3, 0, 1e9, 2, 0.5, shared=True),
        Filter(1e3, 0, 1e9, 2, 9),
        Filter(1e3, 0, 2, 3, 0.5),
        Filter(1e3, 0, 2, 3, 0.5, gap_restarts=False),
    ]
    levels, boosted = kalman_levels(filters, residuals, 4, np.array([4, 5]))
    assert boosted.tolist() == [0.2, 0.2, 0, 0, 0.2]
    assert levels[0, 0, 2:] == approx([3, 0], abs=0.01)
    assert levels[1, 0, 2:] == approx([3, 3 - 3 / 25], abs=0.01)
    assert levels[2, 0, 2] == approx(6 / 26, abs=0.01)


def test_a_grid_of_filters_gives_what_each_gives_alone():
    random = np.random.default_rng(0)
    residuals = Residuals(
        np.cumsum(random.normal(size=500)),
        np.ones(500),
        np.full(500, 1 / 24),
        np.arange(500) % 24 // 6,
        np.arange(500) // 24,
        np.zeros(500, int),
    )
    filters, seen = (
        [
            KalmanLevel(m=m, k=k, shared=shared).filter
            for m in (3, 5, 10, 20, 50)
            for k in (2, 4, 6)
            for shared in (False, True)
        ],
        np.arange(0, 500, 9),
    )
    assert (
        kalman_levels(filters, residuals, 4, seen)[0]
        == [kalman_levels([one], residuals, 4, seen)[0][0] for one in filters]
    ).all()


@pytest.mark.parametrize("stage", ["spread_table", "learned_spread"])
def test_a_spread_table_turns_a_mean_into_quantiles_by_hour_band(stage):
    hours = np.arange(24 * 300)
    size = np.where(hours % 24 >= 18, 3.0, 1.0)
    frame = (
        hourly(size * np.random.default_rng(0).normal(size=len(hours)), size=size).drop(NAMES).with_columns(mean=0.0)
    )
    found = late(qs.apply_stages(frame, stage), 200)
    assert (found["q50"] == 0).all()
    assert dict(found.group_by("size").agg(pl.col("q95").mean()).rows()) == approx({1: 1.645, 3: 3 * 1.645}, rel=0.1)


def test_the_spread_is_interpolated_along_lead():
    frame = hourly(np.zeros(24 * 200), 120).with_columns(
        lead=(pl.col("valid_time") - pl.col("origin")).dt.total_hours()
    )
    frame = frame.select(pl.exclude(NAMES), mean=pl.col("lead") * np.random.default_rng(0).normal(size=frame.height))
    widths = (
        qs.apply_stages(frame, [])
        .tail(120)
        .filter(pl.col("lead") % 24 == 3)
        .select(pl.col("q75") - pl.col("q25"))
        .to_series()
    )
    assert widths.diff().min() > 5


def test_learned_stages_follow_a_daily_shape_and_stormy_spells():
    random, hours = np.random.default_rng(0), np.arange(24 * 300)
    size = np.where(hours // (24 * 30) % 2, 2.0, 0.5)
    frame = hourly(3 * np.sin(hours * np.pi / 3) * np.cos(hours / 2000) + size * random.normal(size=len(hours)))
    chains = {
        "plain": ["kalman_level", "spread_table"],
        "level": ["learned_level", "spread_table"],
        "both": ["learned_level", "learned_spread"],
    }
    result = qs.score({name: late(qs.apply_stages(frame, chain), 100) for name, chain in chains.items()})
    assert value(result, arm="both") < 0.98 * value(result, arm="level") < 0.8 * value(result, arm="plain")


def test_recalibration_tracks_the_nominal_levels():
    found = late(qs.apply_stages(hourly(np.random.default_rng(0).normal(1, 2, 24 * 250)), "recalibration"), 30)
    assert qs.score(found, metric="coverage").table["value"].to_list() == approx(list(LEVELS.values()), abs=0.015)


def cold_spells(shift=0.0):
    """In every other stretch of ten days it is cold, and errors are twice as wide."""
    cold = np.arange(24 * 300) // 240 % 2 == 0
    errors = np.random.default_rng(0).normal(size=len(cold)) * (1 + cold) + shift * cold
    temperature = np.where(cold, -1, 8)
    return hourly(
        errors, temperature=temperature, observed_temperature=temperature, temperature_sd=np.full(len(cold), 4)
    )


@pytest.mark.parametrize(
    ("stage", "q05", "q95"),
    [
        ({"stage": "class_widening"}, 2, 2),
        ({"stage": "upper_widening"}, 1, 2),
        ({"stage": "ensemble_widening"}, 1.4, 1.4),
        ({"stage": "ensemble_widening", "slope": "fit"}, 2, 2),
    ],
)
def test_widening_finds_the_cold_spread_and_keeps_the_median(stage, q05, q95):
    found = late(qs.apply_stages(cold_spells(), [stage]), 200)
    means = {row[0]: row[1:] for row in found.group_by("temperature").agg(pl.col("q05", "q95").median() / 1.645).rows()}
    assert means[-1] == approx((-q05, q95), rel=0.07)
    assert means[8] == approx((-1, 1), rel=0.07)
    assert (found["q50"] == 0).all()


def test_the_shift_is_fitted_on_the_chosen_months_only():
    frame = cold_spells(3).with_columns(pl.col("actual") + 50 * (pl.col("valid_time").dt.month() % 2 == 0))
    found = late(qs.apply_stages(frame, [{"stage": "cold_shift", "months": "odd"}]), 200)
    assert dict(found.group_by("temperature").agg(pl.col("q50").median()).rows()) == approx({-1: 3, 8: 0}, abs=0.15)


@pytest.mark.parametrize(
    ("frame", "stage", "message"),
    [
        (cold_spells().drop("temperature"), "cold_shift", "no column 'temperature'"),
        (cold_spells().drop("temperature_sd"), "ensemble_widening", "no column 'temperature_sd'"),
        (cold_spells(), {"stage": "cold_shift", "fit_from": "2030-01-01"}, "under 3 days"),
        (cold_spells().head(48), "spread_table", "too little history"),
        (cold_spells().drop("actual"), "kalman_level", "no column 'actual'"),
        (cold_spells().drop("origin"), "kalman_level", "no origin column"),
        (pl.concat([cold_spells()] * 2), "kalman_level", "duplicate key"),
    ],
)
def test_what_a_stage_lacks_is_named(frame, stage, message):
    with pytest.raises(qs.DataError, match=message):
        qs.apply_stages(frame, [stage])
