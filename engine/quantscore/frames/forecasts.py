"""Whatever was given as forecasts, to forecast frames that agree on their levels and keys."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from quantscore.errors import DataError, UsageError, listing
from quantscore.frames import names
from quantscore.frames.layouts import from_long, from_members
from quantscore.frames.levels import level_name, levels_in, tidy_level
from quantscore.frames.sources import FILE, blaming, expand, is_path, stem
from quantscore.frames.tables import (
    NAME_TYPES,
    Table,
    joined,
    open_tables,
    original_columns,
    to_period_start,
)
from quantscore.options import DEFAULT_LEVELS, MAX_LEVELS, Reading

LONE_SUBSTATION = "series"


@dataclass(frozen=True)
class Frame:
    """Rows with a key and a column per level. `arm` is None where the rows name their own."""

    arm: str | None
    table: Table
    original: Table  # before reshaping: explains a duplicate key with columns that reshaping drops
    levels: tuple[float, ...]


def name_sources(sources: Iterable[Any]) -> list[tuple[str, Any, bool]]:
    """Each source with the arm's name that it would give, and whether the user chose that name."""
    found: list[tuple[str | None, Any]] = []
    for source in sources:
        if isinstance(source, Mapping):
            found += [(str(name), item) for name, item in source.items()]
        elif isinstance(source, list | tuple) or (hasattr(source, "__next__") and not hasattr(source, "schema")):
            found += [(name if chosen else None, item) for name, item, chosen in name_sources(source)]
        else:
            found += [(None, path) for path in expand(source)] if is_path(source) else [(None, source)]
    if not found:
        raise UsageError("No forecasts were given. Name at least one file, folder or table.")
    paths = [str(source) for name, source in found if name is None and is_path(source)]
    for path, count in Counter(Path(path).resolve() for path in paths).items():
        if count > 1:
            raise UsageError(f"{path} is given {count} times. Give each forecast once.")
    short = _shortest_names(paths)
    named = [
        (name or (short[str(source)] if is_path(source) else f"arm_{index + 1}"), source, name is not None)
        for index, (name, source) in enumerate(found)
    ]
    for name, count in Counter(name for name, _, _ in named).items():
        if count > 1:
            raise UsageError(f"{count} forecasts are named '{name}'. Give each a name of its own.")
    return named


def as_given(named: Sequence[tuple[str, Any, bool]]) -> list[Any]:
    """Named sources, as sources again. What was given may have been an iterator, which cannot be gone through twice."""
    return [{name: source} if chosen else source for name, source, chosen in named]


def _shortest_names(paths: Sequence[str]) -> dict[str, str]:
    """Stems, with as many parent folders (or at last the ending) as it takes to tell them apart."""
    chosen = {path: stem(path) for path in paths}
    for depth in range(1, max((len(Path(path).absolute().parts) for path in paths), default=0)):
        counts = Counter(chosen.values())
        for path in (path for path in paths if counts[chosen[path]] > 1):
            chosen[path] = "/".join([*Path(path).absolute().parent.parts[-depth:], stem(path)])
    counts = Counter(chosen.values())
    return {path: Path(path).name if counts[name] > 1 else name for path, name in chosen.items()}


def open_frames(
    sources: Iterable[Any], reading: Reading, wanted: Collection[str] | None, mean_suffices: bool = False
) -> list[Frame]:
    """`wanted` names the variables that a long table must keep; None keeps all."""
    frames = []
    for name, source, chosen in name_sources(sources):
        tables = [with_times(table, reading) for table in open_tables(source, name, names.FORECAST, reading)]
        if "value" in tables[0].mapping:
            tables = [joined(tables, reading)]
        for table in tables:
            wide = _widen(table, reading, wanted)
            own_names = "arm" in table.mapping and not (chosen and _distinct(wide, "arm", 2).len() < 2)
            frames.append(Frame(None if own_names else name, wide, table, _levels_of(wide, table, mean_suffices)))
    for frame in frames:
        if frame.levels != frames[0].levels:
            raise DataError(
                f"The forecasts disagree on their levels: {_describe(frames[0])}, but {_describe(frame)}. "
                "Scores over different levels are not comparable; keep the levels that all have."
            )
    return _with_substations(frames)


