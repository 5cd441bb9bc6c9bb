"""A weighted mean of members' quantiles, with weights chosen each month from the rows that were visible by then."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from quantscore.errors import DataError, listing
from quantscore.execution import run
from quantscore.frames.columns import microseconds, number_rows
from quantscore.frames.faults import KEY
from quantscore.frames.levels import level_name, levels_in
from quantscore.frames.visibility import Timing, as_times
from quantscore.stages.blend_weights import best_weights
from quantscore_kernels.native import Ints

# Beyond so many values the weights are chosen on an even sample, which moves the score by under 1 in 10,000.
_MOST_VALUES = 2**18
_BATCH, _LEAST_RUN = 2**15, 1000
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Blended:
    frames: dict[str, pl.DataFrame]
    weights: pl.DataFrame  # blend, substation (null where all share them), month, member, weight, rows


def aligned(members: Mapping[str, pl.DataFrame]) -> list[pl.DataFrame]:
    """The rows that all members have, in one order."""
    frames, (first, *_) = list(members.values()), members
    for name, frame in members.items():
        if levels_in(frame.columns) != levels_in(frames[0].columns) or not levels_in(frame.columns):
            held = (f"{one} has {listing(map(level_name, levels_in(members[one].columns)))}" for one in (first, name))
            raise DataError(
                f"A blend needs the same quantile levels in every member: {', but '.join(held)}. "
                f"Give all the same levels."
            )
    keys = frames[0].select(KEY)
    if all(frame.select(KEY).equals(keys) for frame in frames[1:]):
        return frames
    for index, frame in enumerate(frames):
        keys = keys.join(frame.select(KEY).with_row_index(f"row {index}"), on=KEY, maintain_order="left")
    if not keys.height:
        raise DataError(
            f"{listing(members)} have no row that all share, so they cannot be blended. "
            f"Check their substations, origins and valid times."
        )
    return [frame[keys[f"row {index}"]] for index, frame in enumerate(frames)]


def blend(
    members: Mapping[str, pl.DataFrame], subsets: Mapping[str, Sequence[str]], timing: Timing, per_substation: bool
) -> Blended:
    """One blend for each named subset of the members. Actuals and other columns are those of the first member."""
    frames = aligned(members)
    if "actual" not in frames[0]:
        raise DataError(f"{next(iter(members))} has no actuals to choose weights by. Add a column 'actual'.")
    chooser = _Chooser(frames, [[list(members).index(name) for name in subset] for subset in subsets.values()], timing)
    pool = number_rows(frames[0].select("substation"))[0] if per_substation else np.zeros(frames[0].height, np.uint32)
    groups = (
        np.split(np.argsort(pool, kind="stable"), np.cumsum(np.bincount(pool))[:-1])
        if per_substation
        else [np.arange(len(pool))]
    )
    months = np.unique(frames[0]["origin"].unique().dt.truncate("1mo").to_physical().to_numpy())
    month = np.searchsorted(months, chooser.origin, side="right") - 1
    tasks = [(rows, int(index)) for rows in groups for index in np.flatnonzero(np.bincount(month[rows]))]

    def one_month(task: tuple[Ints, int]) -> tuple[np.ndarray, int, int]:
        rows, index = task
        served = rows[month[rows] == index] if per_substation else np.flatnonzero(month == index)
        weights, count = chooser.choose(rows if per_substation else None, int(chooser.origin[served].min()))
        chooser.apply(weights, served)
        return weights, count, int(served[0])

    records = []
    for (_, index), (weights, count, row) in zip(tasks, run(one_month, tasks, "Blending"), strict=True):
        substation = frames[0]["substation"][row] if per_substation else None
        for (name, subset), own in zip(subsets.items(), weights, strict=True):
            records += [
                (name, substation, months[index], member, weight, count)
                for member, weight in zip(members, own, strict=True)
                if member in subset
            ]
    schema = {
        "blend": pl.String,
        "substation": pl.String,
        "month": pl.Int64,
        "member": pl.String,
        "weight": pl.Float64,
        "rows": pl.Int64,
    }
    table = pl.DataFrame(records, schema, orient="row")
    table = table.with_columns(month=as_times(table["month"].to_numpy()).dt.strftime("%Y-%m"))
    rest = frames[0].drop("mean", "perfect_weather", strict=False)
    if any("perfect_weather" in frame for frame in frames):
        rest = rest.with_columns(perfect_weather=True)
    return Blended(
        {
            name: rest.with_columns(map(pl.Series, chooser.names, values))
            for name, values in zip(subsets, chooser.blended, strict=True)
        },
        table,
    )


class _Chooser:
    def __init__(self, frames: Sequence[pl.DataFrame], subsets: Sequence[list[int]], timing: Timing) -> None:
        first, self.subsets, self.timing = frames[0], subsets, timing
        self.levels = np.array(levels_in(first.columns))
        self.names = list(map(level_name, self.levels))
        self.origin, self.valid, self.actual = (
            microseconds(first["origin"]),
            microseconds(first["valid_time"]),
            first["actual"].to_numpy(),
        )
        self.capacity = first["capacity"].to_numpy() if "capacity" in first else np.ones(first.height)
        self.known = np.isfinite(self.actual)
        single = all(dtype == pl.Float32 for frame in frames for dtype in frame.select(self.names).dtypes)
        self.quantiles = [frame.select(self.names) for frame in frames]
        self.blended = np.empty((len(subsets), len(self.names), first.height), np.float32 if single else np.float64)

    def _gather(self, rows: Ints | slice) -> np.ndarray:
        """Members × levels × rows."""
        return np.array([[column.to_numpy() for column in frame[rows]] for frame in self.quantiles], self.blended.dtype)

    def choose(self, among: Ints | None, origin: int) -> tuple[np.ndarray, int]:
        """Subsets × members of weights, and how many rows were visible."""
        latest = origin - self.timing.period - self.timing.delay
        rows = (
            np.flatnonzero(self.known & (self.valid <= latest))
            if among is None
            else among[self.known[among] & (self.valid[among] <= latest)]
        )
        visible, most = len(rows), max(_MOST_VALUES // len(self.levels), 2000)
        if visible > most:
            rows = rows[np.sort(np.arange(most) * _GOLDEN % 1 * visible).astype(np.int64)]
        errors = (
            ((self.actual[rows] - self._gather(rows)) / self.capacity[rows])
            .astype(np.float32)
            .reshape(len(self.quantiles), -1)
        )
        tilt, weights = (
            np.repeat(self.levels - 0.5, len(rows)).astype(np.float32),
            np.zeros((len(self.subsets), len(errors))),
        )
        for own, subset in zip(weights, self.subsets, strict=True):
            # The first subset's answer is a good start for those that drop a member from it.
            start = weights[0, subset] + 1e-9 if weights[0, subset].any() else np.ones(len(subset))
            own[subset] = (
                best_weights(errors[subset], tilt, start / start.sum())
                if visible and len(subset) > 1
                else 1 / len(subset)
            )
        return weights, visible

    def apply(self, weights: np.ndarray, rows: Ints) -> None:
        # Rows that lie together are read in place; scattered ones are gathered a batch at a time.
        breaks = np.flatnonzero(np.diff(rows) != 1) + 1
        breaks = breaks if len(breaks) * _LEAST_RUN < len(rows) else breaks[:0]
        for part in np.split(rows, np.union1d(breaks, np.arange(_BATCH, len(rows), _BATCH))):
            place = slice(part[0], part[-1] + 1) if part[-1] - part[0] + 1 == len(part) else part
            values = self._gather(place)
            mixed = np.tensordot(weights.astype(values.dtype), values, 1)
            self.blended[:, :, place] = np.sort(mixed, axis=1) if (mixed[:, 1:] < mixed[:, :-1]).any() else mixed
