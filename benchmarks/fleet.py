"""2,500 substations, 306M rows an arm: on one machine and on a cluster. Each part removes its files afterwards.

Run as `python fleet.py [growth] [whole] [shuffled] [backtest]`. It needs 40 GB of disk.
"""

import functools
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtri

import quantscore as qs
import workloads
from timing import QS, once, python, side_by_side, table_header, table_row

FLEET, ROWS_EACH = 2500, 365 * 336


@contextmanager
def written(makers: dict[str, Callable[[int], pl.DataFrame]], parts: int) -> Iterator[list[str]]:
    with ThreadPoolExecutor(2) as pool:
        paths = list(pool.map(lambda name: workloads.streamed(name, parts, makers[name]), makers))
    try:
        yield paths
    finally:
        for path in paths:
            Path(path).unlink()


def arms(count: int) -> dict[str, Callable[[int], pl.DataFrame]]:
    return {f"fleet_{arm}": functools.partial(workloads.forecast, arm) for arm in range(count)}


def beside_streaming(job: str, paths: list[str], rounds: int) -> None:
    score = [QS, "score", *paths]
    pooled, sliced, stream = side_by_side(
        score, [*score, "--by", "substation"], python("peers.py", "decode_only", *paths), rounds=rounds, warm=rounds > 1
    )
    for name, own in ((job, pooled), (f"{job}, `--by substation`", sliced)):
        table_row(name, own, stream, f"{own.seconds / stream.seconds:.2f}")


def growth() -> None:
    beside_streaming("reference, 21.6M rows", workloads.reference(), 3)
    with written(arms(11), 160) as paths:
        beside_streaming("ten times that", paths, 2)


def whole() -> None:
    from distributed import LocalCluster

    with written(arms(2), FLEET) as paths:
        beside_streaming("2 arms × 306M rows", paths, 1)
        with LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster:
            table_row(
                "on two workers of one core; the client's memory",
                once([QS, "score", *paths, "--cluster", cluster.scheduler_address]),
                "",
                "",
            )
        lacking = {
            "fleet_lacking": lambda part: workloads.forecast(1, part).remove(pl.col("origin").dt.day() == 1 + part % 28)
        }
        with written(lacking, FLEET) as other:
            table_row("one arm lacks 3% of the origins", once([QS, "score", paths[0], *other]), "", "")


def scattered(arm: int, part: int) -> pl.DataFrame:
    """Rows from all over the fleet and the year: a stride that shares no factor with their number visits each once."""
    stride = (100_000_007, 179_424_673)[arm]
    index = np.arange(part * ROWS_EACH, (part + 1) * ROWS_EACH) * stride % (FLEET * ROWS_EACH)
    substation, origin, lead = np.unravel_index(index, (FLEET, 365, 336))
    valid, period = 48 * origin + lead + 1, np.timedelta64(30, "m")
    actual = (10 + np.sin(valid / 7.6 + substation)).astype(np.float32)
    centre = actual + np.random.default_rng([arm, part]).standard_normal(len(index), np.float32)
    return pl.DataFrame(
        {
            "substation": _names().gather(substation),
            "origin": workloads.START + 48 * origin * period,
            "valid_time": workloads.START + valid * period,
            **{f"q{level:02d}": centre + np.float32(ndtri(level / 100)) for level in workloads.LEVELS},
            "actual": actual,
            "capacity": np.full(len(index), 20, np.float32),
        }
    )


@functools.cache
def _names() -> pl.Series:
    return pl.Series([f"substation_{index:04d}" for index in range(FLEET)])


def shuffled() -> None:
    with written({f"fleet_shuffled_{arm}": functools.partial(scattered, arm) for arm in range(2)}, FLEET) as paths:
        table_row("2 arms × 306M rows, shuffled", once([QS, "score", *paths]), "", "")


def backtest() -> None:
    for substations in (20, 200):
        with tempfile.TemporaryDirectory() as folder:
            plan = qs.simulate(folder, substations=substations, members=0)
            plan.write_text(plan.read_text().partition("[arms.")[0] + '[arms.gam_stack]\npreset = "gam_stack"\n')
            timing = once([QS, "backtest", str(plan), "--output", f"{folder}/frames"])
            used = sum(path.stat().st_size for path in Path(folder, "frames").rglob("*")) / 1e9
            table_row(
                f"`gam_stack` for a year, {substations} substations, {used:.1f} GB with its cache", timing, "", ""
            )


if __name__ == "__main__":
    table_header("job", "quantscore", "Polars only streams the files in", "ratio")
    for one in (growth, whole, shuffled, backtest):
        if one.__name__ in (sys.argv[1:] or [one.__name__]):
            one()
