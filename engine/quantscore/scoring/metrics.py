"""Every metric, one short definition each. docs/metrics.md gives them in words."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from quantscore.errors import UsageError, listing, unknown
from quantscore.frames.levels import central_pairs, level_name, level_weights
from quantscore.scoring.measures import (
    DEFINITIONS,
    SCALE,
    Convention,
    Measure,
    Metric,
    defines,
    find_definition,
    mean_of,
)
from quantscore_kernels.losses import COVERED, FLOORED_HINGE, HINGE, Term

ANY_SIGN = (-math.inf, math.inf)
SHARE = (0.0, 1.0)


def _value(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.Float64)


def _median(convention: Convention, name: str) -> pl.Expr:
    return _value(level_name(convention.levels[convention.column(0.5, name)]))


@defines("score")
def score(convention: Convention, name: str) -> Metric:
    return mean_of(name, *convention.pinball_terms())


@defines("tail_score")
def tail_score(convention: Convention, name: str) -> Metric:
    return Metric(name, (Measure(name, convention.pinball_terms(FLOORED_HINGE), needs=("threshold",)),))


@defines("skill")
def skill(convention: Convention, name: str) -> Metric:
    measures = score(convention, "score").measures
    return Metric(
        name, measures, lambda own, base: 100 * (1 - own / base), (-math.inf, 100), 100, against_baseline=True
    )


@defines("dispersion", "overprediction", "underprediction")
def part_of_score(convention: Convention, name: str) -> Metric:
    """A pair's two pinball losses are τ × its width, plus the distance by which the actual lies outside it."""
    levels = convention.levels
    if 2 * len(central_pairs(levels)) + (0.5 in levels) != len(levels):
        raise UsageError(
            f"{name} needs levels that lie symmetrically about q50. The frames have: "
            f"{listing(map(level_name, levels))}."
        )
    terms = []
    for column, (level, weight) in enumerate(zip(levels, 2 * level_weights(levels, convention.weights), strict=True)):
        below = 0.5 if level == 0.5 else float(level < 0.5)
        spread = 0.0 if level == 0.5 else level - (level > 0.5)
        under, over = {
            "dispersion": (spread, spread),
            "overprediction": (0, -below),
            "underprediction": (1 - below, 0),
        }[name]
        terms.append(Term(HINGE, column, weight * under, weight * over))
    return mean_of(name, *terms, bounds=ANY_SIGN if name == "dispersion" else (0, math.inf))


@defines("pinball_qNN")
def pinball(convention: Convention, name: str, level: str) -> Metric:
    column = convention.column(level, name)
    return mean_of(name, Term(HINGE, column, convention.levels[column], convention.levels[column] - 1))


@defines("mae")
def mae(convention: Convention, name: str) -> Metric:
    return mean_of(name, Term(HINGE, convention.column(0.5, name), 1, -1))


@defines("bias")
def bias(convention: Convention, name: str) -> Metric:
    return mean_of(name, Term(HINGE, convention.column(0.5, name), -1, -1), bounds=ANY_SIGN)


@defines("rmse")
def rmse(convention: Convention, name: str) -> Metric:
    error = (_median(convention, name) - _value("actual")) * SCALE
    return Metric(name, (Measure("squared_error", expression=error * error),), lambda mean: np.sqrt(np.abs(mean)))


@defines("correlation")
def correlation(convention: Convention, name: str) -> Metric:
    q, y = _median(convention, name) * SCALE, _value("actual") * SCALE
    moments = {"median": q, "actual": y, "median_squared": q * q, "actual_squared": y * y, "median_times_actual": q * y}

    def formula(q: Any, y: Any, qq: Any, yy: Any, qy: Any) -> Any:
        constant = (qq - q * q <= 1e-13 * qq) | (yy - y * y <= 1e-13 * yy)
        return np.where(constant, np.nan, np.clip((qy - q * y) / np.sqrt((qq - q * q) * (yy - y * y)), -1, 1))

    return Metric(name, tuple(Measure(key, expression=value) for key, value in moments.items()), formula, (-1, 1), 1)


@defines("mae_mean", "median_minus_mean")
def against_mean(convention: Convention, name: str) -> Metric:
    if not convention.has_mean:
        raise UsageError(
            f"{name} needs a mean forecast in every frame. Add a column 'mean', or give --column mean=NAME."
        )
    if name == "mae_mean":
        return Metric(name, (Measure(name, (), (_value("actual") - _value("mean")).abs() * SCALE, ("mean",)),))
    gap = (_median(convention, name) - _value("mean")) * SCALE
    return Metric(name, (Measure(name, (), gap, ("mean",)),), bounds=ANY_SIGN)


