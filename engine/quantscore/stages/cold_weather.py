"""Wider quantiles, or a higher centre, when the forecast temperature is low."""

from collections.abc import Iterator
from datetime import date
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat

from quantscore.errors import DataError
from quantscore.frames.durations import DAY, HOUR
from quantscore.stages.forecasts import Forecasts
from quantscore.stages.stage import Stage
from quantscore_kernels.native import Floats, FloatTable, Ints

_LEAST_DAYS = 3  # with rows under the gate, before anything is fitted to them
_WIDEST = 10


def daily_mean(forecasts: Forecasts, column: str = "temperature") -> Floats:
    """Over the 24 hours around each valid time, as far as the same forecast reaches."""
    values = forecasts.column(column, "the cold-weather gate")
    minutes = (forecasts.valid - forecasts.origin) // (HOUR // 60)
    along = forecasts.origins[1] * (minutes.max() + 10_000) + minutes
    start, end = np.searchsorted(along, along - 720), np.searchsorted(along, along + 720)
    sums, counts = np.append(0, np.nancumsum(values)), np.append(0, np.cumsum(~np.isnan(values)))
    return np.where(
        counts[end] > counts[start], (sums[end] - sums[start]) / np.maximum(counts[end] - counts[start], 1), np.nan
    )


def best_multiplier(misses: FloatTable, steps: FloatTable, levels: Floats) -> float | None:
    """The m that minimises the pinball loss of `misses` − m × `steps`, both rows × levels."""
    moving = steps != 0
    if not moving.any():
        return None
    ratios, sizes = (misses / np.where(moving, steps, 1))[moving], np.abs(steps[moving])
    order = np.argsort(ratios)
    balance = (np.abs(steps) * np.where(steps > 0, levels, 1 - levels)).sum()
    return float(ratios[order[min(np.searchsorted(np.cumsum(sizes[order]), balance), len(order) - 1)]])


