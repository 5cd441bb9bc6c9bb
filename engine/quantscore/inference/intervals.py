"""Intervals around quantities, by either method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from quantscore.execution import run
from quantscore.inference.blocks import Array, Blocks
from quantscore.inference.calibration import half_widths
from quantscore.inference.quantities import Quantity, quotient
from quantscore.inference.resamples import Resamples
from quantscore_kernels.bootstrap import RATIO

LEAST_BLOCKS = 4


@dataclass(frozen=True)
class Method:
    name: str  # "calibrated", "percentile", or "none" for values alone
    resamples: Resamples

    def bounds(self, quantities: Sequence[Quantity], blocks: Blocks, level: float) -> Array:
        """Quantities × slices × (lower, upper), for a level in percent. NaN where there is no interval."""
        slices, count = blocks.rows.shape
        if count < LEAST_BLOCKS or not quantities or self.name == "none":
            return np.full((len(quantities), slices, 2), np.nan)
        if self.name == "percentile":
            return self._percentile(quantities, level)
        widths = self.half_widths(np.stack([effects(quantity, blocks) for quantity in quantities]), blocks, level)
        values = np.stack([quantity.value for quantity in quantities])
        ranges = np.array([quantity.bounds for quantity in quantities])[:, None, None]
        bounds = values[..., None] + widths[..., None] * [-1, 1]
        for quantity, own in zip(quantities, bounds, strict=True):
            self._allow_for_choice(quantity, own, level)
        return np.clip(bounds, ranges[..., 0], ranges[..., 1])

    def _allow_for_choice(self, quantity: Quantity, bounds: Array, level: float) -> None:
        """Widen calibrated bounds to those of resamples that choose anew, stretched as much as calibration did."""
        for row in np.flatnonzero(np.isfinite(bounds).all(axis=1)).tolist() if quantity.redrawn else ():
            fixed = np.ptp(self._resampled_bounds(replace(quantity, redrawn=None), row, level))
            stretch, value = max(np.ptp(bounds[row]) / fixed, 1) if fixed > 0 else 1, quantity.value[row]
            low, high = value + stretch * (self._resampled_bounds(quantity, row, level) - value)
            bounds[row] = np.fmin(bounds[row, 0], low), np.fmax(bounds[row, 1], high)

    def _resampled_bounds(self, quantity: Quantity, row: int, level: float) -> Array:
        values = quantity.resampled(self.resamples, row)
        return np.quantile(values, _tails(level)) if np.isfinite(values).all() else np.full(2, np.nan)

    def half_widths(self, effects: Array, blocks: Blocks, level: float) -> Array:
        """Calibrated, for effects of shape anything × slices × blocks."""
        flat = effects.reshape(-1, effects.shape[-1])
        shares, days = (
            np.broadcast_to(array, effects.shape).reshape(flat.shape) for array in (_shares(blocks), blocks.start_days)
        )
        defined = np.asarray(np.isfinite(flat).all(axis=1))
        widths = half_widths(np.where(defined[:, None], flat, 0), shares, days, level / 100, self.resamples)
        return np.where(defined, widths, np.nan).reshape(effects.shape[:-1])

    def _percentile(self, quantities: Sequence[Quantity], level: float) -> Array:
        tails, slices = _tails(level), quantities[0].sums.shape[1]
        bounds = np.empty((len(quantities), slices, 2))
        if plain := [index for index, quantity in enumerate(quantities) if not (quantity.formula or quantity.redrawn)]:
            top, bottom = np.concatenate([quantities[index].sums for index in plain], axis=1)
            bounds[plain] = self.resamples.quantiles(top, bottom, RATIO, tails).reshape(len(plain), slices, 2)

        def by_formula(place: tuple[int, int]) -> Array:
            return self._resampled_bounds(quantities[place[0]], place[1], level)

        places = [(index, row) for index in range(len(quantities)) if index not in plain for row in range(slices)]
        self.resamples.counts(quantities[0].sums.shape[2])
        for place, found in zip(places, run(by_formula, places, "Resampling"), strict=True):
            bounds[place] = found
        return bounds

    def ratio_bounds(self, top: Quantity, bottom: Quantity, blocks: Blocks, level: float) -> Array:
        """Slices × (lower, upper). Unbounded where the denominator's own interval holds zero."""
        low, high = self.bounds([bottom], blocks, level)[0].T
        if self.name == "percentile" or blocks.rows.shape[1] < LEAST_BLOCKS:
            bounds = self.bounds([quotient(top, bottom)], blocks, level)[0]
        else:
            bounds = self._fieller(top, bottom, blocks, level)
            self._allow_for_choice(quotient(top, bottom), bounds, level)
        return np.where(((low <= 0) & (high >= 0))[:, None], [-np.inf, np.inf], bounds)

    def _fieller(self, top: Quantity, bottom: Quantity, blocks: Blocks, level: float) -> Array:
        """The ratios r for which top − r × bottom cannot be told from zero, by bisection on an angle."""
        size = np.where(bottom.value == 0, 1, bottom.value)
        value, above, below = top.value / size, effects(top, blocks), effects(bottom, blocks)
        sides = np.array([-1.0, 1.0])[:, None]
        inside, outside = np.zeros((2, len(value))), np.full((2, len(value)), np.pi / 2)
        for _ in range(40):
            angle = (inside + outside) / 2
            ratio = value + sides * np.tan(angle)
            held = np.tan(angle) * np.abs(size) <= self.half_widths(above - ratio[..., None] * below, blocks, level)
            inside, outside = np.where(held, angle, inside), np.where(held, outside, angle)
        return (value + sides * np.tan(inside)).T

    def chance(self, quantity: Quantity, bar: float) -> Array:
        """For each slice, the share of resamples in which the value is at or above the bar."""
        slices, count = quantity.sums.shape[1:]
        if count < LEAST_BLOCKS:
            return np.full(slices, np.nan)
        return np.array([np.mean(quantity.resampled(self.resamples, row) >= bar) for row in range(slices)])


def _tails(level: float) -> list[float]:
    return [(100 - level) / 200, (100 + level) / 200]


def _shares(blocks: Blocks) -> Array:
    return blocks.rows / blocks.rows.sum(axis=1, keepdims=True)


def effects(quantity: Quantity, blocks: Blocks) -> Array:
    """How far each block moves the value. For a mean, its share of the rows times its own distance from it."""
    shares = _shares(blocks)
    with np.errstate(invalid="ignore"):
        moved = (quantity.value[:, None] - quantity.without_each()) * (1 - shares)
        return moved - shares * moved.sum(axis=1, keepdims=True)
