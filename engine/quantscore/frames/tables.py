"""The one reader: any table that users have, to our column names and types."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from quantscore.errors import DataError
from quantscore.frames import names
from quantscore.frames.clocks import period_of
from quantscore.frames.levels import parse_level
from quantscore.frames.names import Roles
from quantscore.frames.numbers import decimal_mark, parse_numbers
from quantscore.frames.sources import FILE, Source, blaming, open_source
from quantscore.frames.text import read_text
from quantscore.frames.times import TEXT_TYPES, parse_time_columns, to_instants
from quantscore.options import Reading

# Categories of their own keep the codes small, and Polars decodes Parquet dictionaries straight into them.
NAME_TYPES = {role: pl.Categorical(pl.Categories(role, "quantscore")) for role in ("substation", "arm")}
LIKE_A_NUMBER = r"^\s*[-−+]?[\d., ]+$"
_TEXT_ROLES = (*NAME_TYPES, "type", "timezone", "holidays")
_TIME_ROLES = ("origin", "valid_time", "settlement_date", "start", "end")
_UNTYPED_ROLES = ("level", "member")


@dataclass(frozen=True)
class Table:
    label: str
    rows: pl.LazyFrame
    height: int | None
    mapping: dict[str, str]  # role to the column that plays it
    zoned: dict[str, bool]  # for each time column, whether it stated its zone
    dated: frozenset[str]  # the time columns that hold whole days
    members: tuple[str, ...] = ()
    on_disk: bool = False

    @cached_property
    def schema(self) -> pl.Schema:
        return self.rows.collect_schema()

    def column(self, name: str) -> str | None:
        """The column that a user means, by our name for it or by the file's."""
        roles = {column: role for role, column in self.mapping.items() if role in self.schema}
        return names.find_column(name, self.schema) or roles.get(names.find_column(name, roles) or "")


def original_columns(table: Table) -> list[str]:
    return [table.mapping.get(name, name) for name in table.schema if name != FILE]


def open_tables(source: Any, name: str, roles: Roles, reading: Reading) -> list[Table]:
    """The tables of a path, folder, glob or in-memory frame. Files without rows are passed over, unless all are."""

    def text_columns(columns: Sequence[str]) -> set[str]:
        known = {role: roles[role] for role in (*_TEXT_ROLES, *_TIME_ROLES) if role in roles}
        chosen = [column for role, column in names.chosen_columns(reading) if role in known]
        spellings = {names.squeeze(text) for role, aliases in known.items() for text in (role, *aliases, *chosen)}
        return {column for column in columns if names.squeeze(column) in spellings}

    def read(path: str) -> tuple[pl.DataFrame, str]:
        return read_text(path, reading, lambda cells: names.recognised(cells, roles, reading), text_columns)

    sources = open_source(source, name, read)
    filled = [source for source in sources if source.height != 0]
    if not filled and roles is not names.EVENTS:
        raise DataError(f"{sources[0].label} has no rows. Check the step that wrote it.")
    tables = []
    for one in filled:
        with blaming(one.label):
            tables.append(_standardise(one, roles, reading))
    return tables


def joined(tables: Sequence[Table], reading: Reading) -> Table:
    """Several files as one table."""
    if len(tables) == 1:
        return tables[0]
    require_one_clock(tables, reading.timezone)
    heights = [table.height for table in tables]
    rows = pl.concat([table.rows for table in tables], how="diagonal_relaxed")
    label = f"{tables[0].label} and the files with it"
    return replace(tables[0], label=label, rows=rows, height=None if None in heights else sum(filter(None, heights)))


def require_one_clock(tables: Sequence[Table], timezone: str | None) -> None:
    """Times without a zone can meet times with one only if the user says which zone is meant."""
    found = {
        zoned: f"{table.mapping[role]} in {table.label}" for table in tables for role, zoned in table.zoned.items()
    }
    if len(found) == 2 and not timezone:
        raise DataError(
            f"{found[False]} has no time zone, but {found[True]} has one. "
            "Say which zone is meant with --timezone, such as --timezone UTC."
        )


def to_period_start(table: Table) -> Table:
    """Move stamps that mark the end of their period to its start."""
    if "settlement_period" in table.mapping:
        return table
    with blaming(table.label):
        period = period_of(table.rows)
    if period is None:
        raise DataError(f"{table.label} has no regular period to take from its stamps. Give it stamps at the start.")
    return replace(table, rows=table.rows.with_columns(pl.col("valid_time") - period))


