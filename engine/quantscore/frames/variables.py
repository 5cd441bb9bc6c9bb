"""The variables that rows can be sliced and filtered by, beyond a frame's own columns."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl

from quantscore.frames.columns import microseconds
from quantscore.frames.faults import EARLIEST, LATEST
from quantscore_kernels.native import Ints

HOUR = 3_600_000_000  # in microseconds
SEASONS = ("winter", "spring", "summer", "autumn")
HOUR_BANDS = ("night", "morning", "afternoon", "evening")
_LONGEST_LEAD_HOURS = (LATEST - EARLIEST).days * 24
DEFAULT_LEAD_BANDS = (24.0, 72.0, 120.0, 168.0)


@dataclass(frozen=True)
class Variable:
    """An expression over the key, and how finely rows must be parted for it to be the same throughout a part."""

    expression: pl.Expr
    hours: int = 24  # it changes only at these multiples of the local hour of the valid time
    lead_edges: tuple[float, ...] = ()  # or just above these leads, in hours
    lead_step: float = 0  # which go on in these steps
    exact: tuple[str, ...] = ()  # or whenever one of these columns does
    needs_origin: bool = False


def local(column: str, timezone: str) -> pl.Expr:
    """The clock time in a zone."""
    times = pl.col(column)
    return (times if timezone == "UTC" else times.dt.convert_time_zone(timezone)).dt.replace_time_zone(None)


def built_in(timezone: str, lead_bands: Sequence[float] | None = None) -> dict[str, Variable]:
    clock = local("valid_time", timezone)
    lead = (pl.col("valid_time") - pl.col("origin")).dt.total_microseconds() / HOUR
    edges, step = (tuple(edge for edge in lead_bands if edge), 0.0) if lead_bands else (DEFAULT_LEAD_BANDS, 48.0)
    return {
        "lead": Variable(_lead_band(lead, edges, step), lead_edges=edges, lead_step=step, needs_origin=True),
        "lead_day": Variable(
            (lead / 24).ceil().clip(1).cast(pl.Int64), lead_edges=(24.0,), lead_step=24.0, needs_origin=True
        ),
        "lead_hours": Variable(lead, exact=("origin", "valid_time"), needs_origin=True),
        "origin_year": Variable(local("origin", timezone).dt.year(), exact=("origin",), needs_origin=True),
        "year": Variable(clock.dt.year()),
        "month": Variable(clock.dt.strftime("%Y-%m")),
        "month_of_year": Variable(clock.dt.month()),
        "season": Variable(_named(clock.dt.month() % 12 // 3, SEASONS)),
        "date": Variable(clock.dt.date()),
        "weekday": Variable(clock.dt.weekday()),
        "hour_band": Variable(_named(clock.dt.hour() // 6, HOUR_BANDS), hours=6),
        "hour": Variable(clock.dt.hour(), hours=1),
    }


def _named(index: pl.Expr, names: Sequence[str]) -> pl.Expr:
    return index.replace_strict(dict(enumerate(names)), return_dtype=pl.String)


def _lead_band(lead: pl.Expr, edges: Sequence[float], step: float) -> pl.Expr:
    last = edges[-1] if edges else 0
    band = pl.lit(f"{last:g}+")
    if step:
        upper = (((lead - last) / step).ceil() * step + last).cast(pl.Int64)
        band = pl.format("{}-{}", upper - int(step), upper)
    for low, high in reversed(list(zip((0, *edges), edges, strict=False))):
        band = pl.when(lead <= high).then(pl.lit(f"{low:g}-{high:g}")).otherwise(band)
    return band


def natural_order(key: str, dtype: pl.DataType) -> pl.Expr:
    """What a slice's labels are sorted by: leads by their hours, seasons and hour bands by the calendar."""
    labels = pl.col(key)
    if dtype == pl.String and key == "lead":
        return labels.str.extract(r"^([\d.]+)").cast(pl.Float64, strict=False)
    if dtype == pl.String and key in ("season", "hour_band"):
        return labels.replace_strict({name: index % 4 for index, name in enumerate(SEASONS + HOUR_BANDS)}, default=4)
    return labels


@functools.lru_cache(maxsize=64)
def clock_edges(timezone: str, hours: int, first_year: int, last_year: int) -> Ints:
    """The instants at which the local clock enters a new stretch of so many hours."""
    span = datetime(first_year - 1, 12, 30, tzinfo=UTC), datetime(last_year + 1, 1, 3, tzinfo=UTC)
    if timezone == "UTC":
        return np.arange(int(span[0].timestamp()) * 10**6, int(span[1].timestamp()) * 10**6, hours * HOUR)
    grid = pl.datetime_range(*span, "15m", eager=True)  # every zone's offset is a multiple of this
    stretch = microseconds(grid.dt.convert_time_zone(timezone).dt.replace_time_zone(None)) // (hours * HOUR)
    return microseconds(grid)[1:][np.diff(stretch) != 0]


def lead_edges(variable: Variable) -> Ints:
    """In microseconds, the shortest lead of each band but the first."""
    edges = np.array(variable.lead_edges)
    if variable.lead_step:
        edges = np.append(edges, np.arange(edges[-1], _LONGEST_LEAD_HOURS, variable.lead_step)[1:])
    return np.round(edges * HOUR).astype(np.int64) + 1
