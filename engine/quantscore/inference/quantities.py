"""A quantity is a formula of block sums. Values, resamples and leave-one-out all feed it different sums."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from quantscore.inference.blocks import Array, Blocks
from quantscore.inference.resamples import Resamples
from quantscore.scoring.measures import Metric
from quantscore.scoring.totals import SUM

# Sums of the same rows, added in another order, differ by less than this share.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Quantity:
    sums: Array  # inputs × slices × blocks
    formula: Callable[[Array], Array] | None  # without one, the first input over the second
    bounds: tuple[float, float]
    # Where it rests on a choice made from the data: a slice's value in every resample, with the choice made anew
    redrawn: Callable[[Resamples, int], Array] | None = None

    def of(self, sums: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.formula(sums) if self.formula else sums[0] / sums[1]

    @property
    def value(self) -> Array:
        return self.of(self.sums.sum(axis=-1))

    def resampled(self, resamples: Resamples, row: int) -> Array:
        """One slice's value in every resample."""
        return self.redrawn(resamples, row) if self.redrawn else resamples.values(self.sums[:, row], self.of)

    def without_each(self) -> Array:
        """Slices × blocks: the value with that block left out."""
        return self.of(self.sums.sum(axis=-1, keepdims=True) - self.sums)


def arm_value(blocks: Blocks, metric: Metric, arm: str, baseline: str) -> Quantity:
    rows = blocks.sums(arm, "rows")
    inputs = [blocks.sums(arm, SUM + measure.name) for measure in metric.measures]
    if metric.against_baseline:
        theirs = [blocks.sums(baseline, SUM + measure.name) for measure in metric.measures]
        inputs = [*map(_snapped, inputs, theirs), *theirs]
    if metric.summed:
        # A rate per row times the rows at hand, so that a short block is not mistaken for a cheap one.
        return Quantity(
            np.stack([inputs[0].sum(axis=0), blocks.rows / blocks.rows.sum(axis=-1, keepdims=True)]),
            None,
            metric.bounds,
        )
    sums = np.concatenate([*inputs, rows])
    if metric.formula is None and len(rows) == 1:
        return Quantity(sums, None, metric.bounds)

    def formula(sums: Array) -> Array:
        *totals, rows = sums.reshape(len(inputs) + 1, -1, *sums.shape[1:])
        present, means = rows > 0.5, [total / rows for total in totals]

        def pooled(values: Array) -> Array:
            return np.where(present, values, 0).sum(axis=0) / present.sum(axis=0)

        if metric.formula and metric.against_baseline:
            return metric.formula(*map(pooled, means))
        return pooled(metric.formula(*means) if metric.formula else means[0])

    return Quantity(sums, formula, metric.bounds)


def difference(first: Quantity, second: Quantity) -> Quantity:
    """Of two quantities made in the same way from the same rows."""
    low, high = first.bounds
    own, bounds = _snapped(first.sums, second.sums), (low - high, high - low)
    redrawn = _redrawn(np.subtract, first, second)
    if first.formula is None:
        return Quantity(np.stack([own[0] - second.sums[0], own[1]]), None, bounds, redrawn)
    split = len(own)
    return Quantity(
        np.concatenate([own, second.sums]),
        lambda sums: first.of(sums[:split]) - second.of(sums[split:]),
        bounds,
        redrawn,
    )


def quotient(top: Quantity, bottom: Quantity) -> Quantity:
    split = len(top.sums)
    sums = np.concatenate([top.sums, bottom.sums])
    return Quantity(
        sums,
        lambda sums: top.of(sums[:split]) / bottom.of(sums[split:]),
        (-np.inf, np.inf),
        _redrawn(np.divide, top, bottom),
    )


def _redrawn(operation: np.ufunc, first: Quantity, second: Quantity) -> Callable[[Resamples, int], Array] | None:
    def combined(resamples: Resamples, row: int) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return operation(first.resampled(resamples, row), second.resampled(resamples, row))

    return combined if first.redrawn or second.redrawn else None


def _snapped(own: Array, theirs: Array) -> Array:
    """Equal forecasts must differ by exactly zero, or rounding could pass for a finding."""
    return np.where(np.abs(own - theirs) <= _ROUNDING * np.abs(theirs).max(axis=-1, keepdims=True), theirs, own)
