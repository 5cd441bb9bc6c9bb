"""A few made-up forecasts of a small network, whose ranking is known."""

from statistics import NormalDist

import numpy as np
import polars as pl

from quantscore.frames.levels import level_name
from quantscore.options import DEFAULT_LEVELS

_NOISE = 0.03  # of capacity
# Each arm's share of the weather that it foresees, its bias, and its stated spread over its true error.
_ARMS = {
    "climatology": (0.0, 0.0, 1.0),
    "weather_aware": (0.9, 0.0, 1.0),
    "overconfident": (0.9, 0.0, 0.5),
    "biased": (0.9, 0.02, 1.0),
}


def made_up_arms(seed: int = 0, substations: int = 3, days: int = 365) -> dict[str, pl.DataFrame]:
    """Half-hourly forecasts, issued each noon for the next day and night."""
    random, steps = np.random.default_rng(seed), np.arange(1, days * 48 + 1)
    capacity = random.uniform(5, 30, (substations, 1)).round(1)
    usual = 0.55 + 0.15 * np.sin(2 * np.pi * (steps / 48 + 0.1)) + 0.1 * np.cos(2 * np.pi * steps / (48 * 365))
    weather = np.repeat(random.normal(0, _NOISE, (substations, days)), 48, axis=1)
    start, half_hour = np.datetime64("2024-01-01T12:00", "us"), np.timedelta64(30, "m")
    keys = pl.DataFrame(
        {
            "substation": np.repeat([f"substation_{index + 1}" for index in range(substations)], len(steps)),
            "origin": np.tile(start + (steps - 1) // 48 * 48 * half_hour, substations),
            "valid_time": np.tile(start + steps * half_hour, substations),
            "actual": (capacity * (usual + weather + random.normal(0, _NOISE, weather.shape))).ravel(),
            "capacity": np.repeat(capacity, len(steps)),
        }
    ).with_columns(pl.col("origin", "valid_time").dt.replace_time_zone("UTC"))

    def forecast(foreseen: float, bias: float, confidence: float) -> pl.DataFrame:
        centre, spread = usual + foreseen * weather + bias, confidence * _NOISE * np.hypot(1, 1 - foreseen)
        return keys.with_columns(
            pl.Series(level_name(level), (capacity * (centre + spread * NormalDist().inv_cdf(level))).ravel())
            for level in DEFAULT_LEVELS
        )

    return {name: forecast(*traits) for name, traits in _ARMS.items()}
