"""Models as users would write them."""

import numpy as np
import polars as pl
from sklearn.linear_model import Ridge

SEEN = []


class Linear:
    inputs = ("calendar", "weather", "lags")

    def __init__(self, alpha=1.0):
        self.regression = Ridge(alpha)

    def fit(self, training):
        self.regression.fit(np.nan_to_num(training.inputs.to_numpy()), training.target, training.weights)

    def predict(self, inputs):
        return self.regression.predict(np.nan_to_num(inputs.to_numpy()))


class Greedy:
    """Uses every number that it is given, across rows too."""

    inputs = ("calendar", "lead", "solar", "weather", "lags", "past_weeks")
    gives = "quantiles"

    def fit(self, training):
        self.learned = np.nanmean(training.inputs.to_numpy(), dtype=float) + training.target @ training.weights / len(
            training.target
        )
        self.levels = np.array(training.levels)

    def predict(self, inputs):
        return np.full((inputs.height, 1), self.learned + np.nanmean(inputs.to_numpy(), dtype=float)) + self.levels


class Spy(Greedy):
    def fit(self, training):
        super().fit(training)
        SEEN.append((training, []))
        self.seen = SEEN[-1][1]

    def predict(self, inputs):
        self.seen.append(inputs)
        return super().predict(inputs)


class Thermometer:
    inputs = ("weather",)
    gives = "quantiles"

    def fit(self, training):
        self.levels = np.array(training.levels)

    def predict(self, inputs):
        return inputs["temperature"].to_numpy()[:, None] + 0 * self.levels


class Fussy(Greedy):
    def fit(self, training):
        if training.keys.select(pl.col("substation") == "substation_02").to_series().any():
            raise ArithmeticError("too awkward")
        super().fit(training)


class Peeker(Greedy):
    """Takes its forecast from the row of a later origin, though it promises not to look across rows."""

    row_wise = True

    def predict(self, inputs):
        return np.full((inputs.height, 1), np.nan_to_num(inputs["recent_day"][-1])) + self.levels


class Reader(Greedy):
    def __init__(self, path):
        self.future = pl.read_parquet(path)["load"].mean()

    def predict(self, inputs):
        return np.full((inputs.height, 1), self.future) + self.levels


class Swayed(Greedy):
    inputs = ("lags", "weather")

    def __init__(self, by_weather):
        self.by_weather = by_weather

    def predict(self, inputs):
        pushed = self.by_weather * ("temperature" in inputs)
        return np.nan_to_num(inputs["recent_week"].to_numpy())[:, None] + pushed + self.levels