def _standardise(source: Source, roles: Roles, reading: Reading) -> Table:
    rows = _join_date_and_clock(source.rows) if "valid_time" in roles else source.rows
    columns = [column for column in rows.collect_schema() if column != FILE]
    mapping = names.match_roles(columns, roles, reading, source.label)
    if "settlement_period" in mapping and names.squeeze(mapping.get("valid_time", "")) == "date":
        mapping.setdefault("settlement_date", mapping.pop("valid_time"))
    if "valid_time" in mapping or not {"settlement_date", "settlement_period"} <= mapping.keys():
        mapping = {role: column for role, column in mapping.items() if not role.startswith("settlement")}
    others = [column for column in columns if column not in mapping.values() and column not in mapping]
    wide_ensemble = roles is names.FORECAST and not any(map(parse_level, mapping))
    members = names.member_columns(others, reading) if wide_ensemble else []
    carried = [*others, *([FILE] if FILE in rows.collect_schema() else [])]
    if mapping != {column: column for column in columns if column not in others}:
        rows = rows.select(
            *(pl.col(column).alias(role) for role, column in mapping.items()), pl.selectors.by_name(carried)
        )

    numeric = [role for role in mapping if role not in (*_TEXT_ROLES, *_TIME_ROLES, *_UNTYPED_ROLES)] + members
    optional = [column for column in (*others, *_UNTYPED_ROLES) if column not in members]
    rows = _with_numbers(rows, numeric, optional, mapping, source, reading)
    schema = rows.collect_schema()
    rows = rows.with_columns(_as_name(role, schema[role], source) for role in _TEXT_ROLES if role in mapping)
    times = [role for role in _TIME_ROLES if role in mapping]
    rows = parse_time_columns(rows, times, mapping, source.label, reading)
    dated = frozenset(role for role in times if rows.collect_schema()[role] == pl.Date)
    rows, zoned = to_instants(rows, times, mapping, source.label, reading)
    if reading.repeated_hour == "drop" or (source.in_memory and source.separator):
        # Parsed text is kept, and dropped rows change the height.
        rows = rows.collect().lazy()
        source = replace(source, on_disk=False, height=rows.select(pl.len()).collect().item())
    return Table(source.label, rows, source.height, mapping, zoned, dated, tuple(members), source.on_disk)


def _join_date_and_clock(rows: pl.LazyFrame) -> pl.LazyFrame:
    """A column of dates beside a column of clock times is one time."""
    schema = rows.collect_schema()
    date, clock = (names.find_column(name, schema) for name in ("date", "time"))
    if not date or not clock or schema[clock] not in (pl.String, pl.Time):
        return rows
    text = pl.col(clock).cast(pl.String)
    if not rows.head(100).select(text.str.contains(r"^\s*\d{1,2}:\d\d").all()).collect().item():
        return rows
    return rows.with_columns(pl.concat_str(pl.col(date).cast(pl.String), text, separator=" ").alias(clock)).drop(date)


def _with_numbers(
    rows: pl.LazyFrame,
    required: Sequence[str],
    optional: Sequence[str],
    mapping: dict[str, str],
    source: Source,
    reading: Reading,
) -> pl.LazyFrame:
    """Floats for the `required` columns; and, in a text file, for the `optional` ones that hold only numbers."""
    schema = rows.collect_schema()
    texts = [name for name in required if schema[name] in TEXT_TYPES]
    for name in set(required) - set(texts):
        if not (schema[name].is_numeric() or schema[name] == pl.Null):
            raise DataError(f"{source.label}: {mapping.get(name, name)} is {schema[name]}. It must hold numbers.")
    casts = [name for name in required if name not in texts and schema[name] not in (pl.Float32, pl.Float64)]
    rows = rows.with_columns(pl.selectors.by_name(casts).cast(pl.Float64)) if casts else rows
    maybe = [name for name in optional if source.separator and schema.get(name) in (pl.String, pl.Float64)]
    if not texts and not maybe:
        return rows
    table = rows.collect().with_columns(pl.selectors.by_name(texts).cast(pl.String))
    likely = [name for name in maybe if schema[name] == pl.String and _looks_numeric(table[name])]
    mark = decimal_mark([table[name] for name in texts or likely], source.separator, reading, source.label)
    for name in (*texts, *likely):
        numbers, unread = parse_numbers(table[name], mark)
        if unread is not None and name in texts:
            raise DataError(
                f"{source.label}: '{unread}' in {mapping.get(name, name)} is not a number with a decimal {mark}. "
                "Correct it, or leave the cell empty if there is no value."
            )
        table = table if unread is not None else table.with_columns(numbers)
    whole = [name for name in maybe if table[name].dtype == pl.Float64 and _all_whole(table[name])]
    return table.with_columns(pl.selectors.by_name(whole).cast(pl.Int64)).lazy()


def _looks_numeric(texts: pl.Series) -> bool:
    """Codes with leading zeros, such as 007, are names."""
    start = texts.head(1000)
    return bool(start.str.contains(LIKE_A_NUMBER).any()) and not texts.str.contains(r"^\s*0\d").any()


def _all_whole(numbers: pl.Series) -> bool:
    return bool(((numbers % 1 == 0) & (numbers.abs() < 2**53)).all())


def _as_name(role: str, dtype: pl.DataType, source: Source) -> pl.Expr:
    name = pl.col(role)
    if dtype.is_float():
        # pandas turns whole-number ids into floats when one is missing.
        name = name.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    elif source.separator:
        name = name.cast(pl.String).str.replace_all("\u00a0", " ", literal=True).str.strip_chars().replace("", None)
    elif dtype != pl.String:
        name = name.cast(pl.String)
    return name.cast(NAME_TYPES.get(role, pl.String))
