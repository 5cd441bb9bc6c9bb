"""A large table, read a substation at a time."""

import threading
from collections.abc import Iterator
from typing import Any

import polars as pl

from quantscore.frames.sources import blaming

_ROW = "__row"
_MOST_ROWS = 2**22  # read at a time, where substations are mixed


class BySubstation:
    """One pass finds where each substation's rows lie. Only the last group that was read is kept."""

    def __init__(self, label: str, rows: pl.LazyFrame) -> None:
        self.label, self.rows, row = label, rows, pl.col(_ROW)
        with blaming(label):
            found = (
                rows.select("substation")
                .with_row_index(_ROW)
                .group_by("substation")
                .agg(first=row.min(), last=row.max(), rows=pl.len())
                .collect(engine="streaming")
            )
        self.has_nameless_rows = bool(found["substation"].null_count())
        index = found.drop_nulls().cast({"substation": pl.String, "rows": pl.Int64}).sort("substation")
        together = index.select((pl.col("last") - pl.col("first") + 1 == pl.col("rows")).all()).item()
        self._index = index.with_columns(
            group=pl.int_range(pl.len()) if together else pl.col("rows").cum_sum() // _MOST_ROWS
        )
        self._groups: dict[str, int] = dict(self._index.select("substation", "group").iter_rows())
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None, "_kept": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lock = threading.Lock()
        self._kept: dict[int, pl.DataFrame] = {}

    @property
    def names(self) -> list[str]:
        return list(self._groups)

    def of(self, name: str) -> pl.DataFrame:
        if (group := self._groups.get(name)) is None:
            return self.rows.clear().collect()
        with self._lock:
            if group not in self._kept:
                own = self._index.filter(group=group)
                first, last = own.select(pl.min("first"), pl.max("last")).row(0)
                rows = self.rows.slice(first, last - first + 1).filter(
                    pl.col("substation").is_in(own["substation"].to_list())
                )
                with blaming(self.label):
                    self._kept = {group: rows.collect(engine="streaming")}
            return self._kept[group].filter(pl.col("substation") == name)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return map(self.of, self._groups)
