"""InterpretML's explainable boosting machine, as an additive model of the mean."""

import warnings
from typing import Any, ClassVar

import numpy as np
import polars as pl
from interpret.glassbox import ExplainableBoostingRegressor
from pydantic import PositiveFloat, PositiveInt

from quantscore.models.adapter import BuiltIn, Training
from quantscore_kernels.native import Floats

# This is about plots that we do not draw.
warnings.filterwarnings("ignore", "Missing values detected", module="interpret")

_SEASON_CUTS = [46.0, 91.0, 137.0, 183.0, 228.0, 274.0, 320.0]
_WITH_TIME_OF_DAY = (
    "day_off",
    "weekday",
    "day_of_year",
    "temperature",
    "temperature_1d",
    "irradiance",
    "solar_elevation",
)


class Ebm(BuiltIn):
    inputs: ClassVar = ("calendar", "solar", "weather")
    libraries: ClassVar = ("interpret",)
    gives: ClassVar = "mean"
    rounds: PositiveInt = 100
    learning_rate: PositiveFloat = 0.3
    seed: int = 0
    _machine: Any

    def fit(self, training: Training) -> None:
        names = training.inputs.columns
        pairs = [
            (names.index("time_of_day"), names.index(name))
            for name in _WITH_TIME_OF_DAY
            if {name, "time_of_day"} <= set(names)
        ]
        self._machine = ExplainableBoostingRegressor(
            feature_names=names,
            # With fine bins, the day of the year would learn each past week by heart.
            feature_types=[_SEASON_CUTS if name == "day_of_year" else "continuous" for name in names],
            interactions=pairs or 0,
            max_bins=48,
            max_interaction_bins=24,
            max_rounds=self.rounds,
            learning_rate=self.learning_rate,
            max_leaves=4,
            min_samples_leaf=50,
            # A random validation set shares its days with the training rows, so it cannot tell when to stop.
            validation_size=0,
            outer_bags=1,
            smoothing_rounds=0,
            interaction_smoothing_rounds=0,
            n_jobs=1,
            random_state=self.seed,
        ).fit(training.inputs.to_numpy(), training.target, sample_weight=np.maximum(training.weights, 1e-12))

    def predict(self, inputs: pl.DataFrame) -> Floats:
        return self._machine.predict(inputs.to_numpy())

    def explain(self) -> pl.DataFrame:
        """Each term's effect from the lower edge of each bin on."""
        machine, parts = self._machine, []
        for features, scores in zip(machine.term_features_, machine.term_scores_, strict=True):
            cuts = (machine.bins_[feature][: len(features)][-1] for feature in features)
            edges = [
                np.append(machine.feature_bounds_[feature, 0], own) for feature, own in zip(features, cuts, strict=True)
            ]
            places = {axis: grid.ravel() for axis, grid in zip("xy", np.meshgrid(*edges, indexing="ij"), strict=False)}
            # The first and last bin of each axis are for missing and unseen values.
            effect = scores[(slice(1, -1),) * len(features)].ravel()
            parts.append(
                pl.DataFrame(
                    {
                        "term": " × ".join(machine.feature_names_in_[feature] for feature in features),
                        **places,
                        "effect": effect,
                    }
                )
            )
        return pl.concat(parts, how="diagonal")
