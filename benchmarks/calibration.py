"""How often each interval holds the truth in made-up worlds, and how wide it is. The true mean is 0 in all."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

import quantscore as qs
from timing import table_header, table_row

WORLDS = 4000


def autoregressive(correlation: float):
    def draw(random, shape):
        values = random.normal(size=shape)
        for block in range(1, shape[1]):
            values[:, block] = correlation * values[:, block - 1] + np.sqrt(1 - correlation**2) * values[:, block]
        return values

    return draw


def annual(random, shape):
    phase = random.uniform(0, 2 * np.pi, (shape[0], 1))
    return 2 * np.cos(2 * np.pi * np.arange(shape[1]) / 12 + phase) + random.normal(size=shape)


def skewed(random, shape):
    return np.exp(0.8 * random.normal(size=shape)) - np.exp(0.32)


def heavy_tailed(random, shape):
    return random.standard_t(3, size=shape)


@dataclass(frozen=True)
class World:
    name: str
    draw: Callable
    rows: tuple[int, ...]  # in each month; 0 skips it
    least_coverage: float
    most_width: float | None = None  # the median, over that of the percentile interval


normal = autoregressive(0)
DESIGN = [
    World("independent normal", normal, (1,) * 12, 0.94, 1.45),
    World("independent normal", normal, (1,) * 60, 0.94, 1.15),
    World("skewed, exp(0.8 z)", skewed, (1,) * 12, 0.91, 1.8),
    World("AR(1), 0.4", autoregressive(0.4), (1,) * 12, 0.90, 1.8),
    World("AR(1), 0.4", autoregressive(0.4), (1,) * 60, 0.92, 1.7),
    World("AR(1), 0.74", autoregressive(0.74), (1,) * 60, 0.90, 3.1),
    World("annual cycle of amplitude 2, unit noise", annual, (1,) * 24, 0.94, 1.0),
    World("annual cycle of amplitude 2, unit noise", annual, (1,) * 30, 0.94, 1.1),
]
OTHERS = [
    World("independent normal", normal, (1,) * 4, 0.93),
    World("independent normal", normal, (1,) * 6, 0.93),
    World("heavy tails, t(3)", heavy_tailed, (1,) * 12, 0.93),
    World("heavy tails, t(3)", heavy_tailed, (1,) * 36, 0.93),
    World("AR(1), -0.3", autoregressive(-0.3), (1,) * 18, 0.93),
    World("AR(1), 0.6", autoregressive(0.6), (1,) * 36, 0.90),
    World("AR(1), 0.4, a short 13th month", autoregressive(0.4), (9, *(10,) * 11, 1), 0.90),
    World("independent, three months hold most rows", normal, (20, 1, 1, 12, 1, 1, 2, 15, 1, 1), 0.93),
    World("AR(1), 0.4, five winters", autoregressive(0.4), (1, 1, *(0,) * 9, 1) * 5, 0.90),
    World("AR(1), 0.6, odd months only", autoregressive(0.6), (1, 0) * 24, 0.90),
    World("AR(1), 0.74", autoregressive(0.74), (1,) * 12, 0.0),
]


def measure(world: World, worlds: int = WORLDS, resamples: int = 20_000) -> tuple[float, float, float]:
    """The coverage of `percentile` and of `calibrated`, and their ratio of widths. Each world is one substation."""
    values = world.draw(np.random.default_rng(2024), (worlds, len(world.rows)))
    month = np.repeat(np.arange(len(world.rows)), world.rows)
    days = [
        date(2000 + index // 12, index % 12 + 1, day + 1)
        for index, rows in enumerate(world.rows)
        for day in range(rows)
    ]
    frame = pl.DataFrame(
        {
            "substation": np.repeat(np.arange(worlds), len(month)),
            "valid_time": days * worlds,
            "q50": values[:, month].ravel(),
            "actual": 0.0,
        }
    )
    totals, held, widths = qs.score(frame, metric="bias").totals, [], []
    for interval in ("percentile", "calibrated"):
        table = qs.score(totals, by="substation", interval=interval, resamples=resamples).table
        held.append(((table["lower"] <= 0) & (table["upper"] >= 0)).mean())
        widths.append((table["upper"] - table["lower"]).median())
    return held[0], held[1], widths[1] / widths[0]


def main() -> None:
    table_header("monthly values", "months", "`percentile` holds", "`calibrated` holds", "aim", "width ratio", "limit")
    for world in DESIGN + OTHERS:
        percentile, calibrated, ratio = measure(world)
        aim = f"{world.least_coverage:.2f}" if world.least_coverage else ""
        table_row(
            world.name,
            np.count_nonzero(world.rows),
            f"{percentile:.3f}",
            f"{calibrated:.3f}",
            aim,
            f"{ratio:.2f}",
            world.most_width or "",
        )


if __name__ == "__main__":
    main()
