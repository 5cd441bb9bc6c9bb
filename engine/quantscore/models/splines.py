"""A sparse design of linear splines and their products."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from quantscore_kernels.native import CodeTable, Floats, FloatTable


@dataclass(frozen=True)
class Spline:
    """Hat functions on knots. With a `cycle`, the last knot's neighbour is the first."""

    column: str
    knots: tuple[float, ...]
    cycle: float = 0
    steps: bool = False  # one indicator per knot

    def evaluate(self, inputs: pl.DataFrame) -> tuple[CodeTable, FloatTable]:
        """Entries × rows. A missing value gives zeros; beyond the knots the spline goes straight on, for one gap."""
        x, knots = inputs[self.column].to_numpy().astype(np.float64), np.array(self.knots)
        present = ~np.isnan(x)
        x = np.where(present, x % self.cycle if self.cycle else x, knots[0])
        if self.steps or len(knots) == 1:
            place = np.searchsorted(knots, x).clip(max=len(knots) - 1)
            return place[None].astype(np.uint32), (present & (knots[place] == x))[None].astype(np.float64)
        edges = np.append(knots, knots[0] + self.cycle) if self.cycle else knots
        left = (np.searchsorted(edges, x, side="right") - 1).clip(0, len(edges) - 2)
        share = ((x - edges[left]) / np.diff(edges)[left]).clip(-1, 2)
        return np.stack([left, (left + 1) % len(knots)]).astype(np.uint32), np.stack([1 - share, share]) * present


@dataclass(frozen=True)
class Term:
    """The product of splines. Its `scale` is how large its coefficients are expected to be, against the others'."""

    splines: tuple[Spline, ...]
    scale: float = 1.0

    @property
    def name(self) -> str:
        return " × ".join(spline.column for spline in self.splines)

    @property
    def width(self) -> int:
        return int(np.prod([len(spline.knots) for spline in self.splines]))


def design(terms: Sequence[Term], inputs: pl.DataFrame) -> tuple[CodeTable, FloatTable]:
    """The columns and values of each row's entries. Column 0 is the intercept."""
    evaluate = functools.cache(lambda spline: spline.evaluate(inputs))
    columns, values, start = [np.zeros(inputs.height, np.uint32)], [np.ones(inputs.height)], 1
    for term in terms:
        entries: list[tuple[Any, Any]] = [(np.uint32(0), np.float64(term.scale))]
        for spline in term.splines:
            own = list(zip(*evaluate(spline), strict=True))
            entries = [
                (place * np.uint32(len(spline.knots)) + more, value * factor)
                for place, value in entries
                for more, factor in own
            ]
        columns += [place + np.uint32(start) for place, _ in entries]
        values += [value for _, value in entries]
        start += term.width
    return np.ascontiguousarray(np.array(columns).T), np.ascontiguousarray(np.array(values).T)


def shapes(terms: Sequence[Term], coefficients: Floats) -> pl.DataFrame:
    """Each term's effect at its knots."""
    places = np.full((3, len(coefficients) - 1), np.nan)
    widths = [term.width for term in terms]
    for term, start in zip(terms, np.cumsum([0, *widths]), strict=False):
        grids = np.meshgrid(*(spline.knots for spline in term.splines), indexing="ij")
        places[: len(grids), start : start + term.width] = np.reshape(grids, (len(grids), -1))
    names, scales = np.repeat([term.name for term in terms], widths), np.repeat([term.scale for term in terms], widths)
    return pl.DataFrame(
        {"term": names, **dict(zip("xyz", places, strict=True)), "effect": scales * coefficients[1:]}, nan_to_null=True
    )
