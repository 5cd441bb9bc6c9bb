"""Quantiles of the past periods most alike in weather and calendar, moved to the recent level."""

from typing import ClassVar

import numpy as np
import polars as pl
from pydantic import PositiveInt

from quantscore.models.adapter import BuiltIn, Training
from quantscore_kernels.native import FloatTable

# How much a difference of one standard deviation counts. Other weather counts a little, and lags not at all.
_LIKENESS = {
    "day_off": 2.0,
    "temperature": 1.5,
    "temperature_1d": 1.0,
    "season_cos": 0.8,
    "season_sin": 0.5,
    "lead_hours": 0.2,
}
_NO_LIKENESS = ("lag_", "recent_", "time_of_day", "weekday", "solar_")
_RIDGE = 0.03


def _described(inputs: pl.DataFrame) -> pl.DataFrame:
    if "day_of_year" not in inputs:
        return inputs
    angle = pl.col("day_of_year") * 2 * np.pi / 365.25
    return inputs.with_columns(season_cos=angle.cos(), season_sin=angle.sin()).drop("day_of_year")


class Analogue(BuiltIn):
    """Analogues come from the same time of day. A regression on all inputs, the recent load among them, moves each
    analogue's reading by what differs between its day and the day to forecast.
    """

    inputs: ClassVar = ("calendar", "lead", "weather", "lags")
    pairs_per_reading: ClassVar = 2
    analogues: PositiveInt = 100
    _training: Training

    def fit(self, training: Training) -> None:
        self._training = training

    def predict(self, inputs: pl.DataFrame) -> FloatTable:
        training, table = self._training, _described(self._training.inputs).fill_nan(None)
        centre, spread = table.mean().fill_null(0).to_numpy(), table.std().fill_null(0).to_numpy()
        past, future = (
            (rows.to_numpy().astype(np.float64) - centre) / np.where(spread > 0, spread, np.inf)
            for rows in (table, _described(inputs))
        )
        past = np.nan_to_num(past)
        likeness = np.array(
            [0 if name.startswith(_NO_LIKENESS) else _LIKENESS.get(name, 0.3) for name in table.columns]
        )
        past_hour, future_hour = (
            rows["time_of_day"].to_numpy() if "time_of_day" in rows else np.zeros(rows.height)
            for rows in (training.inputs, inputs)
        )
        quantiles = np.full((inputs.height, len(training.levels)), np.nan)
        # Rows that lack an input are compared and moved by the others alone.
        kinds, kind = np.unique(np.c_[future_hour, np.isnan(future)], axis=0, return_inverse=True)
        for index, (hour, *lacking) in enumerate(kinds):
            rows, known, used = (
                np.flatnonzero(kind == index),
                np.flatnonzero(past_hour == hour),
                ~np.array(lacking, bool),
            )
            if len(known):
                quantiles[rows] = self._from_analogues(
                    past[known][:, used], known, future[rows][:, used], likeness[used]
                )
        return quantiles

    def _from_analogues(
        self, past: FloatTable, known: np.ndarray, future: FloatTable, likeness: np.ndarray
    ) -> FloatTable:
        target, weights = self._training.target[known], self._training.weights[known] + 1e-12
        centred = past - np.average(past, axis=0, weights=weights)
        gram = centred.T @ (centred * weights[:, None]) + (_RIDGE * weights.sum() + 3 * weights.mean()) * np.eye(
            past.shape[1]
        )
        slopes = np.linalg.solve(gram, centred.T @ (target * weights))
        scaled = past * likeness
        # A row of little weight is a more distant analogue.
        distance = (scaled**2).sum(axis=1) - 2 * (future * likeness) @ scaled.T - np.log(weights)
        count = min(self.analogues, len(known))
        nearest = np.argpartition(distance, count - 1, axis=1)[:, :count]
        moved = (target - past @ slopes)[nearest] + (future @ slopes)[:, None]
        return np.quantile(moved, self._training.levels, axis=1, method="weibull").T
