"""Filters that follow residuals through time, read off at each origin."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from quantscore_kernels.native import Floats, FloatTable, Ints, kernel

_NOISE, _GAIN, _BOOST, _RUN, _BAR, _SHARED, _GAP_RESTARTS = range(7)
_STREAK, _SIDE, _SUM, _SQUARES, _COUNT, _SPREAD, _BOOSTED, _TRACKED = range(8)


class Filter(NamedTuple):
    """A random-walk level. Variances are in units of the noise of one hour of readings."""

    process_noise: float  # per day
    gain: float = 0.0  # if above zero, used in place of the Kalman gain
    boost: float = 1.0  # the process noise is this many times larger while boosted,
    run: int = 0  # which is when so many innovations in a row lie on one side,
    bar: float = 0.0  # and their mean is over so many standard deviations of the previous day's
    shared: bool = False  # while boosted, each innovation moves every band
    gap_restarts: bool = True


class Residuals(NamedTuple):
    values: Floats
    hours: Floats  # of readings in each
    elapsed: Floats  # days since the one before
    band: Ints
    day: Ints
    after_gap: Ints


def kalman_levels(filters: Sequence[Filter], residuals: Residuals, bands: int, seen: Ints) -> tuple[np.ndarray, Floats]:
    """Filters × origins × bands of levels after the first `seen` residuals, and each one's share of boosted steps."""
    settings, count = np.array(filters, np.float64), len(filters)
    levels, tracked = np.empty((len(seen), count * bands)), np.zeros((count, _TRACKED))
    tracked[:, _SPREAD] = np.inf
    state = (
        np.zeros((count, bands)),
        np.full((count, bands), 1 / 24),
        np.zeros((count, max(1, int(settings[:, _RUN].max())))),
    )
    _kalman(settings, *residuals, seen, *state, tracked, levels)
    return levels.reshape(len(seen), count, bands).transpose(1, 0, 2), tracked[:, _BOOSTED] / max(
        seen.max(initial=0), 1
    )


@kernel
def _kalman(
    settings: FloatTable,
    values: Floats,
    hours: Floats,
    elapsed: Floats,
    band: Ints,
    day: Ints,
    after_gap: Ints,
    seen: Ints,
    level: FloatTable,
    variance: FloatTable,
    latest: FloatTable,
    tracked: FloatTable,
    out: FloatTable,
) -> int:
    step, bands = 0, level.shape[1]
    for origin in range(len(seen)):
        while step < seen[origin]:
            for index in range(len(settings)):
                given, own, here = settings[index], tracked[index], band[step]
                innovation, run = values[step] - level[index, here], int(given[_RUN])
                boosted = False
                if run:
                    if step and day[step] != day[step - 1]:
                        mean = own[_SUM] / own[_COUNT]
                        if own[_COUNT] > 1:
                            own[_SPREAD] = np.sqrt(abs(own[_SQUARES] / own[_COUNT] - mean * mean))
                        own[_SUM], own[_SQUARES], own[_COUNT] = 0.0, 0.0, 0.0
                    own[_SUM] += innovation
                    own[_SQUARES] += innovation * innovation
                    own[_COUNT] += 1
                    goes_on = innovation * own[_SIDE] > 0 and not (after_gap[step] and given[_GAP_RESTARTS])
                    own[_STREAK], own[_SIDE] = own[_STREAK] + 1 if goes_on else 1.0, innovation
                    latest[index, step % run], total = innovation, 0.0
                    for back in range(run):
                        total += latest[index, back]
                    boosted = (
                        own[_STREAK] >= run and own[_SPREAD] < np.inf and abs(total) > run * given[_BAR] * own[_SPREAD]
                    )
                    own[_BOOSTED] += boosted
                for other in range(bands):
                    variance[index, other] += given[_NOISE] * elapsed[step] * (given[_BOOST] if boosted else 1.0)
                for other in range(bands):
                    if other == here or (boosted and given[_SHARED]):
                        gain = given[_GAIN] or variance[index, other] / (variance[index, other] + 1 / hours[step])
                        level[index, other] += gain * innovation
                        variance[index, other] *= 1 - gain
            step += 1
        for index in range(len(settings)):
            for other in range(bands):
                out[origin, index * bands + other] = level[index, other]
    return 0


def decayed_means(values: Floats, decay: Floats, group: Ints, groups: int, seen: Ints, prior: float) -> FloatTable:
    """Origins × groups: the mean of each group's first `seen` values, shrunk as if `prior` zeros were among them.

    At each step, all that came before is multiplied by that step's `decay`.
    """
    out = np.empty((len(seen), groups))
    _decayed(values, decay, group, seen, np.zeros(groups), np.zeros(groups), np.array([prior]), out)
    return out


@kernel
def _decayed(
    values: Floats,
    decay: Floats,
    group: Ints,
    seen: Ints,
    sums: Floats,
    weights: Floats,
    prior: Floats,
    out: FloatTable,
) -> int:
    step = 0
    for origin in range(len(seen)):
        while step < seen[origin]:
            factor = decay[step]
            for other in range(len(sums)):
                sums[other] *= factor
                weights[other] *= factor
            sums[group[step]] += values[step]
            weights[group[step]] += 1
            step += 1
        for other in range(len(sums)):
            out[origin, other] = sums[other] / (weights[other] + prior[0])
    return 0
