"""The resamples of whole blocks. One seed and one number of blocks give one set, shared by all that is compared."""

from collections.abc import Callable, Sequence

import numpy as np

from quantscore.errors import UsageError
from quantscore.execution import run
from quantscore.inference.blocks import Array
from quantscore_kernels.bootstrap import count_draws, resample_sums, resampled_quantiles
from quantscore_kernels.native import ByteTable

MAX_DRAWS = 2 * 10**9
_TASK_DRAWS = 2**24
_RESAMPLED_VALUES = 2**22


class Resamples:
    def __init__(self, size: int, seed: int) -> None:
        self.size, self.seed = size, seed
        self._counts: ByteTable = np.empty((0, 0), np.uint8)

    def counts(self, blocks: int) -> ByteTable:
        if blocks * self.size > MAX_DRAWS:
            raise UsageError(
                f"{self.size:,} resamples of {blocks:,} blocks are over the limit of {MAX_DRAWS:,} draws. "
                "Use fewer --resamples or a longer --block."
            )
        counts = self._counts  # read once, since another thread may replace it
        if len(counts) != blocks:
            counts = self._counts = count_draws(blocks, self.size, self.seed)
        return counts

    def quantiles(self, first: Array, second: Array, statistic: int, levels: Sequence[float]) -> Array:
        """`resampled_quantiles` for any number of series, on all threads."""
        counts, probabilities = self.counts(first.shape[1]), np.array(levels, np.float64)
        step = 6 * max(1, _TASK_DRAWS // (6 * counts.size))

        def part(start: int) -> Array:
            return resampled_quantiles(
                counts, first[start : start + step], second[start : start + step], statistic, probabilities
            )

        return np.concatenate(list(run(part, range(0, len(first), step), "Resampling")))

    def values(self, sums: Array, formula: Callable[[Array], Array]) -> Array:
        """A formula of every resample's sums, given as inputs × blocks."""
        counts, step = self.counts(sums.shape[1]), max(256, _RESAMPLED_VALUES // len(sums))
        parts = (np.ascontiguousarray(counts[:, start : start + step]) for start in range(0, self.size, step))
        return np.concatenate([formula(resample_sums(part, sums)) for part in parts], axis=-1)
