"""Which origins each fit serves, and how much each of its training rows weighs."""

import itertools
from dataclasses import dataclass

import numpy as np
import polars as pl

from quantscore.backtesting.arms import Fitting
from quantscore.backtesting.plan import Plan
from quantscore.frames.columns import microseconds
from quantscore.frames.durations import DAY, YEAR, Span
from quantscore.frames.visibility import as_times
from quantscore_kernels.native import Floats, Ints


@dataclass(frozen=True)
class Segment:
    """A run of origins that one fit serves."""

    first: int
    last: int
    every: int
    middle: int  # of the period being forecast

    @property
    def origins(self) -> Ints:
        return np.arange(self.first, self.last + 1, self.every)


def segments(plan: Plan, refit: Span | None, warm_up: int) -> list[Segment]:
    """Refits count from the first origin, forwards and backwards, so a longer run has the shorter one's fits.

    A model that is never refitted still needs earlier fits for its warm-up: its errors on its own training rows
    would be too small.
    """
    first, last, every = plan.first_origin, plan.last_origin, plan.backtest.every.length
    step = refit or Span(months=1)
    step = step if step.length > every else Span(fixed=every)
    counts = range(-(warm_up // step.length) - 2, (last - first) // step.length + 3)
    months = pl.Series([f"{count * step.months}mo" for count in counts])
    starts = microseconds(as_times(np.full(len(counts), first)).dt.offset_by(months)) + np.array(counts) * step.fixed
    starts = first - (first - starts) // every * every  # the first origin from then on
    starts = np.unique(starts if refit else np.append(starts[starts <= first], last + every))
    return [
        Segment(int(start), int(min(end - every, last)), every, int(start + end + plan.backtest.horizon.length) // 2)
        for start, end in itertools.pairwise(starts)
        if start <= last and end > first - warm_up
    ]


def row_weights(keys: Fitting, valid: Ints, origin: int, middle: int) -> Floats:
    age = origin - valid
    weights = 0.5 ** ((age - age.min()) / keys.half_life.length) if keys.half_life else np.ones(len(valid))
    if keys.seasonal_bonus:
        apart = np.abs((valid - middle + YEAR // 2) % YEAR - YEAR // 2)
        weights *= 1 + ((age >= 335 * DAY) & (apart <= 30 * DAY))
    return weights / weights.mean()


def effective_winters(valid: Ints, weights: Floats) -> float:
    """(Σw)² / Σw² over the summed weights of each December to February."""
    months = valid.view("M8[us]").astype("M8[M]").astype(np.int64) + 1
    in_winter = months % 12 < 3
    sums = np.bincount((months // 12 - months.min() // 12)[in_winter], weights[in_winter])
    return float(sums.sum() ** 2 / (sums**2).sum()) if (sums**2).sum() else 0.0
