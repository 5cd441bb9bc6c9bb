"""Everything that a call reads, opened and fitted together: frames, actuals, capacities, conditions and events."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import polars as pl

from quantscore.errors import DataError, UsageError, listing, unknown
from quantscore.execution import run
from quantscore.frames import names
from quantscore.frames.batches import Findings, Piece, Preparation, cut, stream
from quantscore.frames.clocks import period_of, span_text
from quantscore.frames.faults import KEY
from quantscore.frames.filters import Condition
from quantscore.frames.forecasts import Frame, open_frames
from quantscore.frames.levels import level_name
from quantscore.frames.lookups import Lookup
from quantscore.frames.side_tables import as_number, open_conditions, open_events, per_substation
from quantscore.frames.sources import FILE, blaming
from quantscore.frames.tables import Table, original_columns, require_one_clock
from quantscore.frames.telemetry import averaged, open_telemetry
from quantscore.frames.variables import Variable, built_in
from quantscore.options import Reading, Selection

_CLASSES = re.compile(r"(.+):(\d+\.?\d*(?:e[+-]\d+)?)")
_SAMPLE_ROWS = 50_000


@dataclass(frozen=True)
class Inputs:
    frames: Sequence[Frame]
    preparation: Preparation
    variables: Mapping[str, Variable]
    tables: Sequence[Table]  # all that were read, frames included
    actuals: Table | None
    reading: Reading
    conditions: Sequence[Lookup] = ()

    @property
    def levels(self) -> tuple[float, ...]:
        return self.frames[0].levels

    @property
    def timezone(self) -> str:
        return self.reading.timezone or "UTC"

    def lacking(self, column: str) -> list[Frame]:
        """The frames whose batches will not have this column."""
        joined_on = any(column in lookup.values for lookup in self.preparation.lookups)
        return [] if joined_on else [frame for frame in self.frames if column not in frame.table.schema]

    def with_lookup(self, lookup: Lookup) -> "Inputs":
        columns = tuple(name for name in self.preparation.columns if name not in lookup.values)
        preparation = replace(self.preparation, lookups=(*self.preparation.lookups, lookup), columns=columns)
        return replace(self, preparation=preparation)

    def period(self, whole: bool = False) -> timedelta | None:
        """The forecasts' period, from their first rows unless `whole`."""
        table = self.frames[0].table
        with blaming(table.label):
            return period_of(table.rows if whole else table.rows.head(_SAMPLE_ROWS))


def open_inputs(
    sources: Iterable[Any],
    reading: Reading,
    selection: Selection,
    keys: Sequence[str] = (),
    lead_bands: Sequence[float] | None = None,
) -> Inputs:
    """`keys` names the variables that will be asked for beside those of --where."""
    timezone = reading.timezone or "UTC"
    where = Condition(selection.where, "--where", timezone) if selection.where else None
    asked = list(dict.fromkeys([*keys, *(where.names if where else [])]))
    frames = open_frames(sources, reading, [*asked, *(key.rpartition(":")[0] for key in asked)])
    has_origin = all("origin" in frame.table.schema for frame in frames)
    preparation = Preparation(
        levels=tuple(map(level_name, frames[0].levels)),
        key=tuple(name for name in KEY if has_origin or name != "origin"),
        columns=("actual", "capacity"),
        sort_quantiles=selection.sort_quantiles,
    )
    inputs = Inputs(frames, preparation, {}, [frame.original for frame in frames], None, reading)
    if selection.actuals is not None:
        inputs = _with_actuals(inputs, selection)
    timed = list(inputs.tables)
    conditions, event_tables = [], []
    events: list[Lookup] = []
    for given in selection.condition_tables:
        lookup, table = open_conditions(given, reading)
        conditions.append(lookup)
        event_tables.append(table)
    if selection.exclude is not None:
        events, tables = open_events(selection.exclude, reading)
        event_tables += tables
    # A date in a table of conditions or events is a day of the calendar in use, so it needs no zone.
    require_one_clock([*timed, *(table for table in event_tables if not table.dated)], reading.timezone)
    inputs = with_variables(replace(inputs, tables=[*timed, *event_tables], conditions=conditions), asked, lead_bands)
    variables = {name: inputs.variables[name].expression for name in (where.names if where else [])}
    preparation = replace(inputs.preparation, events=tuple(events), where=where, where_variables=variables)
    inputs = replace(inputs, preparation=preparation)
    return inputs if selection.capacity is None else _with_capacity(inputs, selection.capacity)


