"""The arms that cannot be told from the best: the model confidence set of Hansen, Lunde and Nason, by range."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from quantscore.inference.blocks import Array, Blocks
from quantscore.inference.calibration import student_t
from quantscore.inference.intervals import LEAST_BLOCKS, Method, effects
from quantscore.inference.quantities import Quantity, difference


def best_set_p_values(losses: Sequence[Quantity], sign: float, blocks: Blocks, method: Method, level: float) -> Array:
    """Arms × slices. An arm is in the set if its p-value is over 1 − level. `sign` is −1 where higher is better."""
    slices, count = blocks.rows.shape
    if count < LEAST_BLOCKS or len(losses) == 1:
        return np.full((len(losses), slices), np.nan if count < LEAST_BLOCKS else 1.0)
    pairs = np.array(list(combinations(range(len(losses)), 2)))
    gaps = [difference(losses[first], losses[second]) for first, second in pairs]
    values = sign * np.stack([gap.value for gap in gaps])
    calibrated_errors = None
    if method.name == "calibrated":
        # The test would be as overconfident as a percentile interval, so it gets the calibrated standard errors.
        widths = method.half_widths(np.stack([effects(gap, blocks) for gap in gaps]), blocks, level)
        calibrated_errors = widths / student_t(level / 100, 1e6)
    p_values = np.empty((len(losses), slices))
    for row in range(slices):
        draws = np.stack([loss.resampled(method.resamples, row) - loss.value[row] for loss in losses])
        errors = np.array([np.sqrt(np.mean((draws[first] - draws[second]) ** 2)) for first, second in pairs])
        constant = errors <= 1e-12 * max(np.abs(draws).max(), np.abs(values[:, row]).max())
        with np.errstate(divide="ignore", invalid="ignore"):
            observed = np.nan_to_num(
                values[:, row] / (errors if calibrated_errors is None else calibrated_errors[:, row])
            )
        p_values[:, row] = _eliminate(draws, pairs, observed, np.where(constant, np.inf, errors))
    return p_values


def _eliminate(draws: Array, pairs: Array, observed: Array, errors: Array) -> Array:
    """Arms leave in the order of their worst t. Going backwards lets each pair's resamples be used once."""
    arms, alive, leavers = len(draws), np.ones(len(pairs), bool), []
    while alive.any():
        worst = np.flatnonzero(alive)[np.abs(observed[alive]).argmax()]
        arm = pairs[worst, 0 if observed[worst] > 0 else 1]
        gone = alive & (pairs == arm).any(axis=1)
        leavers.append((arm, abs(observed[worst]), np.flatnonzero(gone)))
        alive &= ~gone
    largest, own = np.zeros(draws.shape[1]), []
    for _, statistic, gone in reversed(leavers):
        for pair in gone:
            np.maximum(largest, np.abs(draws[pairs[pair, 0]] - draws[pairs[pair, 1]]) / errors[pair], out=largest)
        own.append(np.mean(largest >= statistic))
    p_values = np.ones(arms)
    p_values[[arm for arm, _, _ in leavers]] = np.maximum.accumulate(own[::-1])
    return p_values
