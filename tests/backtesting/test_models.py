from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn.linear_model import Ridge

import quantscore as qs
from made import value
from network import FIRST, QUICK_XGBOOST, run, tables
from peers import dense_design
from quantscore.models.adapter import BUILT_IN, weighted_quantiles
from quantscore.models.gam import Gam, terms_for
from real_plans import real_plan

LEVELS = r"^q\d+$"


@pytest.mark.parametrize("minutes", [60, 15])
def test_every_model_forecasts_negative_load_with_temperature_alone(tmp_path, minutes):
    given = tables(minutes, 1)
    given = {
        "load": given["load"].with_columns(pl.col("load") - pl.col("load").median()),
        "weather": given["weather"].select("time", "temperature"),
    }
    arms = {name: {"model": name, "refit": "never"} for name in BUILT_IN} | {
        "own": {"model": "toy_models:Linear", "settings": {"alpha": 3}}
    }
    result, frames = run(tmp_path, arms, given, perfect_weather=True, days=14)
    flat = frames["gam"].with_columns(pl.lit(0.0).alias(name) for name in frames["gam"].select(LEVELS).columns)
    scores = qs.score(result.frames | {"flat": flat})
    for name, frame in frames.items():
        assert frame.height == 14 * 48 * 60 // minutes
        assert (np.diff(frame.select(LEVELS).to_numpy()) >= 0).all()
        assert value(scores, arm=name) < (1 if name in ("manual_heuristic", "climatology") else 0.55) * value(
            scores, arm="flat"
        ), name
    assert "Perfect weather" in str(scores)
    assert set(scores.checks["perfect_weather"]) >= set(arms)
    told = result.explanations
    for name in ("gam", "ebm"):
        shape = told.filter(arm=name, term="temperature_1d")
        assert shape["x"].is_sorted() and shape["effect"].is_finite().all() and shape.height > 3
    assert told.filter(arm="xgboost")["importance"].sum() == approx(1)


def test_the_heuristic_by_hand(tmp_path):
    times = pl.datetime_range(FIRST - timedelta(weeks=60), FIRST, "1h", eager=True)
    load = pl.DataFrame({"time": times, "load": np.random.default_rng(0).gamma(3, size=len(times))})
    _, frames = run(tmp_path, {"arm": {"model": "manual_heuristic"}}, {"load": load}, days=1, timezone="UTC")
    row = frames["arm"].row(5, named=True)
    past = load.filter(
        pl.col("time").is_in([row["valid_time"] - timedelta(weeks=weeks) for weeks in (*range(1, 7), *range(49, 56))])
    )["load"]
    assert [row["q05"], row["q50"]] == approx(np.quantile(past.to_numpy(), [0.05, 0.5]))


def test_weights_move_a_fitted_median():
    assert weighted_quantiles(np.array([1.0, 2, 3]), np.array([1.0, 1, 8]), [0.5]).tolist() == [3]


def test_the_gam_is_ridge_regression_and_does_without_missing_inputs():
    random = np.random.default_rng(0)
    inputs = pl.DataFrame({"temperature": random.normal(10, 5, 500), "wind_speed": random.gamma(3, size=500)}).cast(
        pl.Float32
    )
    calendar = {
        "time_of_day": random.integers(0, 96, 500) / 4,
        "weekday": random.integers(1, 8, 500),
        "day_of_year": random.integers(1, 366, 500),
    }
    calendar |= {
        name: random.integers(0, 2, 500) for name in ("holiday", "day_off", "near_holiday", "year_end", "summer_time")
    }
    inputs = inputs.with_columns(**calendar).cast(pl.Float32)
    target, weights = (
        np.abs(inputs["temperature"].to_numpy() - 12.0) + random.normal(size=500),
        random.uniform(0.1, 1.9, 500),
    )
    model = Gam(ridge=2)
    model.fit(qs.Training(inputs, target, weights, pl.DataFrame(), ()))
    for used in (inputs.columns, ["wind_speed", *calendar], ["wind_speed"]):
        terms = list(terms_for(inputs[used]))
        dense = dense_design(terms, inputs)
        asked = inputs.with_columns(
            pl.lit(np.nan, pl.Float32).alias(name) for name in inputs.columns if name not in used
        )
        assert model.predict(asked) == approx(Ridge(2).fit(dense, target, weights).predict(dense))


def test_a_pool_shares_one_fit_on_load_over_capacity(tmp_path):
    one = tables(substations=1)["load"]
    load = pl.concat([one, one.with_columns(pl.col("load") * 1000, substation=pl.lit("large"))])
    result, frames = run(tmp_path, {"pooled": QUICK_XGBOOST | {"pooled": True}}, {"load": load})
    large, small = (part["q50"].mean() for part in frames["pooled"].partition_by("substation"))
    assert large / small == approx(1000, rel=0.02)
    assert result.fits["training_rows"].unique().item() > 2 * one.filter(pl.col("time") < FIRST - timedelta(1)).height


def test_the_heuristic_lands_near_the_reference(real_data, tmp_path):
    frames = qs.backtest(real_plan("stentaway", {"heuristic": {"model": "manual_heuristic"}}), tmp_path).frames
    result = qs.score(real_data / "stentaway/frames/manual_heuristic.parquet", frames)
    assert result.checks["arms"]["heuristic"]["scored"] == 122_969
    assert value(result, arm="heuristic") == approx(2.107, rel=0.02)
