"""A drop-one study beside a NumPy search over weights, and a grid of filters beside one filter at a time."""

import itertools
import tempfile
from datetime import timedelta

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

import workloads
from quantscore.frames.durations import HOUR
from quantscore.frames.visibility import Timing
from quantscore.options import Reading
from quantscore.stages.blends import blend
from quantscore.stages.forecasts import Forecasts
from quantscore.stages.kalman import KalmanLevel
from quantscore.stages.stored import load_arms
from timing import QS, best_of, once, table_header, table_row

TIMING, LEVELS = Timing(HOUR // 2, 7 * HOUR // 2), np.array(workloads.LEVELS, np.float32) / 100
NAMES = [f"q{level:02d}" for level in workloads.LEVELS]


def monthly_losses(members: list[pl.DataFrame], weights: np.ndarray) -> np.ndarray:
    """Weights × months: the summed loss of the rows that were visible at each month's first origin."""
    first = members[0]
    starts = (
        first.group_by(pl.col("origin").dt.truncate("1mo").alias("month")).agg(pl.col("origin").min())["origin"].sort()
    )
    seen_from = starts.search_sorted(first["valid_time"] + timedelta(hours=4)).to_numpy()
    actual, scale, totals = (
        first["actual"].to_numpy(),
        1 / first["capacity"].to_numpy(),
        np.zeros((len(weights), len(starts) + 1)),
    )
    weights, quantiles = weights.astype(np.float32), [[member[name].to_numpy() for name in NAMES] for member in members]
    for month in np.unique(seen_from):
        rows = np.flatnonzero(seen_from == month)
        for part in np.split(rows, range(2048, len(rows), 2048)):
            for index, level in enumerate(LEVELS):
                errors = (actual[part] - np.array([own[index][part] for own in quantiles])) * scale[part]
                totals[:, month] += np.abs(weights @ errors).sum(axis=1) / 2 + (level - 0.5) * (
                    weights @ errors.sum(axis=1)
                )
    return totals.cumsum(axis=1)[:, :-1]


def drop_one() -> None:
    paths = workloads.reference()[:5]
    members = load_arms(paths, Reading())
    names, frames = list(members), list(members.values())
    subsets = {"blend": names} | {f"without_{name}": [other for other in names if other != name] for name in names}
    grid = np.array([steps for steps in itertools.product(range(5), repeat=5) if sum(steps) == 4]) / 4
    allowed = [np.ones(len(grid), bool), *(grid[:, index] == 0 for index in range(5))]

    def ours():
        with threadpool_limits(1):
            return blend(members, subsets, TIMING, False)

    def search():
        losses = monthly_losses(frames, grid)
        month = frames[0]["origin"].dt.month().to_numpy().astype(int) - 1
        chosen, blended = np.array([grid[own][losses[own].argmin(axis=0)] for own in allowed], np.float32), []
        edges = [0, *np.flatnonzero(np.diff(month)) + 1, len(month)]
        for name in NAMES:
            values = np.array([frame[name].to_numpy() for frame in frames])
            blended.append(
                np.hstack([chosen[:, month[start]] @ values[:, start:end] for start, end in itertools.pairwise(edges)])
            )
        return np.array([losses[own].min(axis=0) for own in allowed])

    own_seconds, seconds, least = best_of(3, ours), best_of(2, search), search()
    table = ours().weights.pivot("member", index=["blend", "month"], values="weight").fill_null(0)
    losses = monthly_losses(frames, table.select(names).to_numpy())
    month, subset = (
        table["month"].str.slice(5).cast(int).to_numpy() - 1,
        table["blend"].replace_strict(list(subsets), range(6)).to_numpy(),
    )
    later = month > 0
    ratios = losses[np.arange(len(month)), month][later] / least[subset, month][later]
    table_row(
        "drop-one study, 5 members of 2M rows, in memory",
        f"{own_seconds:.2f} s",
        f"{seconds:.2f} s",
        f"{seconds / own_seconds:.1f}×",
    )
    with tempfile.TemporaryDirectory() as folder:
        whole = once([QS, "blend", *paths, "--output", folder, "--drop-one"])
    print(f"\nOn the rows chosen from, our loss is {ratios.min():.4f} to {ratios.max():.4f} times the search's.")
    print(f"The whole `qs blend --drop-one`, with reading, scoring and writing six frames: {whole}.")


def filter_grid() -> None:
    rows = workloads.forecast(0, 0, origins=1825, leads=48)
    stages = [
        KalmanLevel(m=m, k=k, shared=shared) for m in (3, 5, 10, 20, 50) for k in (2, 4, 6) for shared in (False, True)
    ]

    def fresh() -> Forecasts:
        return Forecasts.of(rows, (), TIMING, "UTC")

    together = best_of(3, lambda: sum(1 for _ in KalmanLevel.apply_each(stages, fresh())))
    apart = best_of(3, lambda: sum(1 for stage in stages if stage.apply(fresh())))
    table_row(
        "30 filter settings on five years; the peer runs each alone",
        f"{together:.2f} s",
        f"{apart:.2f} s",
        f"{apart / together:.1f}×",
    )


if __name__ == "__main__":
    table_header("job", "quantscore", "peer", "we are faster by")
    filter_grid()
    drop_one()
