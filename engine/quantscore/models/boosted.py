"""Boosted quantiles with XGBoost."""

from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl
import xgboost
from pydantic import PositiveFloat, PositiveInt

from quantscore.frames.columns import microseconds
from quantscore.frames.durations import DAY
from quantscore.models.adapter import BuiltIn, Training, weighted_quantiles
from quantscore_kernels.native import Floats, FloatTable

_FOLDS = 3


class Boosted(BuiltIn):
    """The `usual` recipe boosts every level on every pair of origin and valid time, most of which repeat a reading.

    The `fast` one boosts the centre on a sample of the pairs, cross-fitted by week. A few shallow rounds then learn
    the size of its out-of-fold errors, and the quantiles of the errors over that size give the shape.
    """

    libraries: ClassVar = ("xgboost",)
    recipe: Literal["fast", "usual"] = "fast"
    rounds: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    max_depth: PositiveInt = 6
    seed: int = 0
    loss: Literal["absolute", "squared"] = "absolute"  # squared is quicker, but a spell of bad readings misleads it
    pairs: PositiveInt = 2  # per reading
    _boosters: list[Any]
    _size: Any
    _shape: Floats
    _unit: float
    _names: list[str]

    @property
    def pairs_per_reading(self) -> int | None:
        return self.pairs if self.recipe == "fast" else None

    def fit(self, training: Training) -> None:
        inputs, self._names = training.inputs.to_numpy(), training.inputs.columns
        common = {"nthread": 1, "seed": self.seed, "max_depth": self.max_depth, "verbosity": 0}
        if self.recipe == "usual":
            settings = common | {
                "objective": "reg:quantileerror",
                "quantile_alpha": np.array(training.levels),
                "eta": self.learning_rate or 0.05,
            }
            self._boosters = [
                xgboost.train(
                    settings,
                    xgboost.QuantileDMatrix(inputs, training.target, weight=training.weights, nthread=1),
                    self.rounds or 500,
                )
            ]
        else:
            self._fit_fast(training, inputs, common | {"max_bin": 96})

    def _fit_fast(self, training: Training, inputs: FloatTable, common: dict[str, Any]) -> None:
        # XGBoost's thresholds are absolute, so it is given load in units of its own spread.
        self._unit = float(training.target.std()) or 1.0
        target, weights = training.target / self._unit, training.weights
        days = microseconds(training.keys["valid_time"]) // DAY
        fold = np.unique(days // 7 if np.ptp(days) >= 42 else days, return_inverse=True)[1] % _FOLDS
        centre = common | {"eta": self.learning_rate or 0.1, "min_child_weight": 20, "colsample_bynode": 0.5}
        centre["objective"] = f"reg:{self.loss}error"
        errors, self._boosters = np.empty(len(target)), []
        for held in (fold == index for index in np.unique(fold)):
            rest = xgboost.QuantileDMatrix(
                inputs[~held], target[~held], weight=weights[~held], nthread=1, max_bin=common["max_bin"]
            )
            self._boosters.append(xgboost.train(centre, rest, self.rounds or 300))
            errors[held] = target[held] - self._boosters[-1].inplace_predict(inputs[held])

        typical = float(np.median(np.abs(errors))) + 1e-9
        sizes = xgboost.QuantileDMatrix(
            inputs,
            np.abs(errors).clip(typical / 100, 10 * typical),
            weight=weights,
            nthread=1,
            max_bin=common["max_bin"],
        )
        self._size = xgboost.train(
            common | {"objective": "reg:gamma", "max_depth": 3, "eta": 0.15, "min_child_weight": 300}, sizes, 25
        )
        self._shape = weighted_quantiles(errors / self._size.inplace_predict(inputs), weights, training.levels)

    def predict(self, inputs: pl.DataFrame) -> FloatTable:
        values = inputs.to_numpy()
        centre: FloatTable = np.asarray(
            np.mean([booster.inplace_predict(values) for booster in self._boosters], axis=0, dtype=np.float64)
        )
        if self.recipe == "usual":
            return centre.reshape(len(values), -1)
        return self._unit * (centre[:, None] + self._size.inplace_predict(values)[:, None] * self._shape)

    def explain(self) -> pl.DataFrame:
        """Each input's share of the gain."""
        gains = [booster.get_score(importance_type="total_gain") for booster in self._boosters]
        total = np.array([sum(gain.get(f"f{index}", 0) for gain in gains) for index in range(len(self._names))], float)
        return pl.DataFrame({"term": self._names, "importance": total / (total.sum() or 1)}).sort(
            "importance", descending=True
        )
