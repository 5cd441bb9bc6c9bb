"""Quantiles from an arm's own past errors, by lead and hour band. This turns a mean into quantiles."""

from typing import ClassVar

import numpy as np

from quantscore.frames.durations import DAY, Duration, Span
from quantscore.stages.forecasts import BANDS, Forecasts
from quantscore.stages.stage import Stage
from quantscore_kernels.native import Floats, FloatTable

_LEAD_EDGES = np.array([24, 72, 120, 168, 264, 360])
_LEAST_DAYS = 3
_ENOUGH = 200  # errors, for a cell to go by its own quantiles alone; with fewer it leans on those of all cells


class SpreadTable(Stage):
    name: ClassVar = "spread_table"
    window: Duration = Span(fixed=365 * DAY)
    every: Duration = Span(fixed=7 * DAY)

    @property
    def warm_up(self) -> int:
        return self.window.length

    def apply(self, forecasts: Forecasts) -> Forecasts:
        return forecasts.with_offsets(self.offsets(forecasts, np.ones(len(forecasts.valid))))

    def offsets(self, forecasts: Forecasts, scale: Floats) -> FloatTable:
        """Of errors measured in each row's `scale`."""
        errors, lead, band = forecasts.errors, forecasts.lead_hours, forecasts.band
        values, lead_class = errors.values / scale[errors.rows], np.searchsorted(_LEAD_EDGES, lead)
        cell = (band * (len(_LEAD_EDGES) + 1) + lead_class)[errors.rows].astype(np.uint8)
        offsets, nominal = np.full((len(lead), len(forecasts.levels)), np.nan), np.array([*forecasts.levels, 0.5])

        def fill(origin: int, rows: slice) -> bool:
            seen = forecasts.recent(errors, origin, self.window.length)
            if seen.stop <= seen.start or errors.valid[seen.stop - 1] - errors.valid[seen.start] < _LEAST_DAYS * DAY:
                return False
            # Errors of one day are alike, so the sample is as large as its days; and a new value lies beyond the
            # k-th lowest of n with the chance k / (n + 1). Reading a little further out allows for that.
            days = (errors.valid[seen.stop - 1] - errors.valid[seen.start]) / DAY
            levels = ((nominal * (days + 1) - 0.5) / days).clip(nominal / 2, (1 + nominal) / 2)
            overall = _quantiles(values[seen], levels)
            order = np.argsort(cell[seen], kind="stable")
            groups = np.split(order + seen.start, np.flatnonzero(np.diff(cell[seen][order])) + 1)
            for own_band in range(BANDS):
                own = [group for group in groups if band[errors.rows[group[0]]] == own_band]
                table = np.array(
                    [
                        overall + min(len(group) / _ENOUGH, 1) * (_quantiles(values[group], levels) - overall)
                        for group in own
                    ]
                    or [overall]
                )
                leads = [lead[errors.rows[group]].mean() for group in own] or [0]
                where = rows.start + np.flatnonzero(band[rows] == own_band)
                for index in range(len(forecasts.levels)):
                    offsets[where, index] = np.interp(lead[where], leads, table[:, index] - table[:, -1])
            return True

        for origin, rows in forecasts.updates(self.every.length):
            # Until there are errors enough, every origin looks again.
            while not fill(origin, rows) and origin < forecasts.origin[rows.stop - 1]:
                rows = slice(np.searchsorted(forecasts.origin, origin, side="right"), rows.stop)
                origin = int(forecasts.origin[rows.start])
        return offsets * scale[:, None]


def _quantiles(values: Floats, levels: Floats) -> Floats:
    """A sort is quicker than `numpy.quantile` at so many levels."""
    return np.interp(levels * (len(values) - 1), np.arange(len(values)), np.sort(values))
