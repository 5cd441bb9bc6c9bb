"""Polars columns as the arrays that kernels take, copied only where they must be."""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from quantscore_kernels.grouping import ODD, number
from quantscore_kernels.native import Codes, Hashes, Ints


def microseconds(times: pl.Series) -> Ints:
    return times.to_numpy().view(np.int64)


def float_columns(columns: Sequence[pl.Series]) -> list[NDArray[Any]]:
    """All Float32 or all Float64. Null comes as NaN."""
    alike = all(column.dtype == columns[0].dtype for column in columns)
    return [(column if alike else column.cast(pl.Float64)).to_numpy() for column in columns]


def substation_codes(substations: pl.Series) -> tuple[Codes, pl.Series]:
    """Each row's code, and the names that the codes stand for. Codes differ between processes; names do not.

    A name that another thread is still adding shows as blank. No row at hand has its code.
    """
    assert isinstance(substations.dtype, pl.Categorical)
    return substations.to_physical().to_numpy(), substations.dtype.categories.to_series().fill_null("")


def name_hashes(names: pl.Series) -> Hashes:
    """Polars' own hashes may change between its releases, and these end up in stored totals."""
    return np.fromiter(map(_name_hash, names.to_list()), np.uint64, len(names))


@functools.lru_cache(maxsize=2**17)
def _name_hash(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little")


def row_hashes(table: pl.DataFrame) -> Hashes:
    """Equal for equal rows, in any process. Two of a million distinct rows share one with a chance of 3 in 10⁸."""
    hashes = np.zeros(table.height, np.uint64)
    for column in table:
        if isinstance(column.dtype, pl.Categorical) and not column.null_count():
            codes, names = substation_codes(column)
            own = (
                names.hash().to_numpy()[codes] if len(names) < len(codes) else column.cast(pl.String).hash().to_numpy()
            )
        else:
            own = (column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column).hash().to_numpy()
        hashes *= ODD
        hashes += own
    return hashes


def number_rows(table: pl.DataFrame) -> tuple[Codes, Ints]:
    """Each row's group, numbered in order of first appearance, and each group's first row."""
    return number(row_hashes(table))


def run_starts(table: pl.DataFrame) -> Ints:
    """The rows that differ from the row before."""
    changed = np.zeros(table.height, bool)
    changed[:1] = True
    for column in table:
        physical = column.to_physical()
        changed[1:] |= physical.slice(1).ne_missing(physical.slice(0, len(column) - 1)).to_numpy()
    return np.flatnonzero(changed)
