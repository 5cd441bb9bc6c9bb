"""The scripts that a researcher would write instead of `qs score`, each as fast as we can make it.

Run as `python peers.py NAME FILE... [--actuals FILE]`. Each prints, per arm, the score, mae and central coverage with
month-block intervals, and their differences from the first arm.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import polars as pl

KEY = ["substation", "origin", "valid_time"]
METRICS = ["score", "mae", "coverage"]


def level_columns(frame: pl.LazyFrame) -> dict[str, float]:
    return {name: float("0." + name[1:]) for name in frame.collect_schema() if name[0] == "q" and name[1:].isdecimal()}


def monthly_totals(frame: pl.LazyFrame, by: list[str]) -> pl.LazyFrame:
    """Row arithmetic stays in the files' own type and is summed by day first, which is far cheaper than by month."""
    levels, actual, scale = level_columns(frame), pl.col("actual"), 100 / pl.col("capacity")
    # Pinball loss is |e| / 2 + (level - 1/2) e, which needs no comparison.
    loss = pl.sum_horizontal(
        (actual - pl.col(name)).abs() + (2 * level - 1) * (actual - pl.col(name)) for name, level in levels.items()
    )
    days = (
        frame.filter(actual.is_not_null())
        .group_by(*by, day=pl.col("valid_time").to_physical() // 86_400_000_000)
        .agg(
            score=(loss * scale).cast(pl.Float64).sum() / len(levels),
            mae=((actual - pl.col("q50")).abs() * scale).cast(pl.Float64).sum(),
            coverage=actual.is_between("q05", "q95").sum(),
            rows=pl.len(),
        )
    )
    return (
        days.group_by(*by, month=pl.col("day").cast(pl.Date).dt.truncate("1mo"))
        .agg(pl.col(*METRICS, "rows").sum())
        .sort(*by, "month")
    )


def has_duplicates(frame: pl.LazyFrame) -> pl.LazyFrame:
    hashed = (
        pl.col("substation").cast(pl.Categorical).to_physical().hash()
        + pl.col("origin").hash() * 31
        + pl.col("valid_time").to_physical().cast(pl.UInt64)
    )
    return frame.select(hashed.n_unique() != pl.len())


def bootstrap(tables: list[pl.DataFrame], names: list[str]) -> None:
    months = tables[0].height
    draws = np.random.default_rng(0).integers(0, months, size=(20_000, months))
    counts = (
        np.bincount((draws + months * np.arange(20_000)[:, None]).ravel(), minlength=draws.size)
        .reshape(-1, months)
        .astype(float)
    )
    sums, rows = np.stack([table.select(METRICS).to_numpy().T for table in tables]), tables[0]["rows"].to_numpy()
    series = np.concatenate([sums, sums[1:] - sums[0]]).reshape(-1, months)
    bounds = np.percentile(series @ counts.T / (counts @ rows), [2.5, 97.5], axis=1).T
    labels = [
        f"{name} {metric}" for name in names + [f"{name} - {names[0]}" for name in names[1:]] for metric in METRICS
    ]
    for label, total, (low, high) in zip(labels, series.sum(axis=1), bounds, strict=True):
        print(f"{label}: {total / rows.sum():.6f} ({low:.6f} to {high:.6f})")


def score_frames(frames: list[pl.LazyFrame], paths: list[str]) -> None:
    tables = []
    for frame in frames:
        totals, repeated = pl.collect_all([monthly_totals(frame, []), has_duplicates(frame)], engine="streaming")
        assert not repeated.item(), "duplicate keys"
        tables.append(totals)
    bootstrap(tables, [Path(path).stem for path in paths])


def streaming(paths: list[str]) -> None:
    """Trusts that the arms have the same rows."""
    score_frames([pl.scan_parquet(path) for path in paths], paths)


def with_actuals(arguments: list[str]) -> None:
    *paths, _, actuals = arguments
    readings = pl.read_parquet(actuals).lazy()
    score_frames(
        [pl.scan_parquet(path).drop("actual").join(readings, on=["substation", "valid_time"]) for path in paths], paths
    )


def shared_rows(paths: list[str]) -> None:
    hashed = pl.struct(KEY).hash().alias("key")
    keys = pl.concat(pl.scan_parquet(path).select(hashed) for path in paths).group_by("key").len()
    unshared = keys.filter(pl.col("len") < len(paths)).collect()["key"].implode()
    score_frames([pl.scan_parquet(path).remove(hashed.is_in(unshared)) for path in paths], paths)


def from_csv(paths: list[str]) -> None:
    times = dict.fromkeys(["origin", "valid_time"], pl.Datetime("us", "UTC"))
    score_frames([pl.read_csv(path, schema_overrides=times).lazy() for path in paths], paths)


def from_long(paths: list[str]) -> None:
    frames = []
    for path in paths:
        long = pl.scan_parquet(path)
        levels = long.select(pl.col("quantile_level").unique().sort()).collect().to_series()
        columns = {
            f"q{level * 100:02.0f}": pl.col("predicted").filter(pl.col("quantile_level") == level).first()
            for level in levels
        }
        frames.append(long.group_by(KEY).agg(pl.col("actual", "capacity").first(), **columns).collect().lazy())
    score_frames(frames, paths)


def from_members(paths: list[str]) -> None:
    frames = []
    for path in paths:
        wide = pl.scan_parquet(path)
        members = [name for name in wide.collect_schema() if name.startswith("m")]
        ordered, quantiles = pl.col("ordered"), {}
        for percent in (1, 5, 10, 25, 40, 50, 60, 75, 90, 95, 99):
            rank, share = divmod(percent / 100 * (len(members) - 1), 1)
            quantiles[f"q{percent:02d}"] = (
                ordered.arr.get(int(rank)) * (1 - share) + ordered.arr.get(int(rank) + 1) * share
            )
        frames.append(wide.with_columns(ordered=pl.concat_arr(members).arr.sort()).with_columns(**quantiles))
    score_frames(frames, paths)


def libraries(paths: list[str]) -> None:
    """scoringrules' Numba back end, a join per arm, and SciPy's bootstrap."""
    import scoringrules
    from scipy import stats

    def losses(path: str) -> pl.DataFrame:
        frame = pl.read_parquet(path)
        levels, actual, scale = (
            level_columns(frame.lazy()),
            frame["actual"].to_numpy(),
            100 / frame["capacity"].to_numpy(),
        )
        score = scoringrules.crps_quantile(
            actual, frame.select(list(levels)).to_numpy(order="c"), np.array(list(levels.values())), backend="numba"
        )
        return frame.select(
            *KEY,
            score=score * scale,
            mae=(pl.col("actual") - pl.col("q50")).abs() * scale,
            coverage=pl.col("actual").is_between("q05", "q95"),
        ).cast(dict.fromkeys(METRICS, pl.Float64))

    base = losses(paths[0])
    for path in paths:
        both = (base if path == paths[0] else losses(path)).join(base, on=KEY, validate="1:1")
        gaps = {f"{name} difference": (pl.col(name) - pl.col(f"{name}_right")).sum() for name in METRICS}
        months = both.group_by(pl.col("valid_time").dt.truncate("1mo")).agg(
            pl.col(METRICS).sum(), **gaps, rows=pl.len()
        )
        for name in [*METRICS, *gaps]:
            data = months[name].to_numpy(), months["rows"].to_numpy()
            found = stats.bootstrap(
                data,
                lambda sums, rows, axis: sums.sum(axis) / rows.sum(axis),
                n_resamples=20_000,
                paired=True,
                method="percentile",
                rng=0,
            )
            print(f"{Path(path).stem} {name}: {data[0].sum() / data[1].sum():.6f}", *found.confidence_interval)


def checks(paths: list[str]) -> None:
    """In place of `qs check`: duplicate keys, missing and crossing values, and each file's extent. No pairing."""
    for path in paths:
        frame = pl.scan_parquet(path)
        if names := list(level_columns(frame)):
            crossing = pl.any_horizontal(pl.col(low) > pl.col(high) for low, high in itertools.pairwise(names))
            faults, repeated = (
                [crossing.sum(), pl.sum_horizontal(names).is_finite().sum().alias("finite")],
                has_duplicates(frame),
            )
        else:
            faults = [pl.col("predicted").is_finite().sum()]
            repeated = frame.select(pl.struct(*KEY, "quantile_level").hash().n_unique() != pl.len())
        extent = [
            pl.col("substation", "origin").n_unique(),
            pl.min("valid_time").alias("first"),
            pl.max("valid_time"),
            pl.col("actual").null_count(),
        ]
        print(*pl.collect_all([frame.select(*faults, *extent), repeated], engine="streaming"))


def decode_only(paths: list[str]) -> None:
    for path in paths:
        if path.endswith(".csv"):
            pl.read_csv(path)
        else:
            for _ in pl.scan_parquet(path).collect_batches():
                pass


def dense_design(terms, inputs: pl.DataFrame) -> np.ndarray:
    """The GAM's columns written out, without the intercept."""
    blocks, rows = [], np.arange(inputs.height)
    for term in terms:
        block = np.full((inputs.height, 1), float(term.scale))
        for spline in term.splines:
            (places, values), hats = spline.evaluate(inputs), np.zeros((inputs.height, len(spline.knots)))
            np.add.at(hats, (rows, places), values)
            block = (block[:, :, None] * hats[:, None]).reshape(inputs.height, -1)
        blocks.append(block)
    return np.hstack(blocks)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2:])
