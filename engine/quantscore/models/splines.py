"""A sparse design of linear splines and their products."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from quantscore_kernels.native import CodeTable, Floats, FloatTable
from quantscore_kernels.regression import Design

_CLOCK = "time_of_day"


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
        left = sum(
            (x >= edge for edge in edges[1:-1]), np.zeros(len(x), np.uint8)
        )  # quicker than a search among so few
        share = ((x - edges.take(left)) / np.diff(edges).take(left)).clip(-1, 2)
        right = left + 1
        if self.cycle:  # the lower knot comes first
            wraps = right == len(knots)
            left, right, share = np.where(wraps, 0, left), right - wraps, np.where(wraps, 1 - share, share)
        return np.stack([left, right]).astype(np.uint32), np.stack([1 - share, share]) * present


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


def design(terms: Sequence[Term], inputs: pl.DataFrame) -> Design:
    """Column 0 is the intercept. Rows are grouped by time of day, which is a term's last spline if it has one."""
    clock = inputs[_CLOCK].to_numpy() if _CLOCK in inputs else np.zeros(inputs.height)
    order = np.argsort(clock, kind="stable")
    times, starts = np.unique(clock[order], return_index=True)
    rows, groups = inputs[order], pl.DataFrame({_CLOCK: times})
    evaluate = functools.cache(lambda spline: spline.evaluate(rows))
    columns, values, places, factors, narrow, wide = [], [], [], [], 0, 0
    for term in (Term(()), *terms):
        hours = [spline for spline in term.splines[-1:] if spline.column == _CLOCK]
        own_places, own_factors = (
            hours[0].evaluate(groups) if hours else (np.zeros((2, len(times))), np.array([[1], [0]]))
        )
        knots = len(hours[0].knots) if hours else 1
        entries: list[tuple[Any, Any]] = [(np.uint32(0), np.float64(1))]
        for spline in term.splines[: len(term.splines) - len(hours)]:
            own = list(zip(*evaluate(spline), strict=True))
            entries = [
                (place * np.uint32(len(spline.knots)) + more, value * factor)
                for place, value in entries
                for more, factor in own
            ]
        columns += [np.broadcast_to(place + np.uint32(narrow), len(order)) for place, _ in entries]
        values += [np.broadcast_to(value, len(order)) for _, value in entries]
        places.append(wide + knots * np.arange(term.width // knots)[:, None] + own_places.T[:, None])
        factors.append(np.broadcast_to(term.scale * own_factors.T[:, None], places[-1].shape))
        narrow, wide = narrow + term.width // knots, wide + term.width
    spread = (np.concatenate(parts, axis=1).reshape(len(times), -1) for parts in (places, factors))
    return Design(
        order,
        np.append(starts, len(order)),
        np.array(columns),
        np.array(values),
        next(spread).astype(np.uint32, "C"),
        next(spread).astype(np.float64, "C"),
        wide,
    )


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
