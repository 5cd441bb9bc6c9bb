"""A random-walk level in the residual, added to the forecast."""

from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from quantscore.frames.durations import DAY, HOUR
from quantscore.stages.forecasts import BANDS, Forecasts
from quantscore.stages.stage import Stage
from quantscore_kernels.filters import Filter, Residuals, kalman_levels
from quantscore_kernels.native import Ints

# Both make the level follow about a fifth of a day's surprise.
_PROCESS_NOISE = {"band": 0.008, "day": 0.002}


class KalmanLevel(Stage):
    name: ClassVar = "kalman_level"
    per: Literal["band", "day"] = "band"
    process_noise: NonNegativeFloat | None = None  # variance per day
    observation_noise: PositiveFloat = 1.0  # variance of the mean of one hour's readings
    gain: Annotated[float, Field(gt=0, le=1)] | None = None
    m: Annotated[float, Field(ge=1)] = 1.0
    k: Annotated[int, Field(ge=1, le=1000)] = 4
    z: NonNegativeFloat = 0.5
    shared: bool = False
    gap_restarts: bool = True

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.gain and (self.process_noise is not None or self.m > 1):
            raise ValueError("a fixed gain leaves no process noise to set or boost. Keep gain, or process_noise and m")
        if (self.m > 1 and self.per == "day") or (self.shared and self.m == 1):
            raise ValueError('shared needs a boost, m above 1, and a boost needs per = "band"')
        return self

    @property
    def warm_up(self) -> int:
        return 60 * DAY

    @property
    def filter(self) -> Filter:
        noise = (
            _PROCESS_NOISE[self.per] if self.process_noise is None else self.process_noise
        ) / self.observation_noise
        return Filter(noise, self.gain or 0, self.m, self.k * (self.m > 1), self.z, self.shared, self.gap_restarts)

    def apply(self, forecasts: Forecasts) -> Forecasts:
        return next(self.apply_each([self], forecasts))

    @classmethod
    def apply_each(cls, stages: Sequence[Self], forecasts: Forecasts) -> Iterator[Forecasts]:
        """All settings follow the residuals in one pass."""
        origins, place = forecasts.origins
        found: dict[KalmanLevel, tuple[np.ndarray, float]] = {}
        for per, bands, observe in (("band", BANDS, _by_reading), ("day", 1, _by_day)):
            if own := [stage for stage in stages if stage.per == per]:
                residuals, complete = observe(forecasts)
                levels, boosted = kalman_levels(
                    [stage.filter for stage in own], residuals, bands, forecasts.timing.visible(complete, origins)
                )
                found |= dict(zip(own, zip(levels, boosted, strict=True), strict=True))
        for stage in stages:
            level, share = found[stage]
            moved = forecasts.shifted(level[place, forecasts.band if stage.per == "band" else 0])
            yield moved.reporting(share_boosted=float(share)) if stage.m > 1 else moved


def _by_reading(forecasts: Forecasts) -> tuple[Residuals, Ints]:
    """The residuals, and the stamp of the period with which each is complete."""
    errors, period = forecasts.latest_errors, forecasts.timing.period
    steps, hours = np.diff(errors.valid, prepend=errors.valid[:1] - period), np.full(len(errors.valid), period / HOUR)
    days = forecasts.clock[errors.rows] // DAY
    return Residuals(
        errors.values, hours, steps / DAY, forecasts.band[errors.rows], days, (steps > period).astype(np.int64)
    ), errors.valid


def _by_day(forecasts: Forecasts) -> tuple[Residuals, Ints]:
    errors, period = forecasts.latest_errors, forecasts.timing.period
    clock = forecasts.clock[errors.rows]
    days, day, counts = np.unique(clock // DAY, return_inverse=True, return_counts=True)
    last = np.cumsum(counts) - 1
    # A day counts once its last period would be visible, whether or not that was read.
    complete = errors.valid[last] + (DAY - 1 - clock[last] % DAY) // period * period
    elapsed, zeros = np.diff(days, prepend=days[:1] - 1).astype(np.float64), np.zeros(len(days), np.int64)
    return Residuals(
        np.bincount(day, errors.values) / counts, counts * period / HOUR, elapsed, zeros, days, zeros
    ), complete
