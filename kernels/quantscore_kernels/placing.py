"""Rows to cells, with the key checks on the way.

A cell is one substation's rows between two edges of valid time and two of lead, with one `extra` number. Sorted rows
come in runs within a cell, so nearly all of the work is done once per run.
"""

from typing import Any

import numpy as np

from quantscore_kernels.grouping import ABSENT, ODD, last_at_or_before, scramble, slot_of
from quantscore_kernels.keys import forecast_hash
from quantscore_kernels.native import Codes, Hashes, Ints, IntTable, helper, kernel

# Columns of `cells`. Cell 0 takes the rows that are not scored.
SUBSTATION, ORIGIN, VALID, FIRST_ROW, ROWS, FINGERPRINT, CELL_FIELDS = range(7)
# Columns of `spans`, which has a row per substation.
FIRST_ORIGIN, FIRST_VALID, LAST_ORIGIN, LAST_VALID, ORDERS, SPAN_ROWS, SPAN_FIELDS = range(7)
BY_ORIGIN, BY_VALID = 1, 2
# Places in `state`.
CELL_COUNT, EARLY_ROWS, LEAST_ORIGIN, MOST_ORIGIN = range(4)

_MAGNITUDE, _INFINITY = np.uint32(0x7FFFFFFF), np.uint32(0x7F800000)


@helper
def _track_order(span: Ints, origin: Any, first_valid: Any, last_valid: Any, rows: Any) -> None:
    """Whether a substation's keys have risen strictly, by origin or by valid time, after one more rising run."""
    if span[SPAN_ROWS] == 0:
        span[FIRST_ORIGIN], span[FIRST_VALID], span[ORDERS] = origin, first_valid, BY_ORIGIN | BY_VALID
    else:
        later_origin, later_valid = origin > span[LAST_ORIGIN], first_valid > span[LAST_VALID]
        by_origin = later_origin | ((origin == span[LAST_ORIGIN]) & later_valid)
        by_valid = later_valid | ((first_valid == span[LAST_VALID]) & later_origin)
        span[ORDERS] &= BY_ORIGIN * by_origin | BY_VALID * by_valid
    span[LAST_ORIGIN], span[LAST_VALID] = origin, last_valid
    span[SPAN_ROWS] += rows


@kernel
def place_rows(
    start: int,
    substations: Codes,
    names: Hashes,
    origin: Ints,
    valid: Ints,
    actual_bits: Codes,
    capacity_bits: Codes,
    extra: Hashes,
    time_edges: Ints,
    lead_edges: Ints,
    slots: Codes,
    known: Hashes,
    cells: IntTable,
    spans: IntTable,
    state: Ints,
    codes: Codes,
) -> int:
    """Write each row's cell to `codes`, from row `start`, and return the row that it stopped before.

    It stops early when `cells` is full or a valid time lies outside `time_edges`. A row whose actual, as the bits of
    a Float32, is NaN is not scored. A cell's fingerprint is a wrapping sum of hashes of its rows' key, actual and
    capacity, so it does not depend on their order. `extra` may be empty.
    """
    row, end, one, plain = np.uint64(start), np.uint64(len(valid)), np.uint64(1), len(extra) == 0
    while row < end and state[CELL_COUNT] < len(known) and time_edges[0] <= valid[row] < time_edges[-1]:
        first, substation, issued, time = row, substations[row], origin[row], valid[row]
        unscored, label = actual_bits[row] & _MAGNITUDE > _INFINITY, np.uint64(0) if plain else extra[row]
        day, band = last_at_or_before(time, time_edges), last_at_or_before(time - issued, lead_edges)
        limit = time_edges[day + 1]
        if band + 1 < len(lead_edges) and issued + lead_edges[band + 1] < limit:
            limit = issued + lead_edges[band + 1]

        code = np.uint32(0)
        if not unscored:
            key = (names[substation] + np.uint64(time_edges[day])) * ODD + np.uint64(band + 1) + label
            slot = slot_of(key, slots, known)
            if slots[slot] == ABSENT:
                new = state[CELL_COUNT]
                slots[slot], known[new], state[CELL_COUNT] = new, key, new + 1
                cells[new, SUBSTATION], cells[new, ORIGIN], cells[new, VALID] = substation, issued, time
                cells[new, FIRST_ROW] = row
            code = slots[slot]

        forecast, fingerprint, previous = forecast_hash(names[substation], issued), np.uint64(0), time
        while True:
            actual = actual_bits[row] if actual_bits[row] & _MAGNITUDE else np.uint32(0)  # -0.0 is 0.0
            facts = np.uint64(actual) << np.uint64(32) | np.uint64(capacity_bits[row])
            previous = valid[row]
            fingerprint += scramble(forecast + np.uint64(previous) + facts * ODD)
            codes[row] = code
            row += one
            if row == end or not previous < valid[row] < limit or origin[row] != issued:
                break
            if substations[row] != substation or (actual_bits[row] & _MAGNITUDE > _INFINITY) != unscored:
                break
            if not plain and extra[row] != label:
                break

        cells[code, ROWS] += np.int64(row - first)
        cells[code, FINGERPRINT] += np.int64(fingerprint)
        _track_order(spans[substation], issued, time, previous, np.int64(row - first))
        state[EARLY_ROWS] += time < issued
        if issued < state[LEAST_ORIGIN]:
            state[LEAST_ORIGIN] = issued
        if issued > state[MOST_ORIGIN]:
            state[MOST_ORIGIN] = issued
    return np.int64(row)  # type: ignore[return-value]
