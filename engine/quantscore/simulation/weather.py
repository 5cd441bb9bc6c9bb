"""Made-up weather for the English Midlands, and an ensemble forecast of it whose error grows with lead."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.signal import lfilter

from quantscore_kernels.native import Floats

_STEP_HOURS = 3
# The standard deviation that each variable's forecast error reaches at long leads; for irradiance, as a share.
_ERRORS = {
    "temperature": 3.0,
    "irradiance": 0.35,
    "wind_speed": 2.0,
    "humidity": 8.0,
    "pressure": 8.0,
    "rain": 0.2,
    "cloud": 0.25,
}


@dataclass(frozen=True)
class Sky:
    latitude: float
    longitude: float
    columns: dict[str, Floats]


def wander(random: np.random.Generator, shape: int | tuple[int, ...], memory: float) -> Floats:
    """Unit variance along the last axis, forgetting over `memory` steps."""
    kept, shocks = np.exp(-1 / memory), random.standard_normal(shape)
    shocks[..., 0] /= np.sqrt(1 - kept**2)
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], shocks)


def sky(hours: pl.Series, seed: int, place: int) -> Sky:
    """Nearly all of it is shared by the whole network."""
    region, here = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 2, place])
    latitude, longitude = round(here.uniform(52, 53.5), 3), round(here.uniform(-2.5, 0), 3)
    day, hour = hours.dt.ordinal_day().to_numpy().astype(float), hours.dt.hour().to_numpy().astype(float)

    def anomaly(memory: float) -> Floats:
        return 0.97 * wander(region, len(day), memory) + 0.24 * wander(here, len(day), memory)

    tilt, north = np.radians(-23.4 * np.cos(2 * np.pi * (day + 10) / 365.25)), np.radians(latitude)
    sun = np.sin(north) * np.sin(tilt) + np.cos(north) * np.cos(tilt) * np.cos(np.radians(15 * (hour - 12) + longitude))
    cloud = 1 / (1 + np.exp(-0.6 - 1.5 * anomaly(18)))
    season = np.cos(2 * np.pi * (day - 20) / 365.25)
    columns = {
        "temperature": 10
        - 6.5 * season
        + (4.5 - season - 3 * cloud) * np.cos(2 * np.pi * (hour - 14.5) / 24)
        + 3.2 * anomaly(96),
        "irradiance": 950 * sun.clip(0) * (1 - 0.75 * cloud),
        "wind_speed": 4 * np.exp(0.45 * anomaly(24)),
        "humidity": (65 + 20 * cloud + 6 * anomaly(12)).clip(0, 100),
        "pressure": 1018 - 10 * cloud + 8 * anomaly(72),
        "rain": (4 * (cloud - 0.85) + 0.2 * anomaly(3)).clip(0),
        "cloud": cloud,
    }
    return Sky(latitude, longitude, {name: values.round(2).astype(np.float32) for name, values in columns.items()})


def ensemble(hours: pl.Series, truth: Sky, days: int, horizon_days: int, members: int, seed: int) -> pl.DataFrame:
    """Issued each midnight. The control is the centre, and the truth lies as far from it as any other member."""
    random, leads = np.random.default_rng([seed, 3]), np.arange(0, 24 * (horizon_days + 1) + 1, _STEP_HOURS)
    shape = days, members, len(leads)
    issue, member, lead = np.meshgrid(24 * np.arange(days), np.arange(members), leads, indexing="ij")
    growth = (0.15 + 0.85 * (1 - np.exp(-leads / 130))) * np.exp(0.25 * random.standard_normal((days, 1, 1)))
    columns = {}
    for name, size in _ERRORS.items():
        error = size * growth * (wander(random, (days, 1, len(leads)), 16) + (member > 0) * wander(random, shape, 16))
        values = truth.columns[name][issue + lead]
        values = values * (1 + error) if name == "irradiance" else values + error
        columns[name] = (values if name == "temperature" else values.clip(0)).round(2).astype(np.float32).ravel()
    return pl.DataFrame(
        {
            "origin": hours.gather(issue.ravel()),
            "valid_time": hours.gather((issue + lead).ravel()),
            "member": member.ravel(),
            **columns,
        }
    )
