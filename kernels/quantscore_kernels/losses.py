"""Losses, coverage and the checks of values, read from columns where they lie in memory and added up by cell."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from quantscore_kernels.native import (
    Codes,
    Floats,
    FloatTable,
    Ints,
    addresses_of,
    floats_at,
    helper,
    kernel,
    singles_at,
)

HINGE, FLOORED_HINGE, COVERED = 0, 1, 2
NO_COLUMN = -1
CROSSING, NOT_FINITE, INFINITE_ACTUAL, BAD_CAPACITY = 1, 2, 4, 8
_TILE = 1024  # rows whose working set stays in the first-level cache
_ACTUAL, _SCALE, _QUANTILE, _LOWER, _WORK_ROWS = range(5)


class Term(NamedTuple):
    """One addend of a row's value, with e = actual − quantile `column`.

    HINGE is max(under × e, over × e) in the row's scale: (τ, τ − 1) gives the pinball loss and (−1, −1) the bias.
    FLOORED_HINGE first raises both numbers to the row's floor.
    COVERED is 1 where quantile `lower` ≤ actual ≤ quantile `column`.
    """

    kind: int
    column: int
    under: float = 0.0
    over: float = 0.0
    lower: int = NO_COLUMN


class CellSums:
    """Sums of measures by cell. Rows are added a full tile at a time, so how they arrive changes no rounding."""

    def __init__(self, measures: Sequence[Sequence[Term]], given: int, in_points: bool) -> None:
        """The last `given` measures have no terms: their values come with the rows."""
        terms = [(index, *term) for index, own in enumerate(measures) for term in own]
        self._terms = np.array(terms, np.float64).reshape(len(terms), 1 + len(Term._fields))
        self._tile, self._tile_cells = np.zeros((len(measures) + given, _TILE)), np.zeros(_TILE, np.uint32)
        self._work, self._flags = np.empty((_WORK_ROWS, _TILE)), np.empty(0, np.uint32)
        self._sums, self._waiting, self._in_points = np.zeros((0, len(self._tile))), 0, in_points

    def add(
        self,
        quantiles: Sequence[NDArray[Any]],
        actual: NDArray[Any],
        capacity: NDArray[Any],
        floor: Floats,
        given: FloatTable,
        cells: Codes,
        cell_count: int,
    ) -> Codes | None:
        """Returns each row's flags, unless all are clear. Levels rise; `floor` is for floored terms."""
        if not len(cells) == len(quantiles[0]) == len(actual) == len(capacity) == given.shape[1]:
            raise IndexError("the columns differ in length")
        if cell_count > len(self._sums):
            self._sums = np.vstack([self._sums, np.zeros((2 * cell_count - len(self._sums), len(self._tile)))])
        if len(cells) > len(self._flags):
            self._flags = np.empty(len(cells), np.uint32)
        facts = np.array([(addresses_of([column])[0], column.itemsize) for column in (actual, capacity)]).ravel()
        columns = addresses_of(quantiles), quantiles[0].itemsize, facts, self._in_points, floor, given, cells
        state = self._waiting, self._work, self._tile, self._tile_cells, self._sums
        flagged = _add_rows(*columns, self._terms, *state, self._flags)
        self._waiting = (self._waiting + len(cells)) % _TILE
        return self._flags[: len(cells)] if flagged else None

    def result(self, cell_count: int) -> FloatTable:
        """Cells × measures."""
        sums = self._sums[:cell_count].copy()
        np.add.at(sums, self._tile_cells[: self._waiting], self._tile[:, : self._waiting].T)
        return sums


@helper
def _widen(address: Any, itemsize: Any, first: int, count: int, out: Floats) -> None:
    if itemsize == 4:
        singles = singles_at(address + 4 * first, count)
        for i in range(count):
            out[i] = singles[i]
    else:
        floats = floats_at(address + 8 * first, count)
        for i in range(count):
            out[i] = floats[i]


@helper
def _flag(previous: Any, column: Any, flags: Codes) -> None:
    for i in range(len(column)):
        flags[i] |= (column[i] < previous[i]) * CROSSING | (not np.isfinite(column[i])) * NOT_FINITE


