"""Long tables and ensembles, to one column per level."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from quantscore.errors import DataError
from quantscore.frames.columns import float_columns, number_rows, row_hashes, run_starts
from quantscore.frames.levels import level_name, parse_level, tidy_level
from quantscore.frames.names import find_column
from quantscore.frames.sources import blaming
from quantscore.frames.tables import Table
from quantscore.options import MAX_LEVELS
from quantscore_kernels.grouping import Numbering
from quantscore_kernels.members import member_quantiles

_BATCH_ROWS = 2**19
_MAX_CELLS = 2**31


def from_members(table: Table, levels: Sequence[float]) -> Table:
    """Quantiles across the member columns, computed as the rows stream by."""
    names = [level_name(level) for level in levels]

    def quantiles(members: Sequence[pl.Series]) -> pl.Series:
        values = member_quantiles(float_columns(members), levels)
        return pl.DataFrame(dict(zip(names, values, strict=True))).to_struct()

    result = pl.Struct(dict.fromkeys(names, pl.Float64))
    columns = [pl.selectors.by_name(name).as_expr() for name in table.members]
    computed = pl.map_batches(columns, quantiles, return_dtype=result, is_elementwise=True)
    return replace(table, rows=table.rows.with_columns(__quantiles=computed).unnest("__quantiles"))


def from_long(table: Table, identity: Sequence[str]) -> Table:
    """One row per distinct `identity`, one column per level or member. Memory is that of the result."""
    across = "level" if "level" in table.mapping else "member"
    rows = table.rows
    kind = next(filter(None, (find_column(name, table.schema) for name in ("output_type", "type"))), None)
    if across == "level" and kind and table.schema[kind] == pl.String:
        # Forecast hubs put point forecasts and samples among the quantiles.
        rows = rows.remove(pl.col(kind).str.to_lowercase().is_in(["point", "mean", "median", "sample", "pmf", "cdf"]))
    pivot = _Pivot(table, across)
    with blaming(table.label):
        for batch in rows.select(*identity, across, "value").collect_batches(chunk_size=_BATCH_ROWS):
            pivot.add(batch, identity)
    wide = pivot.result()
    members = tuple(pivot.columns) if across == "member" else ()
    return replace(table, rows=wide.lazy(), height=wide.height, members=members, on_disk=False)


class _Pivot:
    def __init__(self, table: Table, across: str) -> None:
        self.table, self.across = table, across
        self.dtype = np.float32 if table.schema["value"] == pl.Float32 else np.float64
        self.forecasts = Numbering()
        self.identities: list[pl.DataFrame] = []
        self.columns: dict[str, int] = {}
        self.values = np.empty((0, 0), self.dtype)
        self.filled = np.empty((0, 0), bool)
        self.repeated: list[np.ndarray] = []

    def add(self, batch: pl.DataFrame, identity: Sequence[str]) -> None:
        if not batch.height:
            return
        keys = batch.select(identity)
        starts = run_starts(keys)
        heads = keys[starts] if len(starts) < keys.height else keys
        numbers, first_rows = self.forecasts.add(row_hashes(heads))
        self.identities.append(heads[first_rows])
        forecast = np.repeat(numbers.astype(np.int64), np.diff(starts, append=batch.height))

        codes, first_rows = number_rows(batch.select(self.across))
        column = np.array([self._column(label) for label in batch[self.across].gather(first_rows)])[codes]
        self._make_room()
        cells, values, filled = column * self.values.shape[1] + forecast, self.values.ravel(), self.filled.ravel()
        seen_before = filled[cells]
        # A cell written twice in this batch keeps only the later row's number.
        values[cells] = order = np.arange(batch.height, dtype=self.dtype)
        self.repeated.append(forecast[seen_before | (values[cells] != order)])
        values[cells], filled[cells] = batch["value"].to_numpy(), True

    def _column(self, label: object) -> int:
        if label is None or label != label:
            raise DataError(f"{self.table.label} has rows without {self.table.mapping[self.across]}. Remove them.")
        if len(self.columns) > MAX_LEVELS:
            raise DataError(f"{self.table.label} has over {MAX_LEVELS:,} values of {self.across}. Keep fewer.")
        name = (
            f"member {label}"
            if self.across == "member"
            else str(tidy_level(label) if isinstance(label, float) else label)
        )
        return self.columns.setdefault(name, len(self.columns))

    def _make_room(self) -> None:
        width, height = self.values.shape
        if len(self.columns) <= width and self.forecasts.count <= height:
            return
        if len(self.columns) * self.forecasts.count > _MAX_CELLS:
            raise DataError(f"{self.table.label} is too large for a long table. Store it with one column per level.")
        expected = (self.table.height or 0) // len(self.columns) if self.forecasts.count * 2 < _BATCH_ROWS else 0
        needed = max(expected, self.forecasts.count * 3 // 2) if self.forecasts.count > height else height
        values, filled = np.empty((len(self.columns), needed), self.dtype), np.zeros((len(self.columns), needed), bool)
        values[:width, :height], filled[:width, :height] = self.values, self.filled
        self.values, self.filled = values, filled

    def result(self) -> pl.DataFrame:
        if not self.identities:
            raise DataError(f"{self.table.label} has no rows of quantiles. Check the step that wrote it.")
        count = self.forecasts.count
        self.values[:, :count][~self.filled[:, :count]] = np.nan
        names = list(self.columns) if self.across == "member" else self._level_names()
        wide = pl.concat(self.identities).with_columns(map(pl.Series, names, self.values[:, :count]))
        # Rows that held the same cell come out twice, so that the check of duplicate keys finds them after --where.
        repeated = np.unique(np.concatenate(self.repeated))
        return pl.concat([wide, wide[repeated]]) if len(repeated) else wide

    def _level_names(self) -> list[str]:
        numeric = all(text.replace(".", "", 1).isdecimal() for text in self.columns)
        scale = 100 if numeric and max(map(float, self.columns)) > 1 else 1
        levels = [tidy_level(float(text) / scale) if numeric else parse_level(text) for text in self.columns]
        for text, level in zip(self.columns, levels, strict=True):
            if not level or level >= 1 or levels.count(level) > 1:
                raise DataError(
                    f"{self.table.label}: '{text}' in {self.table.mapping['level']} is not a level of its own between "
                    "0 and 1. Write levels like 0.05, and remove other rows."
                )
        return [level_name(level) for level in levels if level]
