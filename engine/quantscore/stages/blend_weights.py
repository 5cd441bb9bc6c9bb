"""The weights, not negative and summing to 1, that give a blend its least pinball loss."""

import numpy as np
from scipy.optimize import nnls

from quantscore_kernels.native import Floats

_MANY = 50_000
_MOST_STEPS = 30
_WORTHWHILE = 1e-6  # of the loss


def best_weights(errors: np.ndarray, tilt: np.ndarray, start: Floats) -> Floats:
    """`errors` is members × values of actual minus quantile, and `tilt` each value's level minus a half.

    Since the weights sum to 1, the blend's error is their weighted sum. The loss has a corner at every value, so
    Newton's method runs on a smoothed loss, which is sharpened step by step.
    """
    linear = (errors @ tilt).astype(np.float64)

    weights, blended = start, start.astype(errors.dtype) @ errors
    size = float(np.abs(blended).mean())

    def smoothed(weights: Floats, blended: np.ndarray, width: float) -> tuple[float, np.ndarray]:
        clipped = blended.clip(-width, width)
        return float((clipped @ blended - clipped @ clipped / 2) / (2 * width) + linear @ weights), clipped

    # Many values make the loss smooth by themselves.
    for width in size * np.array([0.1, 0.02] if len(tilt) > _MANY else [0.3, 0.1, 0.02, 0.004, 0.001]) if size else ():
        least, clipped = smoothed(weights, blended, float(width))
        for _ in range(_MOST_STEPS):
            near = errors.compress(clipped == blended, axis=1).astype(np.float64)
            gradient = linear + errors @ clipped / (2 * width)
            step = _newton_step(near @ near.T / (2 * width), gradient, weights, size * len(tilt)) - weights
            if -gradient @ step < _WORTHWHILE * size * len(tilt):
                weights = weights + step if len(tilt) > _MANY and np.abs(step).max() < 0.01 else weights
                break
            for share in 0.3 ** np.arange(10):
                trial = (weights + share * step).astype(errors.dtype) @ errors
                value, trial_clipped = smoothed(weights + share * step, trial, float(width))
                if value < least:
                    weights, blended, least, clipped = weights + share * step, trial, value, trial_clipped
                    break
            else:
                break
        blended = weights.astype(errors.dtype) @ errors
    return weights


def _newton_step(curvature: np.ndarray, gradient: Floats, weights: Floats, loss: float) -> Floats:
    """The quadratic model's least point on the simplex, as least squares with a heavy row for the sum."""
    root = np.linalg.cholesky(curvature + 1e-4 * (loss + 1e-6 * curvature.trace()) * np.eye(len(weights))).T
    heavy = 1e4 * np.abs(root).max()
    wanted = root @ weights - np.linalg.solve(root.T, gradient - gradient.mean())
    found = nnls(np.vstack([root, np.full(len(weights), heavy)]), np.append(wanted, heavy), maxiter=100 * len(weights))[
        0
    ]
    return found / found.sum() if found.any() else weights