def require_columns_found(tables: Sequence[Table], reading: Reading) -> None:
    """A --column that no file has is a mistake, even where the role found another column."""
    used = {names.squeeze(column) for table in tables for column in table.mapping.values()}
    for role, name in names.chosen_columns(reading):
        if names.squeeze(name) not in used and not (role == "members" and any(table.members for table in tables)):
            known = dict.fromkeys(column for table in tables for column in original_columns(table))
            raise unknown(f"column that can be {role} named", name, known)


def _with_actuals(inputs: Inputs, selection: Selection) -> Inputs:
    reading = replace(inputs.reading, stamps=selection.actuals_stamps or inputs.reading.stamps)
    table = open_telemetry(selection.actuals, reading, selection.actuals_where)
    require_one_clock([*inputs.tables, table], reading.timezone)
    rows = table.rows
    unnamed = [one for one in (*inputs.tables, table) if "substation" not in one.mapping]
    if unnamed and ((len(unnamed) == 1 and unnamed[0] is table) or len(unnamed) >= len(inputs.frames)):
        named = [one.rows.select("substation") for one in (*inputs.tables, table) if "substation" in one.mapping]
        if named and pl.concat(named).select(pl.col("substation").n_unique()).collect().item() > 1:
            raise names.missing_role("substation", unnamed[0].label, original_columns(unnamed[0]))
        rows = rows.drop("substation", strict=False)
    own = period_of(rows.head(_SAMPLE_ROWS)) if selection.finer_actuals != "exact" else None
    if own and inputs.period() != own:
        own, period = period_of(rows), inputs.period(whole=True)
        if own and period and own < period:
            if not selection.finer_actuals:
                raise DataError(
                    f"{table.label} has a reading every {span_text(own)}, but the forecasts come every "
                    f"{span_text(period)}. Give --finer-actuals mean to average the readings over each period, or "
                    "--finer-actuals exact to use the reading at each valid time."
                )
            anchor = inputs.frames[0].table.rows.select(pl.col("valid_time").min()).collect().item()
            rows = averaged(rows, own, period, anchor, inputs.timezone)
        elif own and period and own > period and not own % period:
            raise DataError(
                f"{table.label} has a reading every {span_text(own)}, but the forecasts come every "
                f"{span_text(period)}. Give actuals of the forecasts' period, or --finer-actuals exact to score "
                "only the valid times that have a reading."
            )
    table = replace(table, rows=rows)
    return replace(inputs, actuals=table, tables=[*inputs.tables, table]).with_lookup(Lookup.of(rows.collect()))


def with_variables(inputs: Inputs, asked: Sequence[str], lead_bands: Sequence[float] | None = None) -> Inputs:
    """Make these names available. NAME:WIDTH stands for a number in classes of that width, by their lower edges."""
    known = built_in(inputs.timezone, lead_bands)
    for key in asked:
        binned = _CLASSES.fullmatch(key) if not inputs.frames[0].table.column(key) else None
        if binned and not float(binned[2]):
            raise UsageError(f"The classes of '{key}' have no width. Give one above zero.")
        name, width = (binned[1], float(binned[2])) if binned else (key, 0.0)
        inputs, variable = _with_variable(inputs, key, name, width, known)
        inputs = replace(inputs, variables={**inputs.variables, key: variable})
    return inputs


