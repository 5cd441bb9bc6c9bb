"""The table that a model sees, for pairs of origin and valid time. Each row holds only what its origin could see."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from quantscore.backtesting.site import Site
from quantscore.backtesting.weather import MEMORY, Columns, input_names
from quantscore.frames.durations import DAY, HOUR
from quantscore_kernels.native import Ints

GROUPS = ("calendar", "lead", "solar", "weather", "lags", "past_weeks")
FROM_READINGS = {"lags", "past_weeks"}
FROM_ORIGIN = {"lead", *FROM_READINGS}
IN_LOAD_UNITS = r"^(lag|recent|week)_.*$"
_STALE = 3 * HOUR


@dataclass(frozen=True)
class Pairs:
    origin: Ints
    index: Ints  # of the valid time in the site's grid

    def __getitem__(self, rows: np.ndarray | slice) -> "Pairs":
        return Pairs(self.origin[rows], self.index[rows])


def forecast_pairs(site: Site, origins: Ints, horizon: int) -> Pairs:
    """Each origin's valid times: after it, up to the horizon."""
    first, end = (np.searchsorted(site.times, origins + reach, side="right") for reach in (0, horizon))
    counts = end - first
    return Pairs(np.repeat(origins, counts), np.arange(counts.sum()) + np.repeat(end - np.cumsum(counts), counts))


def inputs(site: Site, pairs: Pairs, groups: Sequence[str], variables: Sequence[str], weather: Columns) -> pl.DataFrame:
    """`weather` has a value for each pair, and `variables` says which of it to use."""
    columns: Columns = {}
    if "calendar" in groups:
        columns |= {name: values[pairs.index] for name, values in site.calendar.items()}
    if "lead" in groups:
        columns["lead_hours"] = (site.times[pairs.index] - pairs.origin) / HOUR
    if "solar" in groups:
        columns |= {name: values[pairs.index] for name, values in site.solar.items()}
    columns |= {name: weather[name] for variable in variables for name in input_names(variable)}
    if "lags" in groups:
        columns |= _lags(site, pairs)
    if "past_weeks" in groups:
        visible, weeks = site.visible(pairs.origin), _cycles_back(site, pairs, 7)
        back = [*(weeks + extra for extra in range(6)), *range(49, 56)]
        columns |= {
            f"week_{place + 1}": site.reading(site.days_earlier(pairs.index, 7 * count), visible)
            for place, count in enumerate(back)
        }
    return pl.DataFrame({name: values.astype(np.float32) for name, values in columns.items()})


def _cycles_back(site: Site, pairs: Pairs, days: int) -> Ints:
    """How many days or weeks lie between each valid time and the latest visible period at the same clock time."""
    visible = site.visible(pairs.origin)
    cycles = np.maximum((pairs.index - visible) * site.timing.period // (days * DAY), 1)
    for _ in range(2):
        cycles += site.days_earlier(pairs.index, days * cycles) >= visible
    return cycles


def _lags(site: Site, pairs: Pairs) -> Columns:
    visible, period = site.visible(pairs.origin), site.timing.period
    latest = np.full(len(visible), np.nan)
    for back in range(1, max(_STALE // period, 1) + 1):
        latest = np.where(np.isnan(latest), site.reading(visible - back, visible), latest)
    days, weeks = _cycles_back(site, pairs, 1), _cycles_back(site, pairs, 7)
    daily = np.array([site.reading(site.days_earlier(pairs.index, days + extra), visible) for extra in range(7)])
    read = (~np.isnan(daily)).sum(axis=0)
    return {
        "lag_latest": latest,
        "lag_day": daily[0],
        "lag_week": site.reading(site.days_earlier(pairs.index, 7 * weeks), visible),
        "recent_time_of_day": np.where(read, np.nansum(daily, axis=0) / np.maximum(read, 1), np.nan),
        "recent_day": site.mean_reading(visible, DAY // period),
        "recent_week": site.mean_reading(visible, 7 * DAY // period),
    }


def observed_weather(site: Site, pairs: Pairs, origin: int | None) -> Columns:
    columns = (
        site.observed
        if origin is None
        else site.weather.as_observed(site.times[: pairs.index.max(initial=0) + 1], origin)
    )
    return {name: values[pairs.index] for name, values in columns.items()}


def forecast_weather(site: Site, pairs: Pairs, member: int | None, with_spread: bool = False) -> Columns:
    """As each pair's origin knew it."""
    weather = site.weather
    if weather.perfect or not weather.variables:
        return observed_weather(site, pairs, None)
    names = [name for variable in weather.variables for name in input_names(variable)] + [
        "temperature_sd"
    ] * with_spread
    columns, order = {name: np.empty(len(pairs.index)) for name in names}, np.argsort(pairs.origin, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(pairs.origin[order])) + 1) if len(order) else ():
        origin = int(pairs.origin[rows[0]])
        # A day past the last valid time, so that a value does not depend on which others were asked for.
        start, end = np.searchsorted(site.times, [origin - MEMORY, site.times[pairs.index[rows].max()] + DAY])
        tracks = weather.as_forecast(site.times[start:end], origin, member)
        if with_spread:
            tracks["temperature_sd"] = weather.spread("temperature", site.times[start:end], origin)
        for name in names:
            columns[name][rows] = tracks[name][pairs.index[rows] - start]
    return columns
