"""Least squares on a sparse design whose rows fall into groups, within which many columns are multiples of a few."""

from typing import NamedTuple

import numpy as np

from quantscore_kernels.native import Codes, CodeTable, Floats, FloatTable, Ints, kernel


class Design(NamedTuple):
    """A narrow design, and for each group the two wide columns that each narrow one is spread over.

    Sums of products are taken in the narrow columns and spread once per group, which saves most of the work.
    """

    order: Ints  # the rows, group by group
    starts: Ints  # of each group in that order, and the end
    columns: CodeTable  # entries × rows in that order; a row's columns rise
    values: FloatTable
    places: CodeTable  # groups × (2 × narrow columns)
    factors: FloatTable
    width: int


def normal_equations(design: Design, target: Floats, weights: Floats) -> tuple[FloatTable, Floats]:
    """XᵀWX and XᵀWy."""
    order, starts, columns, values, places, factors, width = design
    narrow, entries = places.shape[1] // 2, len(columns) + 4
    half, moments = np.zeros((width, width)), np.zeros(width)
    scratch = np.empty(entries, np.uint32), np.empty(entries), np.zeros((narrow + 1, narrow + 1))
    _accumulate(starts, columns, values, places, factors, target[order], weights[order], *scratch, half, moments)
    return half + half.T, moments


def multiply(design: Design, coefficients: Floats) -> Floats:
    spread = coefficients[design.places] * design.factors
    product, in_order = np.empty(len(design.order)), np.zeros(len(design.order))
    _multiply(design.starts, design.columns, design.values, spread[:, ::2] + spread[:, 1::2], in_order)
    product[design.order] = in_order
    return product


@kernel
def _accumulate(
    starts: Ints,
    columns: CodeTable,
    values: FloatTable,
    places: CodeTable,
    factors: FloatTable,
    target: Floats,
    weights: Floats,
    used: Codes,
    entries: Floats,
    sums: FloatTable,
    half: FloatTable,
    moments: Floats,
) -> int:
    """The last line and column of `sums` is for the target."""
    narrow = len(sums) - 1
    for group in range(len(places)):
        for row in range(starts[group], starts[group + 1]):
            count = np.uint64(0)
            for entry in range(len(columns)):
                used[count], entries[count] = columns[entry, row], values[entry, row]
                count += np.uint64(values[entry, row] != 0)
            used[count], entries[count] = narrow, target[row]
            for spare in range(1, 4):
                used[count + np.uint64(spare)], entries[count + np.uint64(spare)] = narrow, 0
            # Four lines at a time share their loads. What this adds below the diagonal is never read.
            for first in range(0, np.int64(count), 4):
                a, b, c, d = sums[used[first]], sums[used[first + 1]], sums[used[first + 2]], sums[used[first + 3]]
                weight = weights[row]
                of_a, of_b = weight * entries[first], weight * entries[first + 1]
                of_c, of_d = weight * entries[first + 2], weight * entries[first + 3]
                for second in range(np.uint64(first), count + np.uint64(1)):
                    column, value = used[second], entries[second]
                    a[column] += of_a * value
                    b[column] += of_b * value
                    c[column] += of_c * value
                    d[column] += of_d * value
        place, factor = places[group], factors[group]
        for one in range(narrow):
            line = sums[one]
            line[one] /= 2  # `half` is added to its transpose
            for side in range(2 * one, 2 * one + 2):
                if factor[side] != 0:
                    wide = half[place[side]]
                    moments[place[side]] += factor[side] * line[narrow]
                    for other in range(np.uint64(2 * one), np.uint64(2 * narrow)):
                        wide[place[other]] += factor[side] * factor[other] * line[other >> np.uint64(1)]
            for other in range(np.uint64(narrow + 1)):
                line[other] = 0
    return 0


@kernel
def _multiply(starts: Ints, columns: CodeTable, values: FloatTable, coefficients: FloatTable, product: Floats) -> int:
    for group in range(len(coefficients)):
        for entry in range(len(columns)):
            for row in range(np.uint64(starts[group]), np.uint64(starts[group + 1])):
                product[row] += values[entry, row] * coefficients[group, columns[entry, row]]
    return 0
