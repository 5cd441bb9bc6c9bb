"""Refitting beside the usual loops, on the real data in QS_REAL_DATA.

Our side is a whole `qs.backtest` from an empty cache: reading, inputs, fits, forecasts and writing. The peers are timed
on fitting and predicting alone, from input tables that we hand them. The usual XGBoost loop takes minutes a fit,
so that comparison covers REFITS months (1 unless the environment says otherwise) of one substation per data set.
"""

import os
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import xgboost
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

import quantscore as qs
from peers import dense_design
from quantscore.backtesting import features
from quantscore.backtesting.cache import Cache
from quantscore.backtesting.fits import Fits
from quantscore.backtesting.refit import Refit
from quantscore.backtesting.runner import open_data
from quantscore.backtesting.schedule import segments
from quantscore.frames.levels import level_name
from quantscore.studies.planning.plan import read_plan
from real_plans import real_plan
from timing import once, table_header, table_row

REFITS = int(os.environ.get("REFITS", 1))
ONE_SUBSTATION = {"stentaway": {}, "australia": {"where": "substation = 'VIC'"}}
HALF_LIVES = ["3mo", "6mo", "12mo", "24mo"]


def months_of(name: str, arms: dict, months: int) -> dict:
    plan = real_plan(name, arms, **ONE_SUBSTATION[name])
    first = plan["backtest"]["first_origin"]
    plan["backtest"]["last_origin"] = pl.select(pl.lit(first).dt.offset_by(f"{months}mo")).item() - timedelta(1)
    return plan


def open_plan(plan: dict):
    return open_data(read_plan(plan).for_backtest, Path(), Cache(Path()))


def refits(plan: dict):
    """For each month and arm: our fitted model's training table, and the table to forecast."""
    data, arms = open_plan(plan)
    site = data.site(next(iter(data.places)))
    for segment in segments(data.plan, next(iter(arms.values())).source.keys.refit, 0):
        refit = Refit(data.plan, [site], segment)
        pairs = refit.pairs[0]
        for arm in arms.values():
            fitted = arm.source
            inputs = features.inputs(
                site, pairs, fitted.groups, fitted.variables, features.forecast_weather(site, pairs, 0)
            )
            yield refit, fitted, refit.training(fitted, fitted.make(), segment.first), inputs


def boosting(name: str) -> None:
    arm = {"model": "xgboost", "half_life": "6mo"}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        ours = pl.read_parquet(qs.backtest(months_of(name, {"fast": arm}, REFITS), folder).frames["fast"])
        own_seconds = time.perf_counter() - start
    seconds, parts = 0.0, []
    for _, _, training, inputs in refits(months_of(name, {"usual": arm | {"settings": {"recipe": "usual"}}}, REFITS)):
        start = time.perf_counter()
        rows = xgboost.QuantileDMatrix(training.inputs.to_numpy(), training.target, weight=training.weights)
        booster = xgboost.train(
            {"objective": "reg:quantileerror", "quantile_alpha": np.array(training.levels), "eta": 0.05}, rows, 500
        )
        parts.append(np.sort(booster.inplace_predict(inputs.to_numpy()), axis=1))
        seconds += time.perf_counter() - start
    usual = ours.with_columns(map(pl.Series, map(level_name, training.levels), np.vstack(parts).T))
    theirs, own = qs.score({"usual": usual, "fast": ours}, metric="score").table["value"][:2]
    table_row(
        f"`xgboost`, monthly refits × {REFITS}, {name}",
        f"{own_seconds:.1f} s",
        f"{seconds:.0f} s",
        f"{seconds / own_seconds:.0f}×",
        f"scores {own:.3f} against {theirs:.3f}",
    )


def additive(name: str) -> None:
    ridges = {"settings.ridge": [0.3, 1, 3]}
    arms = {
        "plain": {"model": "gam", "grid": {"window": ["all", "12mo"]} | ridges},
        "recent": {"model": "gam", "grid": {"half_life": HALF_LIVES, "seasonal_bonus": [False, True]} | ridges},
    }
    plan = months_of(name, arms, 4)
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        start = time.perf_counter()
        data, resolved = open_plan(plan)
        Fits(data, Cache(Path(folder)), {arm.source: 0 for arm in resolved.values()})
        own_seconds = time.perf_counter() - start
    seconds, furthest, dense = 0.0, 0.0, {}
    for refit, fitted, training, inputs in refits(plan):
        model = fitted.make()
        model.fit(training)
        if id(training.inputs) not in dense:
            dense = {
                id(training.inputs): [
                    training.inputs,
                    *(dense_design(model._terms, table) for table in (training.inputs, inputs)),
                ]
            }
        _, past, future = dense[id(training.inputs)]
        start = time.perf_counter()
        theirs = Ridge(model.ridge).fit(past, training.target, training.weights).predict(future)
        seconds += time.perf_counter() - start
        furthest = max(furthest, np.abs(theirs - model.predict(inputs)).max() / refit.sites[0].capacity)
    table_row(
        f"`gam`, 10 weightings × 3 ridges × 4 refits, {name}",
        f"{own_seconds:.1f} s",
        f"{seconds:.0f} s",
        f"{seconds / own_seconds:.0f}×",
        f"forecasts within {furthest:.0e} of capacity",
    )


def main() -> None:
    if sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            frames = qs.backtest(
                real_plan("stentaway", {"arm": {"model": sys.argv[1], "half_life": "6mo"}}), folder
            ).frames
            print(f"{qs.score(frames).table['value'][0]:.3f}")
        return
    real_plan("stentaway", {})
    table_header("one year at Stentaway, monthly refits, 6-month half-life", "whole process", "score")
    for model in ("manual_heuristic", "climatology", "analogue", "xgboost", "gam", "ebm"):
        timing = once([sys.executable, __file__, model])
        table_row(f"`{model}`", timing, timing.output.strip())
    table_header("job", "quantscore", "the usual loop", "we are faster by", "forecasts")
    with tempfile.TemporaryDirectory() as folder:  # imports are not part of either side's time
        qs.backtest(months_of("stentaway", {"a": {"model": "gam", "refit": "never"}}, 1), folder)
    for name in ONE_SUBSTATION:
        additive(name)
        boosting(name)


if __name__ == "__main__":
    main()
