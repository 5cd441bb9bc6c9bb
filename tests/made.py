"""Small made-up frames, and plain NumPy to hold the scorer against."""

from datetime import UTC, datetime, timedelta
from statistics import NormalDist

import numpy as np
import polars as pl

START = datetime(2023, 1, 1, 12, tzinfo=UTC)
LEVELS = {"q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95}
KEY = ["substation", "origin", "valid_time"]


def forecast(
    seed=0, substations=("north", "south"), origins=60, every=timedelta(days=3), leads=(6, 18, 24, 30, 80), shift=0.0
):
    """Skewed actuals that depend on substation and valid time alone, so that all seeds make comparable arms."""
    keys = pl.DataFrame(
        [
            (name, START + i * every, START + i * every + timedelta(hours=lead))
            for name in substations
            for i in range(origins)
            for lead in leads
        ],
        schema=KEY,
        orient="row",
    )
    site = np.array([sum(name.encode()) % 7 for name in keys["substation"]])
    hours = keys["valid_time"].dt.epoch("s").to_numpy() / 3600
    actual = 5 + site + np.exp(np.sin(hours * 12.9898 + site)) + np.cos(hours / 1400)
    random = np.random.default_rng(seed)
    centre, spread = actual + shift + random.normal(0.1, 0.6, len(actual)), random.uniform(0.3, 1.0, len(actual))
    quantiles = {
        name: centre + spread * np.expm1(NormalDist().inv_cdf(level) / 2) * 2 for name, level in LEVELS.items()
    }
    return keys.with_columns(
        **quantiles, actual=actual, capacity=10.0 + 2 * site, temperature=np.round(10 * np.sin(hours / 90))
    )


def single(actual, **quantiles):
    """Rows an hour apart, without substation or origin."""
    actual = np.atleast_1d(actual)
    times = [START + timedelta(hours=i) for i in range(len(actual))]
    return pl.DataFrame({"valid_time": times, "actual": actual}).with_columns(
        **{name: pl.lit(value) for name, value in quantiles.items()}
    )


def monthly(values, start=2000):
    """One row per month whose mae is the given value."""
    times = [datetime(start + i // 12, i % 12 + 1, 15, tzinfo=UTC) for i in range(len(values))]
    return pl.DataFrame({"valid_time": times, "q50": np.asarray(values, float), "actual": 0.0})


def scale(frame):
    return 100 / frame["capacity"].to_numpy().astype(float) if "capacity" in frame else np.ones(frame.height)


def pinball(frame, name):
    error = frame["actual"].to_numpy().astype(float) - frame[name].to_numpy().astype(float)
    return np.maximum(LEVELS[name] * error, (LEVELS[name] - 1) * error) * scale(frame)


def row_scores(frame):
    return 2 * np.mean([pinball(frame, name) for name in LEVELS], axis=0)


def percentile_interval(values, blocks, resamples=20_000, seed=0, level=95):
    _, block = np.unique(np.asarray(blocks), return_inverse=True)
    sums, rows = np.bincount(block, values), np.bincount(block)
    draws = np.random.default_rng(seed).integers(0, len(rows), size=(resamples, len(rows)))
    return np.percentile(sums[draws].sum(1) / rows[draws].sum(1), [(100 - level) / 2, (100 + level) / 2])


def months(frame):
    return frame["valid_time"].dt.strftime("%Y-%m").to_numpy()


def row(result, metric="score", arm=None, baseline=None, **slices):
    rows = result.table.filter(pl.col("baseline").eq_missing(baseline), metric=metric, **slices)
    rows = rows.filter(arm=arm) if arm else rows
    assert rows.height == 1, rows
    return rows.row(0, named=True)


def value(result, metric="score", arm=None, baseline=None, **slices):
    return row(result, metric, arm, baseline, **slices)["value"]


def bounds(result, metric="score", arm=None, baseline=None, **slices):
    found = row(result, metric, arm, baseline, **slices)
    return [found["lower"], found["upper"]]
