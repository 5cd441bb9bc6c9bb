"""How finely rows must be parted to tell their slices and blocks apart, and the labels of each part."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np
import polars as pl

from quantscore.errors import UsageError
from quantscore.frames.faults import KEY
from quantscore.frames.variables import Variable, clock_edges, lead_edges, local
from quantscore_kernels.native import Ints

_CALENDAR_BLOCKS = {"month": "1mo", "week": "1w", "day": "1d"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def months_per_block(block: str) -> int | None:
    match = re.fullmatch(r"(\d+) ?(mo|months?)", block)
    if match and not 1 <= int(match[1]) <= 1200:
        raise UsageError(f"--block is {block}. Give from 1 to 1200 months.")
    return 1 if block == "month" else int(match[1]) if match else None


def block_column(block: str) -> str | None:
    return None if block in _CALENDAR_BLOCKS or months_per_block(block) else block


@dataclass(frozen=True)
class Cells:
    variables: Mapping[str, Variable]  # beside the substation
    timezone: str
    block: str

    @cached_property
    def exact(self) -> list[str]:
        """The columns whose every value makes a cell of its own."""
        return list(dict.fromkeys(name for variable in self.variables.values() for name in variable.exact))

    @cached_property
    def other_columns(self) -> list[str]:
        """Those of them that are not part of the key."""
        return [name for name in self.exact if name not in KEY]

    @cached_property
    def lead_edges(self) -> Ints:
        banded = [lead_edges(variable) for variable in self.variables.values() if variable.lead_edges]
        return np.unique(np.concatenate(banded)) if banded else np.empty(0, np.int64)

    def time_edges(self, first: int, last: int) -> Ints:
        """Where a local day, or a finer stretch that a slice needs, starts; around these times in microseconds."""
        years = ((_EPOCH + timedelta(microseconds=time)).year for time in (first, last))
        return clock_edges(self.timezone, min((one.hours for one in self.variables.values()), default=24), *years)

    def label(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Substation, slice and block of each row, and its day as one bit of the block's."""
        day = local("valid_time", self.timezone).dt.date()
        start = day.dt.truncate(_CALENDAR_BLOCKS.get(self.block, "1mo"))
        labels = rows.select(
            pl.col("substation").cast(pl.String),
            *(variable.expression.alias(name) for name, variable in self.variables.items()),
            block_start=start,
            day_bits=pl.lit(2, pl.UInt32).pow((day - start).dt.total_days().cast(pl.UInt32)),
        )
        names = pl.selectors.by_name(list(self.variables))
        return labels.with_columns(
            (names & pl.selectors.integer()).cast(pl.Int64),
            (names & pl.selectors.float()).fill_nan(None),
            (names & (pl.selectors.categorical() | pl.selectors.enum())).cast(pl.String),
        )