@helper
def _add_hinge(column: Any, actual: Floats, under: float, over: float, out: Floats) -> None:
    for i in range(len(column)):
        error = actual[i] - column[i]
        out[i] += under * error if under * error > over * error else over * error


@helper
def _add_tile(tile: FloatTable, cells: Codes, sums: FloatTable) -> None:
    start = 0
    for end in range(1, _TILE + 1):
        if end == _TILE or cells[end] != cells[start]:
            for measure in range(len(tile)):
                total = 0.0
                for i in range(np.uint64(start), np.uint64(end)):
                    total += tile[measure, i]
                sums[cells[start], measure] += total
            start = end


@kernel
def _add_rows(
    addresses: Ints,
    itemsize: int,
    facts: Ints,
    in_points: int,
    floor: Floats,
    given: FloatTable,
    cells: Codes,
    terms: FloatTable,
    waiting: int,
    work: FloatTable,
    tile: FloatTable,
    tile_cells: Codes,
    sums: FloatTable,
    all_flags: Codes,
) -> int:
    actual, scale, quantile, lower = work[_ACTUAL], work[_SCALE], work[_QUANTILE], work[_LOWER]
    first, flagged, single = 0, 0, itemsize == 4 or facts[1] == 4
    while first < len(cells):
        count = _TILE - waiting if _TILE - waiting < len(cells) - first else len(cells) - first
        flags, skip = all_flags[first:], first * itemsize
        for fact in range(2):
            _widen(facts[2 * fact], facts[2 * fact + 1], first, count, work[fact])
        for i in range(count):
            flags[i] = np.isinf(actual[i]) * INFINITE_ACTUAL | (not (scale[i] > 0) & (scale[i] < np.inf)) * BAD_CAPACITY
            scale[i] = 100.0 / scale[i] if in_points else 1.0
        for level in range(len(addresses)):
            below, here = addresses[level - (level > 0)] + skip, addresses[level] + skip
            if itemsize == 4:
                _flag(singles_at(below, count), singles_at(here, count), flags)
            else:
                _flag(floats_at(below, count), floats_at(here, count), flags)
        for i in range(count):
            flagged |= flags[i]

        for index in range(len(terms)):
            measure, kind, under, over = int(terms[index, 0]), terms[index, 1], terms[index, 3], terms[index, 4]
            out, here = tile[measure][waiting:], addresses[int(terms[index, 2])]
            if index == 0 or terms[index - 1, 0] != measure:
                for i in range(count):
                    out[i] = 0.0
            if kind == HINGE and itemsize == 4:
                _add_hinge(singles_at(here + skip, count), actual, under, over, out)
            else:
                open_below = terms[index, 5] == NO_COLUMN
                for side in range(1 if open_below else 2):
                    _widen(addresses[int(terms[index, 2 + 3 * side])], itemsize, first, count, work[_QUANTILE + side])
                if kind == COVERED:
                    for i in range(count):
                        low, value, high = lower[i], actual[i], quantile[i]
                        if single:  # a tie such as 2.19 ≤ 2.19 must survive one side being stored as Float32
                            low, value, high = np.float32(low), np.float32(value), np.float32(high)
                        out[i] = 1.0 if (value <= high) & (open_below | (low <= value)) else 0.0
                    continue
                if kind == FLOORED_HINGE:
                    floors = floor[first:]
                    for i in range(count):
                        quantile[i] = quantile[i] if quantile[i] > floors[i] else floors[i]
                        lower[i] = actual[i] if actual[i] > floors[i] else floors[i]
                _add_hinge(quantile[:count], lower if kind == FLOORED_HINGE else actual, under, over, out)
            if index + 1 == len(terms) or terms[index + 1, 0] != measure:
                for i in range(count):
                    out[i] *= scale[i]
        for measure in range(len(given)):
            out, values = tile[len(tile) - len(given) + measure][waiting:], given[measure][first:]
            for i in range(count):
                out[i] = values[i]

        into, codes = tile_cells[waiting:], cells[first:]
        for i in range(count):
            into[i] = codes[i]
        first, waiting = first + count, (waiting + count) % _TILE
        if waiting == 0:
            _add_tile(tile, tile_cells, sums)
    return flagged
