"""What a metric is made of. A measure is a number per row that is summed; a metric is a formula of such sums."""

import math
import pickle
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from quantscore.errors import UsageError, listing
from quantscore.frames.levels import level_name, level_weights, parse_level
from quantscore_kernels.losses import HINGE, Term

SCALE = pl.col("__scale")  # 100 / capacity in points, else 1


@dataclass(frozen=True)
class Measure:
    """Kernel terms over the quantiles, or any Polars expression over a batch."""

    name: str
    terms: tuple[Term, ...] = ()
    expression: pl.Expr | None = None
    needs: tuple[str, ...] = ()  # columns beyond the key, the quantiles, the actual and the capacity


@dataclass(frozen=True)
class Metric:
    name: str
    measures: tuple[Measure, ...]
    formula: Callable[..., Any] | None = None  # of the measures' means; without one, the first mean
    bounds: tuple[float, float] = (0.0, math.inf)
    best: float | None = 0.0  # the ideal value; arms rank by their distance from it
    summed: bool = False  # a sum over the rows, not a mean
    against_baseline: bool = False  # the formula takes the arm's means, then the baseline's
    median: bool = False  # the median of the measure: it has no totals, and so no interval
    beside: tuple[str, ...] = ()  # metrics that are always reported with it

    def __getstate__(self) -> dict[str, Any]:
        """Results travel between processes, and a formula is often a lambda."""
        import cloudpickle

        return {"pickled": cloudpickle.dumps(vars(self))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(pickle.loads(state["pickled"]))


@dataclass(frozen=True)
class Convention:
    """All that gives a metric's name its meaning. Totals are comparable only under the same convention."""

    levels: tuple[float, ...]
    weights: str
    units: str  # "points" or "load"
    has_mean: bool = False
    price: float = 0.0
    breach_ratio: float = 0.0

    def column(self, level: str | float, metric: str) -> int:
        """A level's place among the quantile columns."""
        value = parse_level(level) if isinstance(level, str) else level
        if value not in self.levels:
            wanted = level if isinstance(level, str) else level_name(level)
            raise UsageError(
                f"{metric} needs the level {wanted}. The frames have: {listing(map(level_name, self.levels))}."
            )
        return self.levels.index(value)

    def pinball_terms(self, kind: int = HINGE) -> tuple[Term, ...]:
        """The score: twice the weighted mean of the levels' pinball losses."""
        weights = 2 * level_weights(self.levels, self.weights)
        return tuple(Term(kind, i, weights[i] * level, weights[i] * (level - 1)) for i, level in enumerate(self.levels))


Definition = Callable[..., Metric]
DEFINITIONS: dict[str, Definition] = {}


def defines(*spellings: str) -> Callable[[Definition], Definition]:
    """Register `definition(convention, name, *levels)`. Each qNN in a spelling stands for a level."""

    def register(definition: Definition) -> Definition:
        DEFINITIONS.update(dict.fromkeys(spellings, definition))
        return definition

    return register


def find_definition(name: str) -> tuple[str, Definition, Sequence[str]] | None:
    for spelling, definition in DEFINITIONS.items():
        if match := re.fullmatch(spelling.replace("qNN", r"([qp][\d.]+)"), name):
            return spelling, definition, match.groups()
    return None


def mean_of(name: str, *terms: Term, **properties: Any) -> Metric:
    return Metric(name, (Measure(name, terms),), **properties)
