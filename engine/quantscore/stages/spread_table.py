"""Quantiles from an arm's own past errors, by lead and hour band. This turns a mean into quantiles."""

from typing import ClassVar

import numpy as np

from quantscore.frames.durations import DAY
from quantscore.stages.forecasts import BANDS, Forecasts
from quantscore.stages.stage import Rolling
from quantscore_kernels.native import Floats, FloatTable, Ints, IntTable

_LEAD_EDGES = np.array([24, 72, 120, 168, 264, 360])
_LEAST_DAYS = 3
_ENOUGH = 200  # errors, for a cell to go by its own quantiles alone; with fewer it leans on those of all cells


class SpreadTable(Rolling):
    name: ClassVar = "spread_table"

    def apply(self, forecasts: Forecasts) -> Forecasts:
        return forecasts.with_offsets(self.offsets(forecasts, np.ones(len(forecasts.valid))))

    def offsets(self, forecasts: Forecasts, scale: Floats) -> FloatTable:
        """Of errors measured in each row's `scale`."""
        errors, lead, band = forecasts.errors, forecasts.lead_hours, forecasts.band
        offsets, (origins, place) = np.full((len(lead), len(forecasts.levels)), np.nan), forecasts.origins
        start, stop = (
            np.searchsorted(errors.valid, origins - self.window.length),
            forecasts.timing.visible(errors.valid, origins),
        )
        stamps, stretch = np.append(errors.valid, 0), origins // self.every.length
        days = np.where(stop > start, stamps[stop - 1] - stamps[start], 0) / DAY
        # A stretch gets its table at the first of its origins that sees errors enough.
        able = np.flatnonzero(days >= _LEAST_DAYS)
        if not len(updates := able[np.diff(stretch[able], prepend=-(2**62)) != 0]):
            return offsets
        update = np.searchsorted(updates, np.arange(len(origins)), side="right") - 1
        served = ((update >= 0) & (stretch[updates[update]] == stretch))[place]
        # Errors of one day are alike, so the sample is as large as its days; and a new value lies beyond the
        # k-th lowest of n with the chance k / (n + 1). Reading a little further out allows for that.
        nominal, days, windows = (
            np.array([*forecasts.levels, 0.5]),
            days[updates, None],
            np.stack([start[updates], stop[updates]]),
        )
        levels = ((nominal * (days + 1) - 0.5) / days).clip(nominal / 2, (1 + nominal) / 2)
        values, leads, bands = errors.values / scale[errors.rows], lead[errors.rows], band[errors.rows]
        overall, classes = _quantiles(values, windows, levels), np.searchsorted(_LEAD_EDGES, leads)
        for own in range(BANDS):
            cells = [np.flatnonzero((bands == own) & (classes == one)) for one in np.flatnonzero(np.bincount(classes))]
            tables, centres = zip(
                *(_cell(values[cell], leads[cell], np.searchsorted(cell, windows), levels, overall) for cell in cells),
                strict=True,
            )
            rows = np.flatnonzero(served & (band == own))
            offsets[rows] = _along_lead(
                np.stack(tables, axis=1), np.stack(centres, axis=1), update[place[rows]], lead[rows]
            )
        offsets *= scale[:, None]
        return offsets


def _quantiles(values: Floats, windows: IntTable, levels: FloatTable) -> FloatTable:
    """Of each window of the values, at its own levels. A sort is quicker than `numpy.quantile` at so many."""
    last = np.maximum(windows[1] - windows[0] - 1, 0)[:, None]
    below = (position := levels * last).astype(np.int64)
    places = np.stack([below, np.minimum(below + 1, last)], axis=1)
    found = np.zeros(places.shape)
    for own, wanted, (start, stop) in zip(found, places, windows.T.tolist(), strict=True):
        if stop > start:
            np.sort(values[start:stop]).take(wanted, out=own)
    return found[:, 0] + (position - below) * (found[:, 1] - found[:, 0])


def _cell(
    values: Floats, leads: Floats, windows: IntTable, levels: FloatTable, overall: FloatTable
) -> tuple[FloatTable, Floats]:
    """For each update: the offsets from the median, and the mean lead, which is NaN without errors."""
    count, sums = windows[1] - windows[0], np.append(0, np.cumsum(leads))
    table = overall + np.minimum(count / _ENOUGH, 1)[:, None] * (_quantiles(values, windows, levels) - overall)
    return table[:, :-1] - table[:, -1:], (sums[windows[1]] - sums[windows[0]]) / np.where(count, count, np.nan)


def _along_lead(tables: np.ndarray, centres: FloatTable, update: Ints, lead: Floats) -> FloatTable:
    """Interpolated between the cells that have errors. `tables` is updates × cells × levels."""
    order = np.argsort(centres, axis=1)  # the empty cells go last
    centres, last = (
        np.take_along_axis(centres, order, axis=1),
        np.maximum(np.isfinite(centres).sum(axis=1) - 1, 0)[update],
    )
    if not last.any():
        return tables[np.arange(len(tables)), order[:, 0]].take(update, axis=0)
    passed = (centres[update] <= lead[:, None]).sum(axis=1)
    low, high = np.maximum(passed - 1, 0), np.minimum(passed, last)
    near, far = centres[update, low], centres[update, high]
    share, below = (
        np.where(high > low, lead - near, 0) / np.where(high > low, far - near, 1),
        tables[update, order[update, low]],
    )
    return below + share[:, None] * (tables[update, order[update, high]] - below)
