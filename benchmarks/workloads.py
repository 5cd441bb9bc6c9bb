"""Made-up forecast files of any size, written once into a scratch folder."""

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet
from scipy.special import ndtri

LEVELS = (1, 5, 10, 25, 40, 50, 60, 75, 90, 95, 99)
SCRATCH = Path(os.environ.get("QS_BENCH_DIR", Path(tempfile.gettempdir()) / "quantscore-bench"))
START = np.datetime64("2023-01-01T12:00", "us")


def forecast(
    arm: int,
    substation: int,
    origins: int = 365,
    leads: int = 336,
    per_day: int = 48,
    levels: Sequence[int] = LEVELS,
) -> pl.DataFrame:
    """One substation's forecasts. Values keep all their digits, as a model's output does."""
    world, model = np.random.default_rng([substation]), np.random.default_rng([substation, arm + 1])
    period = np.timedelta64(86_400 // per_day, "s")
    origin = np.repeat(np.arange(origins) * per_day, leads)
    valid = origin + np.tile(np.arange(1, leads + 1), origins)
    steps = np.arange(valid.max() + 1)
    capacity = world.uniform(5, 30)
    signal = capacity * (0.55 + 0.2 * np.sin(2 * np.pi * steps / per_day))
    actual = signal + capacity * 0.03 * world.standard_normal(steps.size)
    centre = signal[valid] + capacity * 0.01 * (1 + arm / 5) * model.standard_normal(valid.size)
    spread = capacity * 0.03 * model.uniform(0.9, 1.2, valid.size)
    values = {f"q{level:02d}": centre + spread * ndtri(level / 100) for level in levels}
    return pl.DataFrame({"origin": START + origin * period, "valid_time": START + valid * period, **values}).select(
        pl.lit(f"substation_{substation:04d}").alias("substation"),
        pl.col("origin", "valid_time").dt.replace_time_zone("UTC"),
        pl.col(list(values)).cast(pl.Float32),
        actual=pl.Series(actual[valid], dtype=pl.Float32),
        capacity=pl.lit(capacity, pl.Float32),
    )


def network(arm: int, substations: int = 16, origins: int = 365) -> pl.DataFrame:
    return pl.concat(forecast(arm, substation, origins) for substation in range(substations))


def files(name: str, count: int, make: Callable[[int], pl.DataFrame], suffix: str = "parquet") -> list[str]:
    """Paths of `count` files, made by `make(index)` unless they exist."""
    folder = SCRATCH / name
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"arm_{index:02d}.{suffix}" for index in range(count)]
    for index, path in enumerate(paths):
        if not path.exists():
            unfinished = folder / ".unfinished"
            getattr(make(index), f"write_{suffix}")(unfinished)
            unfinished.replace(path)
    return [str(path) for path in paths]


def reference() -> list[str]:
    """11 arms x 16 substations x 365 daily origins x 336 half-hours x 11 levels."""
    return files("reference", 11, network)


def long_layout(arm: int, substations: int = 16, origins: int = 365) -> pl.DataFrame:
    """A row per level: by default 21.6M, for one arm of the reference workload."""
    wide, names = network(arm, substations, origins), {f"q{level:02d}": level / 100 for level in LEVELS}
    lists = wide.with_columns(quantile_level=pl.lit(list(names.values())), predicted=pl.concat_list(names.keys()))
    return lists.drop(names).explode("quantile_level", "predicted")


def ensemble(substation: int) -> pl.DataFrame:
    frame, random = forecast(0, substation, levels=(50,)), np.random.default_rng(substation)
    spread = random.standard_normal((51, frame.height), np.float32) * frame["capacity"][0] * 0.03
    return frame.with_columns(**{f"m{index:02d}": pl.col("q50") + row for index, row in enumerate(spread)}).drop("q50")


def streamed(name: str, parts: int, make: Callable[[int], pl.DataFrame]) -> str:
    """One file too large to make in memory, a row group per part."""
    path = SCRATCH / f"{name}.parquet"
    if not path.exists():
        SCRATCH.mkdir(parents=True, exist_ok=True)
        unfinished = SCRATCH / f".{name}.unfinished"
        with pyarrow.parquet.ParquetWriter(
            unfinished,
            make(0).to_arrow().schema,
            compression="zstd",
            use_dictionary=["substation", "origin", "valid_time", "capacity"],
        ) as writer:
            for part in range(parts):
                writer.write_table(make(part).to_arrow())
        unfinished.replace(path)
    return str(path)