def _describe(frame: Frame) -> str:
    return f"{frame.table.label} has {listing(map(level_name, frame.levels))}"


def _distinct(table: Table, column: str, most: int) -> pl.Series:
    with blaming(table.label):
        return table.rows.select(pl.col(column).unique().cast(pl.String).drop_nulls().head(most)).collect().to_series()


def with_times(table: Table, reading: Reading) -> Table:
    schema = table.schema
    lead = pl.duration(
        microseconds=(pl.col("lead_hours").cast(pl.Float64).fill_nan(None) * 3600).round().cast(pl.Int64, strict=False)
        * 10**6
    )
    if "valid_time" not in schema and "origin" in schema and (column := names.find_column("lead_hours", schema)):
        table = replace(
            table, rows=table.rows.rename({column: "lead_hours"}).with_columns(valid_time=pl.col("origin") + lead)
        )
    elif "valid_time" not in schema:
        raise names.missing_role("valid_time", table.label, original_columns(table))
    elif "lead_hours" in table.mapping:
        table = replace(table, rows=table.rows.with_columns(origin=pl.col("valid_time") - lead))
    return to_period_start(table) if reading.stamps == "end" else table


def _widen(table: Table, reading: Reading, wanted: Collection[str] | None) -> Table:
    if "value" in table.mapping and {"level", "member"} & table.mapping.keys():
        columns = [name for name in table.schema if name not in (*names.LONG_ROLES, FILE)]
        asked = {table.column(name) for name in wanted or ()}
        fixed = ("arm", "substation", "origin", "valid_time", "actual", "capacity", "mean")
        table = from_long(table, [name for name in columns if wanted is None or name in asked or name in fixed])
    if table.members:
        levels = DEFAULT_LEVELS if reading.levels is None else reading.numbers("levels")
        if not all(0 < level < 1 for level in levels):
            raise UsageError(f"--levels is '{reading.levels}'. Give levels between 0 and 1, such as 0.1,0.5,0.9.")
        return from_members(table, [tidy_level(level) for level in levels])
    return table


def _levels_of(table: Table, original: Table, mean_suffices: bool) -> tuple[float, ...]:
    levels = levels_in(table.schema)
    if not levels and not (mean_suffices and "mean" in table.mapping):
        raise DataError(
            f"{table.label} has no quantile columns. It has: {listing(original_columns(original))}. Name them like q05 "
            "and q50, or give --column 'q50=NAME' for each; for a long table, --column level=NAME --column value=NAME."
        )
    if len(levels) > MAX_LEVELS:
        raise DataError(f"{table.label} has {len(levels):,} levels, and the limit is {MAX_LEVELS:,}. Keep fewer.")
    return levels


def _with_substations(frames: list[Frame]) -> list[Frame]:
    """A frame without a substation is about the one substation that the others name."""
    lacking = [frame for frame in frames if "substation" not in frame.table.mapping]
    if not lacking:
        return frames
    named = {
        name
        for frame in frames
        if "substation" in frame.table.mapping
        for name in _distinct(frame.table, "substation", 2)
    }
    if len(named) > 1:
        raise names.missing_role("substation", lacking[0].table.label, original_columns(lacking[0].original))
    name = pl.lit(next(iter(named), LONE_SUBSTATION), NAME_TYPES["substation"])

    def fill(table: Table) -> Table:
        return table if "substation" in table.mapping else replace(table, rows=table.rows.with_columns(substation=name))

    return [replace(frame, table=fill(frame.table), original=fill(frame.original)) for frame in frames]
