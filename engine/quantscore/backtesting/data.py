"""A plan's files, opened and checked once, and then handed out a substation at a time."""

import copy
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from quantscore.backtesting.plan import FILE_KEYS, Plan, located
from quantscore.backtesting.site import Place, Site, holiday_calendar
from quantscore.backtesting.weather import Weather, issues, observations
from quantscore.backtesting.weather_files import WeatherFile, open_weather, open_weather_forecast
from quantscore.errors import DataError, UsageError, listing
from quantscore.frames import names
from quantscore.frames.clocks import period_of, span_text
from quantscore.frames.columns import microseconds
from quantscore.frames.durations import DAY
from quantscore.frames.forecasts import LONE_SUBSTATION
from quantscore.frames.inputs import require_columns_found
from quantscore.frames.side_tables import open_events
from quantscore.frames.substations import BySubstation
from quantscore.frames.tables import NAME_TYPES, Table, require_one_clock
from quantscore.frames.telemetry import averaged, open_keyed, open_telemetry
from quantscore.frames.visibility import Timing, as_times
from quantscore.options import Reading

_SITES_KEPT = 8
_MOST_PERIODS = 20_000_000
_MICROSECOND = timedelta(microseconds=1)


class NoForecast(Exception):
    """One substation cannot be forecast. The others go on."""


def _unchanged(site: Site) -> Site:
    return site


@dataclass(frozen=True)
class Alteration:
    """Other readings than the files', for a control. Only the forecasts that it asks for are made."""

    change: Callable[[Site], Site] = _unchanged
    wanted: Mapping[str, Sequence[tuple[int, int]]] = field(default_factory=dict)  # rising stretches of valid time
    refit_from: int | None = None  # fits that serve this origin or a later one are not taken from other runs


