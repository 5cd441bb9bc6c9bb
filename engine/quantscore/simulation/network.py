"""A made-up network: weather-driven demand with rooftop solar, and the troubles that real telemetry has."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
from scipy.signal import lfilter

from quantscore.simulation.weather import Sky, ensemble, sky, wander
from quantscore_kernels.native import Floats

ZONE = "Europe/London"
_TYPES = ("residential", "commercial", "mixed")


@dataclass(frozen=True)
class Network:
    substations: int
    days: int
    minutes: int
    members: int
    horizon_days: int
    seed: int
    start: date = date(2022, 1, 1)

    def times(self, minutes: int, more_days: int = 0) -> pl.Series:
        start = datetime(self.start.year, self.start.month, self.start.day, tzinfo=UTC)
        return pl.datetime_range(
            start, start + timedelta(self.days + more_days), timedelta(minutes=minutes), closed="left", eager=True
        )

    def substation(self, index: int) -> dict[str, pl.DataFrame]:
        """One substation's rows of each table. They do not depend on how many others there are."""
        random, name = np.random.default_rng([self.seed, 1, index]), f"substation_{index + 1:02d}"
        hours, times = self.times(60, self.horizon_days + 2), self.times(self.minutes)
        above = sky(hours, self.seed, index)
        capacity, kind = round(random.uniform(5, 30), 1), _TYPES[index % len(_TYPES)]
        expected, spread = _demand(times, hours, above, kind, random)
        per_day = 1440 // self.minutes
        drift = wander(random, len(times), 20 * per_day) * 0.015
        noise = spread * (0.8 * wander(random, len(times), per_day / 8) + 0.6 * random.standard_normal(len(times)))
        disturbance, events = _disturbances(random, len(times), per_day, awkward=index == 1)
        load = capacity * (expected + drift + noise + disturbance)
        for start in random.integers(0, len(times), self.days // 60):
            load[start : start + random.integers(1, per_day)] = np.nan
        sites = {"capacity": capacity, "type": kind, "latitude": above.latitude, "longitude": above.longitude}
        truth = {"expected": expected + drift, "noise_sd": spread, "disturbance": disturbance}
        spans = pl.DataFrame(
            events, {"start": pl.Int64, "end": pl.Int64, "kind": pl.String, "size": pl.Float64}, orient="row"
        )
        spans = spans.with_columns(
            (pl.col("start", "end") * timedelta(minutes=self.minutes) + times[0]).name.keep(), pl.col("size") * capacity
        )
        tables = {
            "load": pl.DataFrame({"time": times, "load": load.round(3)}, nan_to_null=True).drop_nulls(),
            "weather": pl.DataFrame({"time": hours, **above.columns}).head(self.days * 24),
            "sites": pl.DataFrame(sites),
            "events": spans.filter(kind="switching").select("start", "end"),
            "truth": pl.DataFrame({"time": times, **{column: capacity * values for column, values in truth.items()}}),
            "disturbances": spans,
        }
        if self.members:
            tables["weather_forecast"] = ensemble(hours, above, self.days, self.horizon_days, self.members, self.seed)
        return {
            title: table.select(pl.repeat(name, table.height, dtype=pl.String).alias("substation"), pl.all())
            for title, table in tables.items()
        }


def _demand(
    times: pl.Series, hours: pl.Series, above: Sky, kind: str, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Expected load and the size of its noise, as shares of capacity."""
    import holidays

    clock = times.dt.convert_time_zone(ZONE)
    hour = clock.dt.hour().to_numpy() + clock.dt.minute().to_numpy() / 60
    bank_holidays = list(holidays.country_holidays("GB", subdiv="ENG", years=clock.dt.year().unique().to_list()))
    off = ((clock.dt.weekday() > 5) | clock.dt.date().is_in(bank_holidays)).to_numpy()

    def bump(centre: float | Floats, width: float) -> Floats:
        return np.exp(-(((hour - centre) / width) ** 2))

    def at_times(hourly: Floats) -> Floats:
        return np.interp(times.to_physical().to_numpy(), hours.to_physical().to_numpy(), hourly)

    homes = 0.25 + 0.12 * bump(8 + 1.5 * off, 2) + 0.1 * bump(13, 4) + 0.25 * bump(18.5, 2.8)
    work = 0.25 + np.where(off, 0.1, 0.35) * bump(13, 4.5)
    share = {"residential": 0.9, "commercial": 0.15, "mixed": 0.55}[kind]
    temperature = above.columns["temperature"]
    felt = at_times(
        0.5 * temperature + 0.5 * lfilter([1 / 24], [1, -23 / 24], temperature - temperature[0]) + 0.5 * temperature[0]
    )
    heating = (
        random.uniform(0.008, 0.014)
        * np.logaddexp(0, 13 - felt)
        * (0.7 + 0.5 * bump(18, 5))
        * (1 + 0.03 * at_times(above.columns["wind_speed"]))
    )
    solar = random.uniform(0.05, 0.3) * at_times(above.columns["irradiance"]) / 1000
    cold_night = ((hour >= 18) | (hour < 6)) / (1 + np.exp(felt - 2))
    return share * homes + (1 - share) * work + heating - solar, 0.012 * (1 + 1.5 * cold_night) + 0.1 * solar


def _disturbances(
    random: np.random.Generator, count: int, per_day: int, awkward: bool
) -> tuple[Floats, list[tuple[int, int, str, float]]]:
    """Switching is logged; offsets that last for hours, and the awkward substation's steps, are not."""
    days, total, events = count // per_day, np.zeros(count), []
    kinds = [("switching", days // 180, (1, 10), (0.1, 0.25)), ("offset", days // 45, (0.3, 1.5), (0.03, 0.1))]
    for kind, number, lasting, sizes in [*kinds, *[("step", max(days // 120, 1), (40, 200), (0.05, 0.12))] * awkward]:
        for start in np.sort(random.integers(0, count, number)):
            end, size = (
                min(start + int(per_day * random.uniform(*lasting)), count),
                random.choice([-1, 1]) * random.uniform(*sizes),
            )
            total[start:end] += size
            events.append((int(start), int(end), kind, float(size)))
    return total, events
