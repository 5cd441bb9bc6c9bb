"""Observed values over time: actuals to score against, and load to learn from."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import polars as pl

from quantscore.errors import DataError, unknown
from quantscore.frames import names
from quantscore.frames.faults import Fault, Faults, clock_change_hint, duplicate_remedy
from quantscore.frames.filters import Condition
from quantscore.frames.keys import rising
from quantscore.frames.sources import blaming
from quantscore.frames.substations import BySubstation
from quantscore.frames.tables import Table, joined, open_tables, original_columns, to_period_start
from quantscore.options import Reading

_LEAST_SHARE_READ = 0.9


def open_telemetry(
    source: Any, reading: Reading, where: str | None = None, missing: Sequence[float] = (), lazy: bool = False
) -> Table:
    """Checked readings: `valid_time`, `actual` and, if there is one, `substation`. `missing` values become null."""
    table, faults = (
        open_keyed(source, "the actuals", names.TELEMETRY, reading, ("valid_time", "actual"), where, lazy),
        Faults(),
    )
    with blaming(table.label):
        infinite = table.rows.filter(pl.col("actual").is_infinite()).collect(engine="streaming")
    faults.note("infinite_actual", table.label, infinite)
    faults.refuse()
    table = replace(table, rows=table.rows.with_columns(pl.col("actual").fill_nan(None).replace(list(missing), None)))
    return to_period_start(table) if reading.stamps == "end" else table


def open_keyed(
    source: Any,
    name: str,
    roles: names.Roles,
    reading: Reading,
    needed: tuple[str, ...],
    where: str | None = None,
    lazy: bool = False,
) -> Table:
    """A table with the `needed` columns, and one row per substation and time as far as it has these.

    It is read into memory, unless it is to stay `lazy` and can be checked a substation at a time.
    """
    table = joined(open_tables(source, name, roles, reading), reading)
    for role in needed:
        if role not in table.schema:
            raise names.missing_role(role, table.label, original_columns(table))
    key = [role for role in ("substation", "valid_time") if role in table.schema]
    with blaming(table.label):
        rows = _filtered(table, where, reading) if where else table.rows
        wanted = rows.select(*dict.fromkeys((*key, *needed))) if needed else rows
        if (
            lazy
            and table.on_disk
            and not where
            and len(key) == 2
            and _sound(BySubstation(table.label, rows.select(key)))
        ):
            return replace(table, rows=wanted)
        kept = wanted.collect()
    faults = Faults()
    if key:
        faults.note("null_key", table.label, kept.filter(pl.any_horizontal(pl.col(key).is_null())))
    if not kept.height:
        raise DataError(f'No row of {table.label} has "{where}". Check --actuals-where.')
    if not key and kept.height > 1:
        raise names.missing_role("substation", table.label, original_columns(table))
    if key and not rising(kept.select(key)) and (repeated := kept.select(key).is_duplicated()).any():
        twins = rows.collect().filter(repeated)
        remedy = duplicate_remedy(twins, key, needed, "--actuals-where")
        if "valid_time" in key and not reading.timezone and not all(table.zoned.values()):
            remedy += clock_change_hint(twins["valid_time"])
        examples = twins.select(key).unique(maintain_order=True)
        faults.add([Fault.of("duplicate_key", table.label, twins.height - examples.height, examples, remedy)])
    faults.refuse()
    return replace(table, rows=kept.lazy(), height=kept.height, on_disk=False)


def _sound(keys: BySubstation) -> bool:
    times = (own["valid_time"] for own in keys)
    return not keys.has_nameless_rows and all(own.n_unique() == len(own) and not own.null_count() for own in times)


def _filtered(table: Table, where: str, reading: Reading) -> pl.LazyFrame:
    condition, rows = Condition(where, "--actuals-where", reading.timezone or "UTC"), table.rows.collect()
    columns = {name: table.column(name) for name in condition.names}
    for name, column in columns.items():
        if column is None:
            raise unknown(f"column of {table.label} named", name, original_columns(table))
    return rows.filter(condition.holds(rows, {name: pl.col(str(column)) for name, column in columns.items()})).lazy()


def averaged(readings: pl.LazyFrame, own: timedelta, period: timedelta, anchor: Any, timezone: str) -> pl.LazyFrame:
    """Means over longer periods, one of which starts at `anchor`. A period that lacks readings has no mean."""
    time = pl.col("valid_time")
    if period % timedelta(days=1):
        start = time - pl.duration(
            microseconds=(time - anchor).dt.total_microseconds() % (period // timedelta(microseconds=1))
        )
    else:  # whole days follow the clock, so that one may last 23 or 25 hours
        clock, first = (
            moment.dt.convert_time_zone(timezone).dt.replace_time_zone(None) for moment in (time, pl.lit(anchor))
        )
        start = clock - pl.duration(
            microseconds=(clock - first).dt.total_microseconds() % (period // timedelta(microseconds=1))
        )
        start = start.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null").dt.convert_time_zone(
            "UTC"
        )
    series = ["substation"] if "substation" in readings.collect_schema() else []
    enough = pl.col("actual").count() >= _LEAST_SHARE_READ * (period / own)
    mean = pl.when(enough).then(pl.col("actual").cast(pl.Float64).mean())
    periods = readings.group_by(*series, valid_time=start).agg(actual=mean)
    return periods.drop_nulls("valid_time").sort(*series, "valid_time")
