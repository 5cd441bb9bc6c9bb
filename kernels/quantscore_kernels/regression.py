"""Least squares on a design in which every row has the same number of entries: their columns, and their values."""

import numpy as np

from quantscore_kernels.native import Codes, CodeTable, Floats, FloatTable, kernel


def normal_equations(
    columns: CodeTable, values: FloatTable, target: Floats, weights: Floats, width: int
) -> tuple[FloatTable, Floats]:
    """XᵀWX and XᵀWy. No row names a column twice with a value other than zero."""
    half, moments = np.zeros((width, width)), np.zeros(width)
    _accumulate(
        columns,
        values,
        target,
        weights,
        np.empty(columns.shape[1], np.uint32),
        np.empty(columns.shape[1]),
        half,
        moments,
    )
    gram = half + half.T
    gram[np.diag_indices(width)] /= 2
    return gram, moments


def multiply(columns: CodeTable, values: FloatTable, coefficients: Floats) -> Floats:
    product = np.empty(len(columns))
    _multiply(columns, values, coefficients, product)
    return product


@kernel
def _accumulate(
    columns: CodeTable,
    values: FloatTable,
    target: Floats,
    weights: Floats,
    places: Codes,
    entries: Floats,
    half: FloatTable,
    moments: Floats,
) -> int:
    for row in range(len(columns)):
        count = np.uint64(0)
        for entry in range(columns.shape[1]):
            places[count], entries[count] = columns[row, entry], values[row, entry]
            count += np.uint64(values[row, entry] != 0)
        for first in range(count):
            weighted, sums = weights[row] * entries[first], half[places[first]]
            moments[places[first]] += weighted * target[row]
            for second in range(np.uint64(first), count):
                sums[places[second]] += weighted * entries[second]
    return 0


@kernel
def _multiply(columns: CodeTable, values: FloatTable, coefficients: Floats, product: Floats) -> int:
    for row in range(len(columns)):
        total = 0.0
        for entry in range(columns.shape[1]):
            total += values[row, entry] * coefficients[columns[row, entry]]
        product[row] = total
    return 0
