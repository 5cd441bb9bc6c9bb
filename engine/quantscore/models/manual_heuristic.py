"""What a control engineer would do by hand: look at the same time of week, lately and a year ago."""

from typing import ClassVar

import numpy as np
import polars as pl

from quantscore.models.adapter import BuiltIn, Training
from quantscore_kernels.members import member_quantiles
from quantscore_kernels.native import FloatTable


class ManualHeuristic(BuiltIn):
    inputs: ClassVar = ("past_weeks",)
    needs: ClassVar = inputs
    learns: ClassVar = False
    _levels: tuple[float, ...]

    def fit(self, training: Training) -> None:
        self._levels = training.levels

    def predict(self, inputs: pl.DataFrame) -> FloatTable:
        return member_quantiles(
            [np.ascontiguousarray(column.to_numpy()) for column in inputs.select(r"^week_\d+$")], self._levels
        ).T
