"""The block bootstrap: from block totals to percentiles of their resamples.

`counts` (blocks × resamples) says how often each resample drew each block, so a resampled sum is a dot product.
"""

from typing import Any

import numpy as np

from quantscore_kernels.native import ByteTable, Floats, FloatTable, Hashes, helper, kernel, trailing_zeros

_TILE = 192
_GROUP = 6  # series resampled together, so that a tile of counts is converted once for all
_PILOT = 768
RATIO, STUDENTISED = 0, 1


def count_draws(blocks: int, resamples: int, seed: int) -> ByteTable:
    """Counts of `default_rng(seed).integers(0, blocks, size=(resamples, blocks))`, drawn a part at a time."""
    generator, counts = np.random.default_rng(seed), np.empty((blocks, resamples), np.uint8)
    step = max(1, 2**18 // blocks)
    for start in range(0, resamples, step):
        size = min(step, resamples - start)
        cells = generator.integers(0, blocks, size=(size, blocks)) * size + np.arange(size)[:, None]
        counts[:, start : start + size] = np.bincount(cells.ravel(), minlength=blocks * size).reshape(blocks, size)
    return counts


def resample_sums(counts: ByteTable, totals: FloatTable) -> FloatTable:
    """Series × blocks to series × resamples."""
    padded = np.zeros((len(totals) + len(totals) % 2, -(-len(counts) // 4) * 4))
    padded[: len(totals), : len(counts)] = totals
    sums = np.empty((len(padded), counts.shape[1]))
    _resample_sums(counts, padded, np.empty((4, _TILE)), np.empty((2 * _GROUP, _TILE)), sums)
    return sums[: len(totals)]


def resampled_quantiles(
    counts: ByteTable, first: FloatTable, second: FloatTable, statistic: int, levels: Floats
) -> FloatTable:
    """Quantiles (series × levels, interpolated as NumPy does) of a statistic of two resampled sums A and B.

    RATIO is A / B. STUDENTISED is A² / (blocks × B − A²): for centred values and their squares, t² / (blocks − 1).
    """
    pairs = np.zeros((2 * len(first), -(-len(counts) // 4) * 4))
    pairs[0::2, : len(counts)], pairs[1::2, : len(counts)] = first, second
    words, out = -(-counts.shape[1] // 64), np.empty((len(first), len(levels)))
    scratch = np.empty((4, _TILE)), np.empty((2 * _GROUP, _TILE)), np.empty((_GROUP + 1, 64 * words))
    _resampled_quantiles(counts, pairs, statistic, levels, *scratch, np.empty(words, np.uint64), out)
    return out


@helper
def _smaller(first: int, second: int) -> int:
    """Numba takes longer to compile `min`."""
    return first if first < second else second


@helper
def _resample_tile(counts: ByteTable, start: int, size: int, pairs: FloatTable, weights: FloatTable, out: Any) -> None:
    """Resamples start … start + size of each row of `pairs`, two rows and four blocks at a time."""
    w0, w1, w2, w3 = weights[0], weights[1], weights[2], weights[3]
    for block in range(0, len(counts), 4):
        for offset in range(4):
            drawn, converted = counts[_smaller(block + offset, len(counts) - 1)][start:], weights[offset]
            for i in range(size):
                converted[i] = np.int32(drawn[i])
        for row in range(0, len(pairs), 2):
            a, b, a_sums, b_sums = pairs[row][block:], pairs[row + 1][block:], out[row], out[row + 1]
            a0, a1, a2, a3, b0, b1, b2, b3 = a[0], a[1], a[2], a[3], b[0], b[1], b[2], b[3]
            for i in range(size):
                x0, x1, x2, x3 = w0[i], w1[i], w2[i], w3[i]
                a_sums[i] = (a_sums[i] if block else 0.0) + x0 * a0 + x1 * a1 + x2 * a2 + x3 * a3
                b_sums[i] = (b_sums[i] if block else 0.0) + x0 * b0 + x1 * b1 + x2 * b2 + x3 * b3


@kernel
def _resample_sums(
    counts: ByteTable, totals: FloatTable, weights: FloatTable, tile: FloatTable, sums: FloatTable
) -> int:
    for first in range(0, len(totals), 2 * _GROUP):
        group = totals[first : first + 2 * _GROUP]
        for start in range(0, counts.shape[1], _TILE):
            size = _smaller(_TILE, counts.shape[1] - start)
            _resample_tile(counts, start, size, group, weights, tile)
            for member in range(len(group)):
                out = sums[first + member][start:]
                for i in range(size):
                    out[i] = tile[member, i]
    return 0


@helper
def _gather(values: Floats, size: int, sign: float, cut: float, marks: Hashes, tail: Floats) -> Any:
    """Copy each sign × value that is not above `cut`. Vector instructions mark them, 64 to a word."""
    words, count, one = (size + 63) // 64, np.uint64(0), np.uint64(1)
    for i in range(words):
        marks[i] = 0
    for bit in range(64):
        stripe, mark = values[bit * words :], one << np.uint64(bit)
        for i in range(_smaller(words, size - bit * words)):
            marks[i] |= np.uint64(0) if sign * stripe[i] > cut else mark
    for i in range(words):
        mark = marks[i]
        while mark:
            tail[count] = sign * values[np.uint64(trailing_zeros(mark) * words + i)]
            count, mark = count + one, mark & (mark - one)
    return count


@helper
def _select(values: Floats, size: Any, rank: Any) -> float:
    """The value of that rank among the first `size`; those of higher rank end up behind it."""
    start, end, wanted, one, inclusive = np.uint64(0), np.uint64(size), np.uint64(rank), np.uint64(1), False
    pivot = values[wanted]
    while end - start > one:
        edge = start
        for i in range(start, end):  # a partition without branches, which random data would mispredict
            value = values[i]
            values[i], values[edge] = values[edge], value
            edge += np.uint64((value < pivot) | (inclusive & (value == pivot)))
        if inclusive and (wanted < edge or edge == start):
            return pivot
        # Nothing below the pivot: next, split off all that equals it, so that ties make progress.
        inclusive = edge == start
        if not inclusive:
            start, end = start if wanted < edge else edge, edge if wanted < edge else end
            pivot = values[wanted]
    return values[start]


@helper
def _quantile(values: Floats, size: int, level: float, marks: Hashes, tail: Floats) -> float:
    """Only the tail matters: a pilot sample gives a cut just beyond the quantile, and the rest is passed over."""
    sign = -1.0 if level > 0.5 else 1.0
    position = size - 1 - level * (size - 1) if level > 0.5 else level * (size - 1)
    rank, cut, count = np.int64(position), np.inf, np.uint64(0)
    for piloting in (size > 4 * _PILOT, False, False):
        count = _gather(values, _PILOT if piloting else size, sign, cut, marks, tail)
        if not piloting and count < rank + 2 and count < size:
            cut = np.inf  # the pilot misled, as it does once in a hundred times
            continue
        expected = (rank + 2) * _PILOT / size
        cut = _select(tail, np.int64(count), np.int64(expected + 2.5 * np.sqrt(expected) + 1) if piloting else rank)
        if not piloting:
            break
    above = cut if position == rank else np.inf
    for i in range(np.uint64(rank + 1), count):
        above = tail[i] if tail[i] < above else above
    return sign * (cut if above == cut or np.isinf(cut) else cut + (above - cut) * (position - rank))


@kernel
def _resampled_quantiles(
    counts: ByteTable,
    pairs: FloatTable,
    statistic: int,
    levels: Floats,
    weights: FloatTable,
    sums: FloatTable,
    values: FloatTable,
    marks: Hashes,
    out: FloatTable,
) -> int:
    blocks, resamples = counts.shape
    for first in range(0, len(out), _GROUP):
        members = _smaller(_GROUP, len(out) - first)
        for start in range(0, resamples, _TILE):
            size = _smaller(_TILE, resamples - start)
            _resample_tile(counts, start, size, pairs[2 * first : 2 * (first + members)], weights, sums)
            for member in range(members):
                a, b, result = sums[2 * member], sums[2 * member + 1], values[member][start : start + size]
                if statistic == RATIO:
                    for i in range(size):
                        result[i] = a[i] / b[i]
                else:
                    for i in range(size):
                        spread = blocks * b[i] - a[i] * a[i]
                        result[i] = a[i] * a[i] / (spread if spread > 1e-30 else 1e-30)
        for member in range(members):
            for index in range(len(levels)):
                out[first + member, index] = _quantile(values[member], resamples, levels[index], marks, values[_GROUP])
    return 0