def _with_variable(
    inputs: Inputs, key: str, name: str, width: float, known: Mapping[str, Variable]
) -> tuple[Inputs, Variable]:
    """A name means a column of the conditions, else one of the frames, else a variable of the calendar or lead."""
    frames, alias = inputs.frames, f"variable {key}"
    found = [frame.table.column(name) for frame in frames]
    holders = {column: lookup for lookup in inputs.conditions for column in lookup.values.columns}

    def classed(values: pl.Expr, rows: pl.LazyFrame | None = None) -> pl.Expr:
        if width and rows is not None and not rows.select(values).collect_schema().dtypes()[0].is_numeric():
            raise UsageError(f"'{name}' is not a number, so it has no classes. Slice by '{name}' itself.")
        return ((values.cast(pl.Float64) / width).round(9).floor() * width).round(9) + 0.0 if width else values

    if column := names.find_column(name, holders):
        conditions = holders[column]
        values = conditions.values.select(classed(pl.col(column), conditions.values.lazy()).alias(alias))
        return inputs.with_lookup(replace(conditions, values=values)), Variable(pl.col(alias), exact=(alias,))
    if (role := found[0] if len(set(found)) == 1 and found[0] else name.lower()) in (*KEY, "actual", "capacity"):
        if role not in (*inputs.preparation.key, "actual", "capacity"):
            raise _no_origin(inputs, name)
        values_in = frames[0].table.rows if role in KEY else None
        return inputs, Variable(classed(pl.col(role), values_in), exact=() if role == "substation" else (role,))
    if all(found):
        aliased = []
        for frame, own in zip(frames, map(str, found), strict=True):
            if frame.table.schema[own].is_nested():
                raise UsageError(f"'{own}' in {frame.table.label} is {frame.table.schema[own]}. Choose a plain column.")
            rows = frame.table.rows.with_columns(
                classed(pl.selectors.by_name(own).as_expr(), frame.table.rows).alias(alias)
            )
            aliased.append(replace(frame, table=replace(frame.table, rows=rows)))
        preparation = replace(inputs.preparation, columns=(*inputs.preparation.columns, alias))
        return replace(inputs, frames=aliased, preparation=preparation), Variable(pl.col(alias), exact=(alias,))
    if column := names.find_column(name, known):
        if known[column].needs_origin and "origin" not in inputs.preparation.key:
            raise _no_origin(inputs, name)
        return inputs, replace(known[column], expression=classed(known[column].expression, frames[0].table.rows))
    if any(found):
        raise DataError(
            f"{frames[found.index(None)].table.label} has no column '{name}', though other frames do. "
            "Add it, or give it to all with --conditions."
        )
    own_columns = [column for column in frames[0].original.schema if column != FILE]
    raise unknown("variable", name, dict.fromkeys([*own_columns, *holders, *known]))


def _no_origin(inputs: Inputs, name: str) -> DataError:
    table = inputs.lacking("origin")[0].original
    return names.missing_role("origin", table.label, original_columns(table), f", since '{name}' needs it")


def _with_capacity(inputs: Inputs, given: Any) -> Inputs:
    if isinstance(given, str) and given.lower() == "p99":
        return inputs.with_lookup(Lookup.of(_p99_capacities(inputs)))
    if (number := as_number(given)) is not None and number <= 0:
        raise UsageError(f"--capacity is {given}. Give a number above zero, a file, or p99.")
    lookup, table = per_substation(given, "capacity", inputs.reading)
    if table:
        preparation = replace(inputs.preparation, capacity_file=table.label)
        inputs = replace(inputs, tables=[*inputs.tables, table], preparation=preparation)
    return inputs.with_lookup(lookup)


def _p99_capacities(inputs: Inputs) -> pl.DataFrame:
    """From all the frames' valid times, so that a filter does not change the unit; unless it picks the series."""
    require_actuals(inputs)
    time = ["substation", "valid_time"]

    def observed(preparation: Preparation) -> pl.DataFrame:
        def of_piece(piece: Piece) -> list[pl.DataFrame]:
            rows = (
                batch.select(*time, pl.col("actual").cast(pl.Float64))
                for _, batch in stream(piece, preparation, Findings(), False)
            )
            return [batch.filter(pl.col("actual").is_finite()).unique() for batch in rows]

        parts = [part for parts in run(of_piece, cut(inputs.frames), "Finding capacities") for part in parts]
        if not parts:
            raise DataError("No rows are left to take a capacity from. Check --where and --exclude.")
        return pl.concat(parts).group_by(time).agg(low=pl.col("actual").min(), high=pl.col("actual").max())

    readings = observed(replace(inputs.preparation, where=None, events=()))
    if inputs.preparation.where and not readings["low"].is_close(readings["high"], rel_tol=1e-6).all():
        readings = observed(inputs.preparation)
    return readings.group_by("substation").agg(capacity=pl.col("high").abs().quantile(0.99, "linear"))


def require_actuals(inputs: Inputs) -> None:
    for frame in inputs.lacking("actual"):
        table = frame.original
        raise names.missing_role("actual", table.label, original_columns(table), ", or give --actuals FILE")


def has_capacity(inputs: Inputs) -> bool:
    lacking = inputs.lacking("capacity")
    if 0 < len(lacking) < len(inputs.frames):
        raise DataError(
            f"The forecasts disagree on capacity: {listing((frame.table.label for frame in lacking), 3)} has none, "
            "while others do. Give all the same with --capacity."
        )
    return not lacking
