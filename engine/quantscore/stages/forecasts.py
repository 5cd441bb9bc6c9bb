"""One substation's forecasts as arrays, which is how stages see a frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from quantscore.errors import DataError
from quantscore.frames.columns import microseconds
from quantscore.frames.durations import DAY, HOUR
from quantscore.frames.levels import level_name, levels_in
from quantscore.frames.visibility import Timing, local_clock
from quantscore_kernels.native import Floats, FloatTable, Ints

BANDS = 4


@dataclass(frozen=True)
class Errors:
    """Actual minus centre, in order of valid time."""

    rows: Ints
    valid: Ints
    values: Floats


@dataclass(frozen=True)
class Forecasts:
    """Rows run by origin, then valid time. A row that a stage cannot forecast yet has NaN."""

    rows: pl.DataFrame  # all but the forecast itself
    levels: tuple[float, ...]
    quantiles: FloatTable | None  # rows × levels
    mean: Floats | None
    timing: Timing
    timezone: str
    facts: tuple[tuple[str, float], ...] = ()  # what stages have to report

    @classmethod
    def of(cls, frame: pl.DataFrame, levels: Sequence[float], timing: Timing, timezone: str) -> "Forecasts":
        """`levels` are those that a frame with only a mean is to get."""
        own = levels_in(frame.columns)
        names, frame = list(map(level_name, own)), frame.sort("origin", "valid_time")
        quantiles = frame.select(names).to_numpy(order="c").astype(np.float64) if own else None
        mean = frame["mean"].to_numpy().astype(np.float64) if "mean" in frame else None
        return cls(frame.drop(*names, "mean", strict=False), tuple(own or levels), quantiles, mean, timing, timezone)

    def frame(self) -> pl.DataFrame:
        """The rows that have a forecast."""
        values = (
            {} if self.quantiles is None else dict(zip(map(level_name, self.levels), self.quantiles.T, strict=True))
        )
        values |= {} if self.mean is None else {"mean": self.mean}
        key = ["substation", "origin", "valid_time"]
        frame = self.rows.select(key).hstack(pl.DataFrame(values)).hstack(self.rows.drop(key))
        return frame.filter(np.isfinite(self.mean if self.quantiles is None else self.quantiles.sum(axis=1)))  # type: ignore[arg-type]

    @cached_property
    def origin(self) -> Ints:
        return microseconds(self.rows["origin"])

    @cached_property
    def valid(self) -> Ints:
        return microseconds(self.rows["valid_time"])

    @cached_property
    def lead_hours(self) -> Floats:
        return (self.valid - self.origin) / HOUR

    @cached_property
    def clock(self) -> Ints:
        return local_clock(self.valid, self.timezone)

    @cached_property
    def band(self) -> Ints:
        return self.clock % DAY // (DAY // BANDS)

    @cached_property
    def actual(self) -> Floats:
        return self.column("actual", "learning from errors")

    @cached_property
    def origins(self) -> tuple[Ints, Ints]:
        """The distinct origins, and each row's place among them."""
        turns = np.diff(self.origin, prepend=self.origin[0] - 1) != 0
        return self.origin[turns], np.cumsum(turns) - 1

    @cached_property
    def centre(self) -> Floats:
        """The median, or the mean before there are quantiles."""
        if self.quantiles is None:
            assert self.mean is not None
            return self.mean
        place = float(np.interp(0.5, self.levels, range(len(self.levels))))
        return (1 - place % 1) * self.quantiles[:, int(place)] + place % 1 * self.quantiles[:, int(np.ceil(place))]

    @cached_property
    def errors(self) -> Errors:
        """Of every row that has one."""
        known = np.flatnonzero(np.isfinite(self.actual - self.centre))
        rows = known[np.argsort(self.valid[known], kind="stable")]
        return Errors(rows, self.valid[rows], self.actual[rows] - self.centre[rows])

    @cached_property
    def latest_errors(self) -> Errors:
        """One per valid time: that of the shortest lead."""
        errors = self.errors
        last = np.diff(errors.valid, append=np.iinfo(np.int64).max) != 0
        return Errors(errors.rows[last], errors.valid[last], errors.values[last])

    def column(self, name: str, purpose: str) -> Floats:
        if name not in self.rows:
            raise DataError(
                f"The forecasts have no column '{name}', which {purpose} needs. Add it, or give weather that has it."
            )
        return self.rows[name].cast(pl.Float64).to_numpy()

    def updates(self, every: int | None) -> Iterator[tuple[int, slice]]:
        """The first origin in each stretch of that length, or else each month, and the stretch's rows."""
        origins = self.origins[0]
        stretch = origins // every if every else origins.view("M8[us]").astype("M8[M]").astype(np.int64)
        starts = np.searchsorted(self.origin, origins[np.diff(stretch, prepend=-(2**62)) != 0])
        for start, end in zip(starts, [*starts[1:], len(self.origin)], strict=True):
            yield int(self.origin[start]), slice(start, end)

    def recent(self, errors: Errors, origin: int, window: int) -> slice:
        """The errors that an origin can see, as far back as the window."""
        return slice(np.searchsorted(errors.valid, origin - window), self.timing.visible(errors.valid, origin))

    def shifted(self, amounts: Floats) -> "Forecasts":
        quantiles = None if self.quantiles is None else self.quantiles + amounts[:, None]
        return replace(self, quantiles=quantiles, mean=None if self.mean is None else self.mean + amounts)

    @property
    def offsets(self) -> FloatTable:
        """Each quantile's distance from the median."""
        assert self.quantiles is not None
        return self.quantiles - self.centre[:, None]

    def with_offsets(self, offsets: FloatTable) -> "Forecasts":
        return replace(self, quantiles=np.sort(self.centre[:, None] + offsets, axis=1))

    def reporting(self, **facts: float) -> "Forecasts":
        return replace(self, facts=(*self.facts, *facts.items()))
