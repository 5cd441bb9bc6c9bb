"""One substation's readings and calendar on a regular grid of times, which reaches to the last horizon."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from quantscore.backtesting.cache import digest
from quantscore.backtesting.weather import Columns, Weather
from quantscore.frames.durations import DAY, HOUR
from quantscore.frames.visibility import Timing, as_times, local_clock
from quantscore_kernels.native import Floats, Ints


@dataclass(frozen=True)
class Place:
    name: str
    timezone: str
    capacity: float | None = None
    type: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    holidays: str | None = None


def holiday_calendar(code: str, years: range) -> np.ndarray:
    """Days since 1970, for a country such as NL or a part of one such as GB-ENG."""
    import holidays

    country, _, part = code.upper().partition("-")
    try:
        return np.array(sorted(holidays.country_holidays(country, subdiv=part or None, years=years)), "M8[D]").astype(
            np.int64
        )
    except NotImplementedError as error:
        raise ValueError(
            f"'{code}' is not a calendar of holidays ({error}). Write a code such as NL or GB-ENG"
        ) from error


@dataclass(frozen=True)
class Site:
    place: Place
    times: Ints
    load: Floats  # NaN where there is no reading
    timing: Timing
    weather: Weather
    capacity: float

    @cached_property
    def clock(self) -> Ints:
        return local_clock(self.times, self.place.timezone)

    @cached_property
    def observed(self) -> Columns:
        """All the weather that came to pass, visible or not."""
        return self.weather.as_observed(self.times, None)

    @cached_property
    def digest(self) -> str:
        observed = [part for one in self.weather.observed.values() for part in (one.times, one.values)]
        issues = self.weather.available, [issue.digest for issue in self.weather.issues], self.weather.perfect
        return digest(self.place, self.times[0], self.load, self.timing, self.capacity, *observed, *issues)

    def visible(self, origins: Ints | int) -> Ints:
        """How many of the grid's readings each origin can see."""
        return self.timing.visible(self.times, origins)

    def reading(self, index: Ints, visible: Ints) -> Floats:
        """The one way from a past reading to an input."""
        return np.where((index >= 0) & (index < visible), self.load[index.clip(0, len(self.load) - 1)], np.nan)

    def mean_reading(self, visible: Ints, count: int) -> Floats:
        """Of the last so many visible periods, if a quarter of them were read."""
        sums, counts = self._running
        start = np.maximum(visible - count, 0)
        read = counts[visible] - counts[start]
        return np.where(4 * read >= count, (sums[visible] - sums[start]) / np.maximum(read, 1), np.nan)

    def days_earlier(self, index: Ints, days: Ints | int) -> Ints:
        """The same clock time so many days before: the first if it came twice, the hour after if it never did."""
        slot = (self.clock[index] - days * DAY - self.clock[0]) // self.timing.period
        return np.where(slot >= 0, self._first_at_clock[slot.clip(0)], -1)

    @cached_property
    def readings_before(self) -> Ints:
        return self._running[1]

    @cached_property
    def _running(self) -> tuple[Floats, Ints]:
        return np.append(0, np.nancumsum(self.load)), np.append(0, np.cumsum(~np.isnan(self.load)))

    @cached_property
    def _first_at_clock(self) -> Ints:
        return np.searchsorted(
            np.maximum.accumulate(self.clock), np.arange(self.clock[0], self.clock.max() + 1, self.timing.period)
        )

    @cached_property
    def calendar(self) -> Columns:
        days, dates = self.clock // DAY, pl.Series(self.clock // DAY).cast(pl.Date)
        years = range(dates[0].year - 1, dates[-1].year + 2)
        holidays = holiday_calendar(self.place.holidays, years) if self.place.holidays else np.empty(0)
        holiday, weekday = np.isin(days, holidays), (days + 3) % 7 + 1
        since_december_20 = (dates.dt.offset_by("12d").dt.ordinal_day()).to_numpy()
        summer_time = as_times(self.times).dt.convert_time_zone(self.place.timezone).dt.dst_offset().dt.total_minutes()
        return {
            "time_of_day": self.clock % DAY / HOUR,
            "weekday": weekday,
            "day_of_year": dates.dt.ordinal_day().to_numpy(),
            "holiday": holiday,
            "day_off": holiday | (weekday > 5),
            "near_holiday": ~holiday & (np.isin(days - 1, holidays) | np.isin(days + 1, holidays)),
            "year_end": np.where(since_december_20 <= 15, since_december_20, 0),
            "summer_time": summer_time.to_numpy() > 0,
        }

    @cached_property
    def solar(self) -> Columns:
        """In degrees, at the middle of each period."""
        if self.place.latitude is None or self.place.longitude is None:
            return {}
        from pvlib import solarposition

        middle = self.times + self.timing.period // 2
        day = as_times(middle).dt.ordinal_day().to_numpy().astype(np.float64)
        hour_angle = (
            15 * (middle % DAY / HOUR - 12) + self.place.longitude + solarposition.equation_of_time_spencer71(day) / 4
        )
        angles = (
            np.radians(self.place.latitude),
            np.radians((hour_angle + 180) % 360 - 180),
            solarposition.declination_spencer71(day),
        )
        zenith = solarposition.solar_zenith_analytical(*angles)
        return {
            "solar_elevation": 90 - np.degrees(zenith),
            "solar_azimuth": np.degrees(solarposition.solar_azimuth_analytical(*angles, zenith)),
        }
