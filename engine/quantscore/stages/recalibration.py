"""Move each level so that its recent visible coverage tracks its nominal."""

from typing import ClassVar

import numpy as np
from scipy.special import ndtri

from quantscore.frames.durations import DAY, Duration, Span
from quantscore.stages.forecasts import Forecasts
from quantscore.stages.stage import Rolling
from quantscore_kernels.native import Floats, FloatTable

_FURTHEST = 8  # normal scores


class Recalibration(Rolling):
    """Each actual has a place on its forecast's scale of levels. Level τ moves to the τ-quantile of recent places."""

    name: ClassVar = "recalibration"
    needs_quantiles: ClassVar = True
    window: Duration = Span(fixed=120 * DAY)
    least: Duration = Span(fixed=14 * DAY)
    every: Duration = Span(fixed=DAY)

    def apply(self, forecasts: Forecasts) -> Forecasts:
        if len(forecasts.levels) < 2:
            return forecasts
        assert forecasts.quantiles is not None
        quantiles, scores, errors = np.sort(forecasts.quantiles, axis=1), ndtri(forecasts.levels), forecasts.errors
        places, moved = _places(quantiles[errors.rows], forecasts.actual[errors.rows], scores), quantiles.copy()
        for origin, rows in forecasts.updates(self.every.length):
            seen = forecasts.recent(errors, origin, self.window.length)
            if seen.stop > seen.start and errors.valid[seen.stop - 1] - errors.valid[seen.start] >= self.least.length:
                wanted = np.sort(places[seen])[(np.array(forecasts.levels) * (seen.stop - seen.start)).astype(int)]
                low = (np.searchsorted(scores, wanted) - 1).clip(0, len(scores) - 2)
                share = (wanted - scores[low]) / np.diff(scores)[low]
                moved[rows] = quantiles[rows][:, low] * (1 - share) + quantiles[rows][:, low + 1] * share
        return forecasts.with_offsets(moved - forecasts.centre[:, None])


def _places(quantiles: FloatTable, actual: Floats, scores: Floats) -> Floats:
    """In normal scores, between the levels and straight on beyond them."""
    rows, low = np.arange(len(actual)), ((quantiles < actual[:, None]).sum(axis=1) - 1).clip(0, len(scores) - 2)
    below, above = quantiles[rows, low], quantiles[rows, low + 1]
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.nan_to_num((actual - below) / (above - below), posinf=1e9, neginf=-1e9)
    return (scores[low] + share * np.diff(scores)[low]).clip(-_FURTHEST, _FURTHEST)
