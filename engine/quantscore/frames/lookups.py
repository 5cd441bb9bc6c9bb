"""Tables that batches of forecasts look values up in: indexed once, where a join would index them for every batch."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from quantscore.frames.columns import microseconds, run_starts, substation_codes
from quantscore.frames.tables import NAME_TYPES
from quantscore_kernels.grouping import ABSENT, Numbering, find_latest
from quantscore_kernels.native import Ints


@dataclass(frozen=True)
class Lookup:
    values: pl.DataFrame  # ends in a row of nulls, which stands for "not found"
    substations: Numbering | None
    edges: Ints
    times: Ints | None
    until: Ints | None

    @classmethod
    def of(cls, table: pl.DataFrame) -> "Lookup":
        """Index by `substation` and `valid_time`, where present. With `until`, a row holds from its time to then."""
        if "substation" in table:
            table = table.with_columns(pl.col("substation").cast(NAME_TYPES["substation"]))
        keys = [name for name in ("substation", "valid_time") if name in table]
        table = (table.sort(pl.col(keys).to_physical()) if keys else table).rechunk()
        substations, starts = None, np.zeros(1, np.int64)
        if "substation" in table:
            substations, starts = Numbering(), run_starts(table.select("substation"))
            substations.add(table["substation"].gather(starts).cast(pl.String).hash().to_numpy())
        times, until = (microseconds(table[name]) if name in table else None for name in ("valid_time", "until"))
        values = table.drop(*keys, "until", strict=False)
        return cls(
            pl.concat([values, values.clear(1)], rechunk=True),
            substations,
            np.append(starts, table.height),
            times,
            until,
        )

    def attach(self, batch: pl.DataFrame) -> pl.DataFrame:
        return batch.with_columns(self.values[self.find(batch)])

    def find(self, batch: pl.DataFrame) -> Ints:
        """For each row of the batch, its row in the table, or the row of nulls."""
        codes, names = substation_codes(batch["substation"])
        nowhere = int(self.edges[-1])
        groups = (
            np.zeros(len(names), np.uint32)
            if self.substations is None
            else self.substations.find(names.hash().to_numpy())
        )
        groups = np.where(groups == ABSENT, len(self.edges) - 1, groups)
        starts, ends = self.edges[groups], np.append(self.edges[1:], nowhere)[groups]
        if self.times is None:
            return starts[codes]
        times, found = microseconds(batch["valid_time"]), np.empty(batch.height, np.int64)
        find_latest(codes, times, starts, ends, self.times, found)
        holds = self.times[found] == times if self.until is None else times < self.until[found]
        return np.where(holds & (found >= 0), found, nowhere)
