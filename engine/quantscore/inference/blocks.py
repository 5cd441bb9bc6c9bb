"""Totals as arrays of slices × blocks, grouped so that the slices of a group have equally many blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from quantscore.errors import DataError, UsageError, unknown
from quantscore.frames.columns import number_rows
from quantscore.frames.variables import built_in, natural_order
from quantscore.scoring.cells import block_column, months_per_block
from quantscore.scoring.totals import Totals, cell_keys
from quantscore_kernels.native import Ints

Array = NDArray[Any]
_GROUP_CELLS = 2**16
_FROM_MONTHS = ("month", "year", "season", "month_of_year")
FROM_BLOCKS = {"month": _FROM_MONTHS, "day": (*_FROM_MONTHS, "date", "weekday"), "week": ()}  # by grain


def grain(block: str) -> str:
    """The finest stretch of time that totals made for this kind of block tell apart."""
    return block if block in ("week", "day") else "month"


def with_slices(totals: Totals, by: Sequence[str]) -> pl.DataFrame:
    """The totals' table with a column for each key. Calendar keys can come from the blocks' own dates."""
    table, derivable = totals.table, FROM_BLOCKS[grain(totals.block)]
    for key in (key for key in by if key not in table):
        if key not in derivable:
            stored = [name for name in cell_keys(table) if name not in ("arm", "block_start")]
            raise unknown("slice in these totals named", key, [*stored, *derivable])
        times = table.select(valid_time=pl.col("block_start").cast(pl.Datetime("us")))
        table = table.with_columns(times.select(built_in("UTC")[key].expression.alias(key)))
    return table


def block_labels(table: pl.DataFrame, stored: str, block: str, anchor: date | None = None) -> pl.Series:
    """The block of each row of totals. Runs of months count from the anchor's, or else from the first month."""
    start = pl.col("block_start")
    if column := block_column(block):
        if column not in cell_keys(table):
            raise UsageError(f"These totals were not kept by '{column}'. Make them again with --block {column}.")
        if table[column].null_count():
            raise DataError(f'Some rows have no {column}, so they are in no block. Add --where "{column} IS NOT NULL".')
        return table[column]
    if grain(stored) not in ("day", grain(block)):
        raise UsageError(f"Totals kept by {grain(stored)} cannot give blocks of {block}. Make them with --block day.")
    if months := months_per_block(block):
        month = start.dt.year().cast(pl.Int64) * 12 + start.dt.month() - 1
        first = month - (month - (anchor.year * 12 + anchor.month - 1 if anchor else month.min())) % months
        return table.select(pl.date(first // 12, first % 12 + 1, 1)).to_series()
    return table.select(start.dt.truncate("1w") if block == "week" else start).to_series()


def ranks(labels: pl.DataFrame, *order: pl.Expr) -> tuple[Ints, pl.DataFrame]:
    """Each row's place among the distinct rows, and those rows in order."""
    codes, first_rows = number_rows(labels)
    distinct = labels[first_rows].with_columns(__code=pl.Series(np.arange(len(first_rows))))
    distinct = distinct.sort(*order, nulls_last=True) if order else distinct
    return np.argsort(distinct["__code"].to_numpy())[codes], distinct.drop("__code")


class Layout:
    """Totals of arms with the same rows, by slice and unit. A unit is a block, or whatever is to be left out."""

    def __init__(
        self, table: pl.DataFrame, arms: Sequence[str], by: Sequence[str], units: pl.Series, apart: bool
    ) -> None:
        """`apart` keeps substations apart, so that each can be given the same weight."""
        self.table, self.arms, self.apart = table, list(arms), apart and "substation" not in by
        order = [key for name in by for key in (natural_order(name, table[name].dtype), pl.col(name))]
        self._slice, self.slices = np.zeros(table.height, np.int64), pl.DataFrame()
        if by:
            self._slice, self.slices = ranks(table.select(pl.selectors.by_name(list(by))), *order)
        dated = pl.DataFrame({"unit": units, "start": table["block_start"]}).with_columns(
            pl.col("start").min().over("unit")
        )
        unit, distinct = ranks(dated, pl.col("start"), pl.col("unit"))
        self.units = distinct["unit"]
        self._cells, self._cell = np.unique(self._slice * len(distinct) + unit, return_inverse=True)
        self._starts = distinct["start"].to_physical().to_numpy()
        self._arm = table["arm"].replace_strict(self.arms, range(len(self.arms)), return_dtype=pl.Int64).to_numpy()
        self._substation = ranks(table.select("substation"))[0] if self.apart else np.zeros(table.height, np.int64)
        self._sums: dict[str, Array] = {}

    def sums(self, column: str) -> Array:
        """Arms × substations × cells, where a cell is one unit of one slice."""
        if column not in self._sums:
            shape = len(self.arms), int(self._substation.max()) + 1, len(self._cells)
            places = np.ravel_multi_index((self._arm, self._substation, self._cell), shape)
            self._sums[column] = np.bincount(places, self.table[column].to_numpy(), np.prod(shape)).reshape(shape)
        return self._sums[column]

    @cached_property
    def days(self) -> Ints:
        """The distinct days of each slice."""
        starts = self.table["block_start"].to_physical().to_numpy().astype(np.int64)
        periods, period = np.unique(self._slice * 2**20 + starts - starts.min(), return_inverse=True)
        bits = np.zeros(len(periods), np.uint32)
        np.bitwise_or.at(bits, period, self.table["day_bits"].to_numpy())
        return np.bincount(periods >> 20, np.bitwise_count(bits)).astype(np.int64)

    def groups(self) -> Iterator["Blocks"]:
        sizes = np.bincount(self._cells // len(self.units))
        firsts = np.cumsum(sizes) - sizes
        for size in np.unique(sizes):
            slices = np.flatnonzero(sizes == size)
            step = max(1, _GROUP_CELLS // (size * self.sums("rows").shape[1]))
            for chunk in np.split(slices, range(step, len(slices), step)):
                cells = firsts[chunk, None] + np.arange(size)
                units = self._cells[cells] % len(self.units)
                yield Blocks(self, chunk, cells, units, self._starts[units])


@dataclass(frozen=True)
class Blocks:
    layout: Layout
    slices: Ints
    cells: Array  # these three are slices × blocks, in time order
    units: Array
    start_days: Array

    def sums(self, arm: str, column: str) -> Array:
        """Substations × slices × blocks."""
        return self.layout.sums(column)[self.layout.arms.index(arm)][:, self.cells]

    @cached_property
    def rows(self) -> Array:
        return self.sums(self.layout.arms[0], "rows").sum(axis=0)
