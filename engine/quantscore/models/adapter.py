"""What a model is. Schedules, weights, inputs and visibility are settled before a model is called."""

import importlib
import inspect
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, TypeVar, cast

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict

from quantscore_kernels.native import Floats

Shared = TypeVar("Shared")
DEFAULT_INPUTS = ("calendar", "lead", "solar", "weather", "lags")
BUILT_IN = {
    "manual_heuristic": "manual_heuristic:ManualHeuristic",
    "climatology": "climatology:Climatology",
    "xgboost": "boosted:Boosted",
    "gam": "gam:Gam",
    "ebm": "ebm:Ebm",
    "analogue": "analogue:Analogue",
}


@dataclass(frozen=True, eq=False)
class Training:
    """All that a model may learn from: only what was visible at the origin of the fit."""

    inputs: pl.DataFrame  # Float32 columns; NaN where a value is missing
    target: Floats
    weights: Floats  # with a mean of 1
    keys: pl.DataFrame  # substation, origin, valid_time
    levels: tuple[float, ...]
    _of_rows: dict[Hashable, Any] = field(default_factory=dict)
    _of_weights: dict[Hashable, Any] = field(default_factory=dict)

    def shared(self, name: Hashable, compute: Callable[[], Shared], weighted: bool) -> Shared:
        """Work done once for all arms that train on these rows; if `weighted`, with these weights too."""
        done = self._of_weights if weighted else self._of_rows
        if name not in done:
            done[name] = compute()
        return done[name]


class Model(Protocol):
    """Made anew for each fit, with the arm's `settings` as keywords. docs/backtests.md lists the optional extras."""

    def fit(self, training: Training) -> None: ...

    def predict(self, inputs: pl.DataFrame) -> ArrayLike:
        """A mean for each row, or rows × levels of quantiles."""


class BuiltIn(BaseModel):
    """Our own models: their fields are their settings."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    row_wise: ClassVar[bool] = True
    gives: ClassVar[Literal["mean", "quantiles"]] = "quantiles"


def model_class(name: str, folder: Path | None = None) -> type[Model]:
    """A built-in model, or `package.module:Class`, which may lie in the plan's folder."""
    module, _, attribute = (f"quantscore.models.{BUILT_IN[name]}" if name in BUILT_IN else name).partition(":")
    if not attribute:
        raise ValueError(
            f"there is no model '{name}'. Choose from {', '.join(BUILT_IN)}, or write package.module:Class"
        )
    if name not in BUILT_IN:
        sys.path += [place for place in (str(folder or Path.cwd()), str(Path.cwd())) if place not in sys.path]
        importlib.invalidate_caches()
    try:
        found = getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise ValueError(
            f"'{name}' cannot be imported ({type(error).__name__}: {error}). Install it, or put it beside the plan"
        ) from error
    if not inspect.isclass(found) or not all(callable(getattr(found, method, None)) for method in ("fit", "predict")):
        raise ValueError(f"'{name}' is not a model. Write a class with the methods fit and predict")
    return cast(type[Model], found)


def weighted_quantiles(values: Floats, weights: Floats, levels: ArrayLike) -> Floats:
    """For each level, the least value that minimises the weighted pinball loss."""
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    return values[order[np.searchsorted(cumulative, np.asarray(levels) * cumulative[-1]).clip(max=len(values) - 1)]]
