"""One 20,000-resample interval from 12 blocks, thousands at once."""

import numpy as np
from arch.bootstrap import IIDBootstrap
from scipy import stats

from quantscore.inference.calibration import half_widths
from quantscore.inference.resamples import Resamples
from quantscore_kernels.bootstrap import RATIO
from timing import best_of, table_header, table_row

SERIES, BLOCKS, RESAMPLES = 4000, 12, 20_000


def main() -> None:
    random = np.random.default_rng(1)
    rows = random.integers(900, 1100, (SERIES, BLOCKS)).astype(float)
    sums, shares = rows * random.lognormal(size=rows.shape), rows / rows.sum(axis=1, keepdims=True)

    def percentile():
        return Resamples(RESAMPLES, 0).quantiles(sums, rows, RATIO, [0.025, 0.975])

    def calibrated():
        effects = (sums / rows - sums.sum(axis=1, keepdims=True) / rows.sum(axis=1, keepdims=True)) * shares
        return half_widths(
            effects, shares, np.broadcast_to(30 * np.arange(BLOCKS), rows.shape), 0.95, Resamples(RESAMPLES, 0)
        )

    def with_numpy():
        draws = np.random.default_rng(0).integers(0, BLOCKS, (RESAMPLES, BLOCKS))
        counts, bounds = (draws[..., None] == np.arange(BLOCKS)).sum(axis=1).T.astype(float, order="C"), []
        for start in range(0, SERIES, 20):
            values = sums[start : start + 20] @ counts
            values /= rows[start : start + 20] @ counts
            # One rank at a time, because only then does NumPy partition with vector instructions.
            values.partition(500)
            values[:, 501:].partition(19_499 - 501)
            low = 0.025 * values[:, :500].max(axis=1) + 0.975 * values[:, 500]
            bounds.append(np.c_[low, 0.975 * values[:, 19_499] + 0.025 * values[:, 19_500:].min(axis=1)])
        return np.concatenate(bounds)

    def with_scipy():
        stats.bootstrap(
            (sums[0], rows[0]),
            lambda s, n, axis: s.sum(axis) / n.sum(axis),
            n_resamples=RESAMPLES,
            paired=True,
            method="percentile",
        )

    def with_arch():
        IIDBootstrap(sums[0], rows[0]).conf_int(lambda s, n: s.sum() / n.sum(), RESAMPLES, method="percentile")

    np.testing.assert_allclose(percentile(), with_numpy())
    times = {
        "quantscore, percentile": best_of(5, percentile) / SERIES,
        "quantscore, calibrated": best_of(5, calibrated) / SERIES,
        "NumPy matmul and partition": best_of(5, with_numpy) / SERIES,
        "SciPy": best_of(5, with_scipy),
        "arch": best_of(2, with_arch),
    }
    table_header("one interval by", "µs", "over our percentile")
    for name, seconds in times.items():
        table_row(name, f"{seconds * 1e6:,.0f}", f"{seconds / times['quantscore, percentile']:,.1f}×")


if __name__ == "__main__":
    main()