class Dataset:
    alteration: Alteration

    def __init__(self, plan: Plan, folder: Path) -> None:
        self.plan, self.folder, data = plan, folder, plan.data
        reading = data.reading
        load = open_telemetry(
            self.path(str(data.load)), replace(reading, stamps=data.stamps), data.where, data.missing, lazy=True
        )
        self.observed = open_weather(self.path(data.weather), reading) if data.weather else None
        self.forecast = (
            open_weather_forecast(self.path(data.weather_forecast), reading) if data.weather_forecast else None
        )
        sites = open_keyed(self.path(data.sites), "the sites", names.SITES, reading, ()) if data.sites else None
        self.events, event_tables = open_events(self.path(data.exclude), reading) if data.exclude else ([], [])
        weather_tables = [file.table for file in (self.observed, self.forecast) if file]
        require_one_clock([load, *weather_tables, *(table for table in event_tables if not table.dated)], data.timezone)
        require_columns_found([load, *weather_tables, *event_tables, *filter(None, [sites])], reading)

        self.label, rows = load.label, load.rows
        if "substation" not in load.schema:
            named = {name for file in (self.observed, self.forecast) if file for name in file.substations}
            named |= set(sites.rows.collect()["substation"]) if sites and "substation" in sites.schema else set()
            if len(named) > 1:
                raise names.missing_role("substation", load.label, load.mapping.values())
            rows = rows.with_columns(substation=pl.lit(next(iter(named), LONE_SUBSTATION), NAME_TYPES["substation"]))
        self._readings = BySubstation(load.label, rows)
        self.places = self._places(sites)
        for file in filter(None, (self.observed, self.forecast)):
            if file.substations:
                self._require_overlap(file.table.label, file.substations)
        period = period_of(self._readings.of(self._readings.names[0]).lazy())
        if period and plan.backtest.horizon.length < (data.period.length if data.period else period // _MICROSECOND):
            raise UsageError(f"backtest.horizon: it is shorter than one period of {load.label}. Give a longer one.")
        self.__setstate__({"alteration": Alteration()})

    def __getstate__(self) -> dict[str, Any]:
        """A copy, here or on a worker, builds its own sites."""
        return vars(self) | {"_lock": None, "_sites": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._sites: OrderedDict[str, Site] = OrderedDict()
        self._lock = threading.Lock()

    def path(self, name: str) -> str:
        return located(self.folder, name)

    def altered(self, alteration: Alteration) -> "Dataset":
        other = copy.copy(self)
        other.places = {name: self.places[name] for name in alteration.wanted or self.places}
        other.alteration = alteration
        return other

    def last_origin(self, name: str) -> int:
        wanted = self.alteration.wanted
        return min(self.plan.last_origin, wanted[name][-1][1]) if wanted else self.plan.last_origin

    @property
    def files(self) -> list[str]:
        return [self.path(name) for key in FILE_KEYS if (name := getattr(self.plan.data, key))]

    @property
    def weather_file(self) -> WeatherFile | None:
        """Where the weather of the future comes from. Observed weather stands in only if the plan says so."""
        return self.observed if self.plan.data.perfect_weather else self.forecast

    @property
    def variables(self) -> tuple[str, ...]:
        return self.weather_file.variables if self.weather_file else ()

    @property
    def has_ensemble(self) -> bool:
        return self.forecast is not None and len(self.forecast.members) > 1

    @property
    def carried(self) -> list[str]:
        """The weather that every frame has beside its forecasts, for stages and slices."""
        known = "temperature" in self.variables
        observed = known and self.forecast and self.observed and "temperature" in self.observed.variables
        held = {
            "temperature": known,
            "temperature_sd": known and self.has_ensemble,
            "observed_temperature": observed,
            "irradiance": "irradiance" in self.variables,
        }
        return [name for name in held if held[name]]

    def _require_overlap(self, label: str, substations: Sequence[str]) -> None:
        if set(self._readings.names).isdisjoint(substations):
            raise DataError(
                f"{label} has {listing(substations, 3)}, but the load has {listing(self._readings.names, 3)}. "
                f"Make the names match."
            )

    def without_weather(self, name: str) -> list[str]:
        """The weather files that have nothing for this substation."""
        files = filter(None, (self.observed, self.forecast))
        return [file.table.label for file in files if file.substations and name not in file.substations]

    def _places(self, sites: Table | None) -> dict[str, Place]:
        data, places = self.plan.data, {}
        rows = (
            sites.rows.select(name for name in names.SITES if name in sites.mapping).collect().fill_nan(None).to_dicts()
            if sites
            else []
        )
        known = {row.get("substation"): row for row in rows}
        if sites and None not in known:
            self._require_overlap(sites.label, list(map(str, known)))
        for name in self._readings.names:
            row = {
                key: value
                for key, value in known.get(name, known.get(None, {})).items()
                if value is not None and key in Place.__annotations__
            }
            defaults: dict[str, Any] = {"timezone": data.timezone or "UTC", "holidays": data.holidays}
            places[name] = place = Place(name, **defaults | row)
            try:
                _check(place)
            except ValueError as error:
                raise DataError(
                    f"{sites.label if sites else 'The sites'}, {name}: {str(error).rstrip('.')}."
                ) from error
        return places

    def site(self, name: str) -> Site:
        with self._lock:
            if name not in self._sites:
                self._sites[name] = self.alteration.change(self._build(self.places[name]))
            self._sites.move_to_end(name)
            if len(self._sites) > _SITES_KEPT:
                self._sites.popitem(last=False)
            return self._sites[name]

    def _build(self, place: Place) -> Site:
        plan, rows = self.plan, self._readings.of(place.name)
        for events in self.events:
            rows = rows.with_columns(pl.when(pl.Series(events.find(rows) == events.edges[-1])).then("actual"))
        rows, period = self._regular(rows.sort("valid_time"))
        stamps, timing = microseconds(rows["valid_time"]), Timing(period, plan.data.telemetry_delay.length)
        end = plan.last_origin + plan.backtest.horizon.length + DAY
        if not 0 < (end - stamps[0]) // period < _MOST_PERIODS:
            raise NoForecast(f"its readings start on {rows['valid_time'][0]:%Y-%m-%d}, too far from the origins")
        times = np.arange(stamps[0], end, period)
        load, inside = (
            np.full(len(times), np.nan),
            stamps < min(end, plan.instant(plan.holdout) if plan.holdout else end),
        )
        load[(stamps[inside] - stamps[0]) // period] = rows["actual"].to_numpy()[inside]
        history = np.abs(load[: timing.visible(times, plan.first_origin)])
        capacity = place.capacity or (float(np.nanpercentile(history, 99)) if np.isfinite(history).any() else 0)
        if not capacity:
            raise NoForecast(
                "it has no reading above zero before the first origin to take a capacity from. Give one in the sites"
            )
        return Site(place, times, load, timing, self._weather(place.name), capacity)

    def _regular(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, int]:
        own, wanted = period_of(rows.lazy()), self.plan.data.period
        if own is None:
            raise NoForecast("its readings are too few, or have no regular period")
        period = wanted.length if wanted else own // _MICROSECOND
        if own // _MICROSECOND < period:
            rows = averaged(
                rows.lazy(), own, period * _MICROSECOND, as_times(np.zeros(1, np.int64))[0], "UTC"
            ).collect()
        if DAY % period or own // _MICROSECOND > period:
            raise NoForecast(f"its readings come every {span_text(own)}, which does not fit a day or data.period")
        phase = microseconds(rows["valid_time"]) % period
        if (astray := phase != phase[0]).any():
            raise NoForecast(
                f"its reading at {rows['valid_time'][int(astray.argmax())]} is off its {span_text(own)} grid. "
                f"Mend the stamps, or set a longer data.period"
            )
        return rows, period

    def _weather(self, name: str) -> Weather:
        data, variables = self.plan.data, self.variables
        weather = Weather(variables, perfect=data.perfect_weather)
        if self.observed and variables:
            rows = self.observed.of(name)
            timing = Timing((period_of(rows.lazy()) or timedelta(0)) // _MICROSECOND, data.telemetry_delay.length)
            weather = replace(weather, observed=observations(rows, [one for one in variables if one in rows], timing))
        if self.forecast:
            issued, found = issues(self.forecast.of(name), variables)
            weather = replace(
                weather, issues=found, available=issued + data.weather_delay.length, members=len(self.forecast.members)
            )
        return weather


def _check(place: Place) -> None:
    Reading(timezone=place.timezone)
    if place.holidays:
        holiday_calendar(place.holidays, range(0))
    if place.capacity is not None and not 0 < place.capacity < np.inf:
        raise ValueError(f"the capacity {place.capacity:g} is not above zero. Mend it or leave it empty")
    if abs(place.latitude or 0) > 90 or abs(place.longitude or 0) > 360:
        raise ValueError("the latitude or longitude is out of range. Give degrees")
