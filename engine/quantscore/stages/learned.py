"""A level and a spread that are regressed on the recent past, so that each series finds its own time scales."""

from typing import ClassVar

import numpy as np

from quantscore.frames.durations import DAY, HOUR
from quantscore.stages.forecasts import Forecasts
from quantscore.stages.spread_table import SpreadTable
from quantscore.stages.stage import Rolling
from quantscore_kernels.filters import decayed_means
from quantscore_kernels.native import Floats, FloatTable, Ints

_LEAD_EDGES = np.array([3, 9, 24, 48, 96])
_OUTLIER = 4  # mean absolute errors
_PRIOR_DAYS = 20  # the prior weighs as much as so many days of errors


def _recent(
    forecasts: Forecasts, values: Floats, half_life_days: float, group: Ints | None = None, prior: float = 1e-9
) -> Floats:
    """For each row, the decayed mean of `values` at the visible valid times of its group."""
    errors, (origins, place) = forecasts.latest_errors, forecasts.origins
    group = np.zeros(len(place), np.int64) if group is None else group
    decay = 0.5 ** (np.diff(errors.valid, prepend=errors.valid[:1]) / (half_life_days * DAY))
    seen = forecasts.timing.visible(errors.valid, origins)
    return decayed_means(values, decay, group[errors.rows], int(group.max()) + 1, seen, prior)[place, group]


def _tamed(forecasts: Forecasts) -> tuple[Floats, Floats]:
    """Each valid time's error, cut off where it is an outlier among those before; and each row's usual error size."""
    errors = forecasts.latest_errors
    usual = _recent(forecasts, np.abs(errors.values), 30)
    bound = _OUTLIER * np.where(usual > 0, usual, np.inf)[errors.rows]
    return errors.values.clip(-bound, bound), usual


def _rolling_ridge(
    forecasts: Forecasts, inputs: FloatTable, target: Floats, classes: Ints, prior: Floats, window: int, every: int
) -> Floats:
    """Each row's fitted value, from a regression within its class on the visible rows, shrunk towards `prior`."""
    errors, fitted = forecasts.errors, np.zeros(len(classes))
    for own in range(int(classes.max()) + 1):
        rows = errors.rows[classes[errors.rows] == own]
        valid, past, answers = forecasts.valid[rows], inputs[rows], target[rows]
        for origin, served in forecasts.updates(every):
            seen = slice(np.searchsorted(valid, origin - window), forecasts.timing.visible(valid, origin))
            gram, slopes = past[seen].T @ past[seen], prior
            if gram.trace() > 0:
                days = (valid[seen.stop - 1] - valid[seen.start]) / DAY + 1
                penalty = (np.diag(gram) + 1e-3 * gram.trace() / len(gram)) * _PRIOR_DAYS / days * 0.25
                slopes = np.linalg.solve(gram + np.diag(penalty), past[seen].T @ answers[seen] + penalty * prior)
            where = served.start + np.flatnonzero(classes[served] == own)
            fitted[where] = inputs[where] @ slopes
    return fitted


def _hour_and_weekend(forecasts: Forecasts) -> tuple[Ints, Ints]:
    return forecasts.clock % DAY // HOUR, ((forecasts.clock // DAY + 3) % 7 > 4).astype(np.int64)


class LearnedLevel(Rolling):
    """Recent errors on time scales from hours to weeks, overall and at the same hour, weighted anew for each lead."""

    name: ClassVar = "learned_level"

    def apply(self, forecasts: Forecasts) -> Forecasts:
        (values, usual), (hour, weekend) = _tamed(forecasts), _hour_and_weekend(forecasts)
        per_hour = max(HOUR / forecasts.timing.period, 1)
        # Half-life in days, group, and the weight that it has until errors teach a better one
        scales = [
            (0.05, None, 0.0),
            (0.5, None, 0.1),
            (2, None, 0.1),
            (8, None, 0.1),
            (1.5, forecasts.band, 0.1),
            (3, hour, 0.2),
            (12, hour, 0.2),
            (10, hour + 24 * weekend, 0.1),
            (21, forecasts.clock % (7 * DAY) // (3 * HOUR), 0.0),
        ]
        inputs = np.stack([_recent(forecasts, values, days, group, per_hour / 2) for days, group, _ in scales], axis=1)
        bound = _OUTLIER * np.where(usual > 0, usual, np.inf)
        target, classes = (
            (forecasts.actual - forecasts.centre).clip(-bound, bound),
            np.searchsorted(_LEAD_EDGES, forecasts.lead_hours),
        )
        prior = np.array([weight for _, _, weight in scales])
        return forecasts.shifted(
            _rolling_ridge(forecasts, inputs, target, classes, prior, self.window.length, self.every.length)
        )


class LearnedSpread(SpreadTable):
    """A spread table of errors over their expected size, which follows recent errors, the load and the weather."""

    name: ClassVar = "learned_spread"

    def apply(self, forecasts: Forecasts) -> Forecasts:
        (values, usual), (hour, weekend) = _tamed(forecasts), _hour_and_weekend(forecasts)
        sizes, latest = np.abs(values), forecasts.latest_errors.rows
        unit = np.where(usual > 0, usual, np.nan)
        recent = [
            _recent(forecasts, sizes, days, group) / unit
            for days, group in ((2, None), (6, forecasts.band), (15, hour), (60, hour + 24 * weekend))
        ]
        inputs = [
            np.ones(len(hour)),
            *(np.where(column > 0, column, 1) for column in recent),
            np.sqrt(forecasts.lead_hours / 168),
        ]
        followed = [
            forecasts.centre,
            *(forecasts.column(name, "") for name in ("temperature", "irradiance") if name in forecasts.rows),
        ]
        for column in followed:
            # How far above or below the recent values at this hour it lies, in units of its usual range
            known = np.nan_to_num(column[latest])
            surprise = column - _recent(forecasts, known, 10, hour)
            spread = _recent(forecasts, np.abs(known - _recent(forecasts, known, 30)[latest]), 30)
            surprise = (surprise / np.where(spread > 0, spread, np.nan)).clip(-4, 4)
            inputs += [surprise.clip(0), (-surprise).clip(0)]
        if "temperature_sd" in forecasts.rows:
            inputs.append(forecasts.column("temperature_sd", ""))
        prior = np.append([0.2] * 5, np.zeros(len(inputs) - 5))
        target = np.nan_to_num(np.abs(forecasts.actual - forecasts.centre) / unit, nan=1).clip(max=2 * _OUTLIER)
        table, classes = np.nan_to_num(np.stack(inputs, axis=1)), np.zeros(len(hour), np.int64)
        relative = _rolling_ridge(forecasts, table, target, classes, prior, self.window.length, self.every.length).clip(
            0.3
        )
        # Before any error is visible there is no unit; such a row's own error stands in, once it is visible itself.
        own = np.abs(forecasts.actual - forecasts.centre)
        scale = np.where(usual > 0, relative * usual, np.where(own > 0, own, 1))
        return forecasts.with_offsets(self.offsets(forecasts, scale) * (usual > 0)[:, None])