class Gated(Stage):
    """Fitted anew each month, on the visible rows of the chosen months."""

    needs_quantiles: ClassVar = True
    needs: ClassVar[tuple[str, ...]] = ("temperature",)
    threshold: float = 2.0
    fit_from: date | None = None
    fit_to: date | None = None
    months: Literal["all", "odd", "even"] | tuple[Annotated[int, Field(ge=1, le=12)], ...] = "all"

    @property
    def warm_up(self) -> int:
        return 0 if self.fit_from else 365 * DAY

    def fits(self, forecasts: Forecasts, gate: np.ndarray) -> Iterator[tuple[Ints, Ints]]:
        """For each month with enough to fit on: those rows, and the rows under the gate that they serve."""
        errors, days = forecasts.errors, (forecasts.clock // DAY).astype("M8[D]")
        month = days.astype("M8[M]").astype(np.int64) % 12 + 1
        named = {"all": range(1, 13), "odd": range(1, 13, 2), "even": range(2, 13, 2)}
        chosen = np.isin(month, list(named[self.months] if isinstance(self.months, str) else self.months))
        chosen &= (days >= np.datetime64(self.fit_from or date.min)) & (days <= np.datetime64(self.fit_to or date.max))
        if (
            len(np.unique(days[errors.rows][chosen[errors.rows] & (errors.valid <= forecasts.origin[-1])]))
            < _LEAST_DAYS
        ):
            raise DataError(
                f"{self.name} has under {_LEAST_DAYS} days of errors in its chosen months to fit on. "
                f"Choose earlier months that have forecasts and actuals."
            )
        usable = errors.rows[(gate & chosen)[errors.rows]]
        for origin, served in forecasts.updates(None):
            rows = usable[: forecasts.timing.visible(forecasts.valid[usable], origin)]
            if gate[served].any() and len(np.unique(days[rows])) >= _LEAST_DAYS:
                yield rows, served.start + np.flatnonzero(gate[served])

    def widened(self, forecasts: Forecasts, parts: list[tuple[np.ndarray, list[int]]]) -> Forecasts:
        """One multiplier for each gate and set of levels."""
        offsets, misses, levels = forecasts.offsets, forecasts.actual - forecasts.centre, np.array(forecasts.levels)
        changed = offsets.copy()
        for gate, columns in (part for part in parts if part[1]):
            for rows, served in self.fits(forecasts, gate):
                found = best_multiplier(misses[rows, None], offsets[np.ix_(rows, np.array(columns))], levels[columns])
                changed[np.ix_(served, np.array(columns))] *= 1 if found is None else np.clip(found, 0, _WIDEST)
        # Outer levels give way to inner ones, so that the median stays where it is.
        middle = int(np.searchsorted(levels, 0.5))
        changed[:, middle:] = np.maximum.accumulate(changed[:, middle:], axis=1)
        changed[:, :middle] = np.minimum.accumulate(changed[:, :middle][:, ::-1], axis=1)[:, ::-1]
        return self.reported(forecasts.with_offsets(changed))

    def reported(self, forecasts: Forecasts) -> Forecasts:
        observed = (
            "observed_temperature"
            if "observed_temperature" in forecasts.rows
            else "temperature"
            if "perfect_weather" in forecasts.rows
            else None
        )
        if not observed or not (cold := daily_mean(forecasts, observed) < self.threshold).any():
            return forecasts
        return forecasts.reporting(
            share_of_cold_rows_caught=float((daily_mean(forecasts)[cold] < self.threshold).mean())
        )


class ClassWidening(Gated):
    """A multiplier per class of temperature, on the three outer levels each side."""

    name: ClassVar = "class_widening"
    edges: Annotated[tuple[float, ...], Field(min_length=1)] = (0, 2, 5, 10)

    def apply(self, forecasts: Forecasts) -> Forecasts:
        temperature, levels = daily_mean(forecasts), np.array(forecasts.levels)
        outer = [*np.flatnonzero(levels < 0.5)[:3], *np.flatnonzero(levels > 0.5)[-3:]]
        kind = np.where(np.isnan(temperature), -1, np.searchsorted(sorted(self.edges), temperature, side="right"))
        return self.widened(forecasts, [(kind == index, outer) for index in range(len(self.edges) + 1)])


class UpperWidening(Gated):
    """A multiplier for each level from q75 up, below the threshold."""

    name: ClassVar = "upper_widening"

    def apply(self, forecasts: Forecasts) -> Forecasts:
        gate = daily_mean(forecasts) < self.threshold
        return self.widened(
            forecasts, [(gate, [column]) for column, level in enumerate(forecasts.levels) if level >= 0.75]
        )


class EnsembleWidening(Gated):
    """All offsets × (1 + slope × the ensemble's standard deviation of temperature), below the threshold."""

    name: ClassVar = "ensemble_widening"
    needs: ClassVar = ("temperature", "temperature_sd")
    slope: NonNegativeFloat | Literal["fit"] = 0.1

    @property
    def warm_up(self) -> int:
        return super().warm_up if self.slope == "fit" else 0

    def apply(self, forecasts: Forecasts) -> Forecasts:
        gate, offsets = daily_mean(forecasts) < self.threshold, forecasts.offsets
        steps = offsets * np.nan_to_num(forecasts.column("temperature_sd", self.name))[:, None]
        slopes = np.zeros(len(gate)) if isinstance(self.slope, str) else self.slope * gate
        for rows, served in self.fits(forecasts, gate) if self.slope == "fit" else ():
            misses = (forecasts.actual - forecasts.centre)[rows, None] - offsets[rows]
            slopes[served] = max(best_multiplier(misses, steps[rows], np.array(forecasts.levels)) or 0, 0)
        return self.reported(forecasts.with_offsets(offsets + slopes[:, None] * steps))


class ColdShift(Gated):
    """The whole forecast moved by one amount, below the threshold."""

    name: ClassVar = "cold_shift"

    def apply(self, forecasts: Forecasts) -> Forecasts:
        assert forecasts.quantiles is not None
        amounts = np.zeros(len(forecasts.valid))
        for rows, served in self.fits(forecasts, daily_mean(forecasts) < self.threshold):
            misses = forecasts.actual[rows, None] - forecasts.quantiles[rows]
            amounts[served] = best_multiplier(misses, np.ones_like(misses), np.array(forecasts.levels))
        return self.reported(forecasts.shifted(amounts))