@defines("residual_mean", "residual_sd")
def residual(convention: Convention, name: str) -> Metric:
    """A frame without a mean forecast is given its median as one."""
    if not convention.has_mean:
        convention.column(0.5, name)
    error = (_value("actual") - _value("mean")) * SCALE
    first, second = Measure("residual", (), error, ("mean",)), Measure("residual_squared", (), error * error, ("mean",))
    if name == "residual_mean":
        return Metric(name, (first,), bounds=ANY_SIGN)
    return Metric(name, (first, second), lambda mean, square: np.sqrt(np.maximum(square - mean * mean, 0)))


@defines("coverage_qNN", "exceedance_qNN")
def coverage(convention: Convention, name: str, level: str) -> Metric:
    column = convention.column(level, name)
    below, nominal = Measure(f"coverage_{level}", (Term(COVERED, column),)), convention.levels[column]
    if name.startswith("coverage"):
        return Metric(name, (below,), None, SHARE, nominal)
    return Metric(name, (below,), lambda share: 1 - share, SHARE, 1 - nominal)


def _band(convention: Convention, name: str, low: str, high: str) -> tuple[int, int]:
    lower, upper = convention.column(low, name), convention.column(high, name)
    if lower >= upper:
        raise UsageError(f"In {name}, {low} is not below {high}. Put the lower level first.")
    return lower, upper


@defines("coverage_qNN_qNN")
def band_coverage(convention: Convention, name: str, low: str, high: str) -> Metric:
    lower, upper = _band(convention, name, low, high)
    nominal = convention.levels[upper] - convention.levels[lower]
    return mean_of(name, Term(COVERED, upper, lower=lower), bounds=SHARE, best=nominal)


@defines("width_qNN_qNN", "median_width_qNN_qNN")
def width(convention: Convention, name: str, low: str, high: str) -> Metric:
    _band(convention, name, low, high)
    measure = Measure(name, expression=(_value(high) - _value(low)) * SCALE)
    return Metric(name, (measure,), bounds=ANY_SIGN, best=None, median=name.startswith("median"))


@defines("avoidable_cost", "periods_over_limit")
def curtailment(convention: Convention, name: str) -> Metric:
    """An export limit is the mirror image of an import limit."""
    needs, importing = ("limit",), pl.col("limit") >= 0
    origin = pl.coalesce(pl.selectors.by_name("origin", require_all=False), "valid_time")
    hours = pl.when(origin == pl.col("acted_origin")).then("period_hours").otherwise(0.0)
    limit, load = _value("limit").abs(), pl.when(importing).then(_value("actual")).otherwise(-_value("actual"))
    if name == "periods_over_limit":
        over = ((load > limit) & (hours > 0)).cast(pl.Float64)
        return Metric(name, (Measure(name, (), over, needs),), best=None, summed=True)
    sides = [(side, sign * _value(level)) for side, sign, level in ((importing, 1, "q95"), (~importing, -1, "q05"))]
    present = [
        pl.when(side).then(bound)
        for (side, bound), level in zip(sides, (0.95, 0.05), strict=True)
        if level in convention.levels
    ]
    if not present:
        convention.column(0.95, name)
    cut = (pl.coalesce(present) - limit).clip(0)
    breach, unavoidable = (load - cut - limit).clip(0), (load - limit).clip(0)
    cost = convention.price * hours * (cut + convention.breach_ratio * breach - unavoidable)
    floor = 0.0 if convention.breach_ratio >= 1 else -math.inf
    return Metric(
        name, (Measure(name, (), cost, needs),), None, (floor, math.inf), summed=True, beside=("periods_over_limit",)
    )


def default_names(levels: Sequence[float]) -> list[str]:
    """score, mae and the central coverage nearest 90%, as far as the levels allow."""
    pairs = sorted(central_pairs(levels), key=lambda pair: round(abs(pair[1] - pair[0] - 0.9), 6))
    central = [f"coverage_{level_name(low)}_{level_name(high)}" for low, high in pairs[:1]]
    return ["score", *(["mae"] if 0.5 in levels else []), *central]


def resolve(names: Sequence[str], convention: Convention) -> list[Metric]:
    """Metrics by name. `pinball`, `coverage` and `exceedance` stand for every level, and `width` for every central
    pair.
    """
    levels = [level_name(level) for level in convention.levels]
    families = {family: [f"{family}_{level}" for level in levels] for family in ("pinball", "coverage", "exceedance")}
    families["width"] = [
        f"width_{level_name(low)}_{level_name(high)}" for low, high in central_pairs(convention.levels)
    ]
    asked = [part.strip().lower() for name in names for part in name.split(",")] or default_names(convention.levels)
    metrics: dict[str, Metric] = {}
    for name in (member for given in asked for member in families.get(given) or [given]):
        found = find_definition(name)
        if not found:
            raise unknown("metric", name, [*DEFINITIONS, *(family for family in families if families[family])])
        spelling, definition, parts = found
        parts = [levels[convention.column(part, name)] for part in parts]
        metric = definition(convention, spelling.replace("qNN", "{}").format(*parts), *parts)
        metrics |= {one.name: one for one in (metric, *(resolve(metric.beside, convention) if metric.beside else []))}
    return list(metrics.values())
