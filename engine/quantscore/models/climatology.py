"""Quantiles of past readings by month, time of day, and weekday or weekend, with neighbouring cells."""

from typing import ClassVar

import numpy as np
import polars as pl
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from quantscore.models.adapter import BuiltIn, Training, weighted_quantiles
from quantscore_kernels.native import FloatTable


def _cells(inputs: pl.DataFrame) -> FloatTable:
    month = (pl.col("day_of_year") / 30.5).floor()
    return inputs.select("time_of_day", month=month, weekend=pl.col("weekday") > 5).to_numpy().astype(np.float64)


def _around(values: FloatTable, centre: float, cycle: float) -> FloatTable:
    return np.abs((values - centre + cycle / 2) % cycle - cycle / 2)


class Climatology(BuiltIn):
    inputs: ClassVar = ("calendar",)
    needs: ClassVar = inputs
    neighbour_months: NonNegativeInt = 1
    neighbour_hours: NonNegativeFloat = 0.5
    least_readings: PositiveInt = 20
    _training: Training

    def fit(self, training: Training) -> None:
        self._training = training

    def predict(self, inputs: pl.DataFrame) -> FloatTable:
        training, known = self._training, _cells(self._training.inputs)
        wanted, which = np.unique(_cells(inputs), axis=0, return_inverse=True)
        quantiles = np.full((len(wanted), len(training.levels)), np.nan)
        for hour in np.unique(wanted[:, 0]):
            near = np.flatnonzero(_around(known[:, 0], hour, 24) <= self.neighbour_hours + 1e-3)
            for cell in np.flatnonzero(wanted[:, 0] == hour) if len(near) else ():
                # Where the cell is thin, reach to further months, and at last to the other kind of day.
                distance = _around(known[near, 1], wanted[cell, 1], 12) + 12 * (known[near, 2] != wanted[cell, 2])
                reach = max(self.neighbour_months, np.sort(distance)[: self.least_readings][-1])
                rows = near[distance <= reach]
                quantiles[cell] = weighted_quantiles(training.target[rows], training.weights[rows], training.levels)
        return quantiles[which]
