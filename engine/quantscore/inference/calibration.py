"""The calibrated interval's half-width. docs/intervals.md gives the steps and the coverage that they reach.

All arrays are series × blocks, in time order. A block's `share` is its part of the rows, and its `effect` is its
share times its own distance from the overall value, so that a short block counts for little.
"""

import functools

import numpy as np

from quantscore.inference.blocks import Array
from quantscore.inference.resamples import Resamples
from quantscore_kernels.bootstrap import STUDENTISED

_YEAR_DAYS = 365.2425
_LEAST_DAYS_FOR_CYCLE = 690  # from the start of the first of 24 months to the start of the last
_MOST_LOPSIDED = 0.3
_MOST_T_OVER_STUDENT = 4


def half_widths(effects: Array, shares: Array, start_days: Array, level: float, resamples: Resamples) -> Array:
    effective = 1 / (shares**2).sum(axis=1)
    residuals, parameters, unfinished_cycle = _without_annual_cycle(effects, shares, start_days, effective)
    variance = (residuals**2 / (1 - shares)).sum(axis=1) * np.where(
        parameters > 1, (effective - 1) / (effective - 3 + (parameters == 1) * 3), 1
    )
    multiplier = _t_multiplier(effects, effective, level, resamples)
    return multiplier * np.sqrt(variance * _persistence(residuals, effective, parameters)) + unfinished_cycle


def lag_one_correlation(deviations: Array) -> Array:
    squares = (deviations**2).sum(axis=-1)
    return (deviations[..., 1:] * deviations[..., :-1]).sum(axis=-1) / np.where(squares > 0, squares, 1)


def _t_multiplier(effects: Array, effective: Array, level: float, resamples: Resamples) -> Array:
    """The resamples' own t, which follows skew. Student's t bounds it where few blocks differ from the rest."""
    size = np.abs(effects).max(axis=1, keepdims=True)
    scaled = effects / np.where(size > 0, size, 1)
    resampled = np.sqrt((effects.shape[1] - 1) * resamples.quantiles(scaled, scaled**2, STUDENTISED, [level])[:, 0])
    freedoms, which = np.unique(np.maximum(effective - 1, 1).round(1), return_inverse=True)
    student = np.array([student_t(level, freedom) for freedom in freedoms])[which]
    return np.clip(resampled, student, _MOST_T_OVER_STUDENT * student)


@functools.lru_cache(maxsize=4096)
def student_t(level: float, freedom: float) -> float:
    """The t that |T| stays under with this probability. Importing SciPy for it would double a small run's time."""
    angles = np.linspace(0, min(np.pi / 2, 12 / np.sqrt(freedom)), 2049)  # T = √freedom × tan(angle)
    mass = np.append(0, np.cumsum(np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1)))
    return float(np.sqrt(freedom) * np.tan(np.interp(level * mass[-1], mass, angles)))


def _without_annual_cycle(
    effects: Array, shares: Array, start_days: Array, effective: Array
) -> tuple[Array, Array, Array]:
    """Residuals, the number of fitted parameters, and how far a part of a year moves the mean.

    A cycle repeats, so it is not noise. It is fitted from two years on, unless the slice covers only some seasons.
    """
    parameters, offset = np.ones(len(effects)), np.zeros(len(effects))
    fitted = (start_days[:, -1] - start_days[:, 0] >= _LEAST_DAYS_FOR_CYCLE) & (effective >= 20)
    if not fitted.any():
        return effects, parameters, offset
    phase = 2 * np.pi * start_days / _YEAR_DAYS
    design = np.stack([np.ones_like(phase), np.cos(phase), np.sin(phase)], axis=-1)
    centre = np.einsum("kn,knp->kp", shares, design)
    normal = np.einsum("kn,knp,knq->kpq", shares, design, design)
    fitted &= (np.hypot(centre[:, 1], centre[:, 2]) < _MOST_LOPSIDED) & (np.linalg.det(normal) > 0.1)
    slopes = np.zeros_like(centre)
    slopes[fitted] = np.linalg.solve(normal[fitted], np.einsum("kn,knp->kp", effects, design)[fitted, :, None])[..., 0]
    residuals = effects - shares * np.einsum("knp,kp->kn", design, slopes)
    return residuals, parameters + 2 * fitted, np.abs((slopes * centre)[:, 1:].sum(axis=1))


def _persistence(residuals: Array, blocks: Array, parameters: Array) -> Array:
    """By how much one block's likeness to the next raises the variance of their mean."""
    seen = lag_one_correlation(residuals)
    rho = np.clip(seen + (parameters + (parameters + 2) * seen) / blocks, 0, np.maximum(0, 1 - 6 / blocks))
    # 1 + 2 Σ (1 − j/n) ρ^j over j = 1 … n − 1, in closed form
    inflation = (1 + rho) / (1 - rho) - 2 * rho * (1 - rho**blocks) / (blocks * (1 - rho) ** 2)
    return np.where(rho > 0, inflation * (blocks - 1) / np.maximum(blocks - inflation, 1e-9), 1)
