"""The two plain corrections of the XGBoost stack."""

from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat

from quantscore.frames.durations import DAY, Duration, Span
from quantscore.stages.forecasts import Forecasts
from quantscore.stages.stage import Stage


class ErrorCorrection(Stage):
    """Add the mean visible error of the last days."""

    name: ClassVar = "error_correction"
    window: Duration = Span(fixed=14 * DAY)
    least: Duration = Span(fixed=3 * DAY)

    @property
    def warm_up(self) -> int:
        return self.window.length

    def apply(self, forecasts: Forecasts) -> Forecasts:
        errors, (origins, place) = forecasts.latest_errors, forecasts.origins
        end = forecasts.timing.visible(errors.valid, origins)
        start = np.minimum(np.searchsorted(errors.valid, origins - self.window.length), end)
        sums, enough = (
            np.append(0, np.cumsum(errors.values)),
            (end - start) * forecasts.timing.period >= self.least.length,
        )
        return forecasts.shifted(np.where(enough, (sums[end] - sums[start]) / np.maximum(end - start, 1), 0)[place])


class SpreadFactor(Stage):
    """Scale each quantile's distance from the median."""

    name: ClassVar = "spread_factor"
    needs_quantiles: ClassVar = True
    factor: PositiveFloat = 1.15

    def apply(self, forecasts: Forecasts) -> Forecasts:
        return forecasts.with_offsets(self.factor * forecasts.offsets)
