"""Numbering distinct keys, and finding times among sorted ones."""

from typing import Any

import numpy as np

from quantscore_kernels.native import Codes, Hashes, Ints, helper, kernel

ODD = np.uint64(0x9E3779B97F4A7C15)
ABSENT = np.uint32(0xFFFFFFFF)


@helper
def scramble(value: Any) -> Any:
    """A one-to-one mix of 64 bits in which every input bit reaches the high and the low half."""
    value = (value ^ (value >> np.uint64(32))) * ODD
    value = (value ^ (value >> np.uint64(29))) * ODD
    return value ^ (value >> np.uint64(32))


class Numbering:
    """Numbers distinct 64-bit keys from 0 in order of first appearance, across any number of batches."""

    def __init__(self, expected: int = 1024) -> None:
        self.count = 0
        self.known: Hashes = np.empty(1 << max(expected - 1, 1).bit_length(), np.uint64)
        self.slots: Codes = np.full(2 * len(self.known), ABSENT)

    def add(self, keys: Hashes) -> tuple[Codes, Ints]:
        """Each key's number, and the row in which each new key first appears."""
        codes, first_rows = np.empty(len(keys), np.uint32), np.empty(len(keys), np.int64)
        before, progress = self.count, np.array([0, self.count], np.int64)
        while _number(keys, self.slots, self.known, before, progress, codes, first_rows) < len(keys):
            self.count = int(progress[1])
            self.grow()
        self.count = int(progress[1])
        return codes, first_rows[: self.count - before]

    def find(self, keys: Hashes) -> Codes:
        """Each key's number, or ABSENT."""
        codes = np.empty(len(keys), np.uint32)
        _find(keys, self.slots, self.known, codes)
        return codes

    def grow(self) -> None:
        larger = Numbering(4 * len(self.known))
        larger.add(self.known[: self.count])
        self.known, self.slots = larger.known, larger.slots


def number(keys: Hashes) -> tuple[Codes, Ints]:
    """Each key's group, and each group's first row."""
    return Numbering().add(keys)


@helper
def slot_of(key: Any, slots: Codes, known: Hashes) -> Any:
    mask = np.uint64(len(slots) - 1)
    slot = scramble(key) & mask
    while slots[slot] != ABSENT and known[slots[slot]] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def _number(
    keys: Hashes, slots: Codes, known: Hashes, before: int, progress: Ints, codes: Codes, first_rows: Ints
) -> int:
    """Go on from row progress[0], with progress[1] keys known, until the rows end or the table is full."""
    start, count, code = progress[0], progress[1], ABSENT
    for row in range(np.uint64(start), np.uint64(len(keys))):
        if code == ABSENT or keys[row] != known[code]:
            slot = slot_of(keys[row], slots, known)
            if slots[slot] == ABSENT:
                if count == len(known):
                    progress[0], progress[1] = row, count
                    return int(row)
                slots[slot], known[count], first_rows[count - before] = count, keys[row], row
                count += 1
            code = slots[slot]
        codes[row] = code
    progress[1] = count
    return len(keys)


@kernel
def _find(keys: Hashes, slots: Codes, known: Hashes, codes: Codes) -> int:
    for row in range(len(keys)):
        codes[row] = slots[slot_of(keys[row], slots, known)]
    return 0


@helper
def last_at_or_before(value: Any, edges: Ints) -> int:
    """Guess as if the edges were evenly spaced, which times nearly are; bisect when that fails."""
    low, high = 0, len(edges) - 1
    if high < 0 or value < edges[0]:
        return -1
    if value >= edges[high]:
        return high
    guess = int((value - edges[0]) / (edges[high] - edges[0]) * high)
    if 0 < guess < high - 1 and edges[guess - 1] <= value < edges[guess + 2]:
        low, high = guess - 1, guess + 2
    while high - low > 1:
        middle = (low + high) >> 1
        before = edges[middle] <= value
        low, high = middle if before else low, high if before else middle
    return low


@kernel
def find_latest(groups: Codes, times: Ints, starts: Ints, ends: Ints, table_times: Ints, found: Ints) -> int:
    """For each row, the last index in its group's sorted span of `table_times` at or before its time, else −1."""
    index = -1
    for row in range(len(times)):
        start, end = starts[groups[row]], ends[groups[row]]
        index += 1
        if not (start <= index < end and table_times[index] == times[row]):
            offset = last_at_or_before(times[row], table_times[start:end])
            index = start + offset if offset >= 0 else -1
        found[row] = index
    return 0
