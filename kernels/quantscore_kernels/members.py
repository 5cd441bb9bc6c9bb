"""Quantiles across ensemble members, by a sorting network that orders many rows at once."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quantscore_kernels.native import (
    Floats,
    FloatTable,
    Ints,
    IntTable,
    addresses_of,
    floats_at,
    helper,
    kernel,
    singles_at,
)

_TILE = 64


def member_quantiles(members: Sequence[NDArray[Any]], levels: Sequence[float]) -> FloatTable:
    """Levels × rows, as `numpy.nanquantile` across the member columns. A row without members gives NaN."""
    out = np.empty((len(levels), len(members[0])))
    tile, network = np.empty((len(members) + 1, _TILE)), _merge_exchange(len(members))
    _member_quantiles(addresses_of(members), members[0].itemsize, network, np.array(levels, np.float64), tile, out)
    return out


@functools.cache
def _merge_exchange(size: int) -> IntTable:
    """Batcher's network: the pairs of places to compare and swap, in order."""
    pairs, merged = [], 1
    while merged < size:
        gap = merged
        while gap:
            for start in range(gap % merged, size - gap, 2 * gap):
                for low in range(start, min(start + gap, size - gap)):
                    if low // (2 * merged) == (low + gap) // (2 * merged):
                        pairs.append((low, low + gap))
            gap //= 2
        merged *= 2
    return np.array(pairs, np.int64).reshape(-1, 2)


@helper
def _load(column: Any, values: Floats, present: Floats) -> None:
    for i in range(len(column)):
        missing = column[i] != column[i]
        values[i] = np.inf if missing else column[i]
        present[i] += 0.0 if missing else 1.0


@kernel
def _member_quantiles(
    addresses: Ints, itemsize: int, network: IntTable, levels: Floats, tile: FloatTable, out: FloatTable
) -> int:
    present = tile[len(addresses)]
    for first in range(0, out.shape[1], _TILE):
        count = min(_TILE, out.shape[1] - first)
        for i in range(_TILE):
            present[i] = 0.0
        for member in range(len(addresses)):
            if itemsize == 4:
                _load(singles_at(addresses[member] + 4 * first, count), tile[member], present)
            else:
                _load(floats_at(addresses[member] + 8 * first, count), tile[member], present)
        for pair in range(len(network)):
            lower, upper = tile[network[pair, 0]], tile[network[pair, 1]]
            for i in range(count):
                one, other = lower[i], upper[i]
                lower[i], upper[i] = one if one < other else other, one if one > other else other
        for index in range(len(levels)):
            quantiles = out[index][first:]
            for i in range(count):
                position = levels[index] * (present[i] - 1) if present[i] else 0.0
                rank = np.uint32(position)
                low, high = tile[rank, i], tile[rank + (position > rank), i]
                quantiles[i] = (
                    (low if low == high else low + (high - low) * (position - rank)) if present[i] else np.nan
                )
    return 0
