"""The small tables that go with forecasts: numbers per substation, conditions and events."""

import math
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from quantscore.errors import DataError, UsageError
from quantscore.frames import names
from quantscore.frames.clocks import period_of
from quantscore.frames.faults import describe_row
from quantscore.frames.lookups import Lookup
from quantscore.frames.sources import FILE, blaming
from quantscore.frames.tables import Table, joined, open_tables, original_columns
from quantscore.frames.telemetry import open_keyed
from quantscore.options import Reading

_NO_END = datetime(9999, 1, 1, tzinfo=UTC)


def as_number(given: Any) -> float | None:
    if isinstance(given, str) and Path(given).exists():
        return None
    try:
        number = float(given) if isinstance(given, str) or getattr(given, "ndim", 0) == 0 else None
    except (TypeError, ValueError):
        return None
    if number is not None and not math.isfinite(number):
        raise UsageError(f"'{given}' is not a finite number. Give one, or a file.")
    return number


def per_substation(given: Any, role: str, reading: Reading) -> tuple[Lookup, Table | None]:
    """One number for all, a dict, or a table with a `role` column."""
    if (number := as_number(given)) is not None:
        return Lookup.of(pl.DataFrame({role: [number]})), None
    if isinstance(given, dict):
        given = pl.DataFrame({"substation": list(map(str, given)), role: list(map(float, given.values()))})
    table = open_keyed(given, f"the {role} table", {**names.SUBSTATION, role: names.SITES[role]}, reading, (role,))
    return Lookup.of(table.rows.collect()), table


def open_conditions(source: Any, reading: Reading) -> tuple[Lookup, Table]:
    """A row with a date holds for that day; one with a time holds for the table's period."""
    table = open_keyed(source, "the conditions", names.CONDITIONS, reading, ())
    rows, time = table.rows.drop(FILE, strict=False), pl.col("valid_time")
    if "valid_time" in table.dated:
        rows = rows.with_columns(until=_a_day_later(time, reading))
    elif "valid_time" in table.schema and (period := period_of(rows)):
        rows = rows.with_columns(
            until=_a_day_later(time, reading) if period.total_seconds() == 86_400 else time + period
        )
    return Lookup.of(rows.collect()), table


def _a_day_later(time: pl.Expr, reading: Reading) -> pl.Expr:
    clock = time.dt.convert_time_zone(reading.timezone or "UTC").dt.replace_time_zone(None).dt.offset_by("1d")
    later = clock.dt.replace_time_zone(reading.timezone or "UTC", ambiguous="earliest", non_existent="null")
    return later.dt.convert_time_zone("UTC").fill_null(time.dt.offset_by("24h"))


def open_events(source: Any, reading: Reading) -> tuple[list[Lookup], list[Table]]:
    """From `start` up to `end`; a date as end includes that day. No end is open, and no substation means all."""
    tables = open_tables(source, "the events", names.EVENTS, reading)
    if not tables:
        return [], []
    table = joined(tables, reading)
    for role in ("start", "end"):
        if role not in table.mapping:
            raise names.missing_role(role, table.label, original_columns(table))
    end = _a_day_later(pl.col("end"), reading) if "end" in table.dated else pl.col("end")
    substation = pl.col("substation").cast(pl.String) if "substation" in table.mapping else pl.lit(None, pl.String)
    with blaming(table.label):
        events = table.rows.select(substation=substation, start="start", end=end.fill_null(_NO_END)).collect()
    if len(wrong := events.filter(pl.col("start").is_null() | (pl.col("end") < pl.col("start")))):
        raise DataError(
            f"{table.label}: an event has no start, or ends before it: {describe_row(wrong.row(0, named=True))}. "
            f"Mend it."
        )
    # With the running latest end, the last event to start before a time tells whether any still lasts.
    spans = events.sort("start").select(
        "substation", valid_time="start", until=pl.col("end").cum_max().over("substation"), excluded=True
    )
    spans = spans.group_by("substation", "valid_time").max()
    parts = spans.drop_nulls("substation"), spans.filter(pl.col("substation").is_null()).drop("substation")
    return [Lookup.of(part) for part in parts if part.height], [table]
