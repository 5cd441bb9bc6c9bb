"""The plan file, as far as a backtest needs it. Every mistake is reported by its key."""

import difflib
import os
import tomllib
import zoneinfo
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictInt, ValidationError, model_validator

from quantscore.backtesting.site import holiday_calendar
from quantscore.errors import DataError, QuantscoreError, UsageError, first_line
from quantscore.frames.durations import DAY, MINUTE, Delay, Duration, Span
from quantscore.frames.levels import tidy_level
from quantscore.options import DEFAULT_LEVELS, MAX_LEVELS, Reading, Simulating, reject_unknown

MAX_ORIGINS = 1_000_000
MAX_HORIZON_DAYS = 1000
FILE_KEYS = ("load", "weather", "weather_forecast", "sites", "exclude")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _zone(name: str) -> str:
    return Reading(timezone=name).timezone or name


def _calendar(code: str) -> str:
    holiday_calendar(code, range(0))
    return code


class Data(Section):
    load: str | None = None
    simulate: dict[str, StrictInt] | None = None
    weather: str | None = None
    weather_forecast: str | None = None
    perfect_weather: bool = False
    sites: str | None = None
    exclude: str | None = None
    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    holidays: Annotated[str, AfterValidator(_calendar)] | None = None
    telemetry_delay: Delay = Span()
    weather_delay: Delay = Span()
    missing: tuple[float, ...] = ()
    period: Duration | None = None
    where: str | None = None
    columns: dict[str, str] = {}
    stamps: Literal["start", "end"] = "start"
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    repeated_hour: Literal["first", "second", "drop"] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str = "utf-8"

    @model_validator(mode="after")
    def _weather_is_honest(self) -> "Data":
        if self.simulate is not None:
            reject_unknown(self.simulate, (Simulating,))
            Simulating(**self.simulate)
            if given := [name for name in FILE_KEYS if getattr(self, name)]:
                raise ValueError(f"simulate makes its own {given[0]}. Keep one of the two")
        elif self.perfect_weather and (self.weather_forecast or not self.weather):
            raise ValueError(
                "perfect_weather stands `weather` in for a forecast. Give `weather`, and no `weather_forecast`"
            )
        return self

    @property
    def reading(self) -> Reading:
        names = ("timezone", "date_order", "repeated_hour", "decimal", "encoding")
        return Reading(column=self.columns, **{name: getattr(self, name) for name in names})  # type: ignore[arg-type]


class Backtest(Section):
    first_origin: datetime | date
    last_origin: datetime | date
    every: Duration = Span(fixed=DAY)
    horizon: Duration = Span(fixed=7 * DAY)
    levels: Annotated[
        tuple[Annotated[float, Field(ge=1e-6, le=1 - 1e-6)], ...], Field(min_length=1, max_length=MAX_LEVELS)
    ] = DEFAULT_LEVELS


class Plan(Section):
    data: Data
    backtest: Backtest
    holdout: date | None = None  # no reading from this day on is learned from or scored
    input_groups: dict[str, tuple[str, ...]] = {}
    arms: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]

    @model_validator(mode="after")
    def _origins_are_sound(self) -> "Plan":
        every, horizon = self.backtest.every, self.backtest.horizon
        if not self.data.load and self.data.simulate is None:
            raise ValueError("data.load: this key is needed, unless data.simulate makes up a network")
        if self.holdout and self.instant(self.holdout) <= self.first_origin:
            raise ValueError("study.holdout: it leaves nothing to score. Give a day after the first origin")
        if self.last_origin < self.first_origin:
            raise ValueError("backtest.last_origin is before first_origin. Swap them")
        if every.months or every.fixed < MINUTE or (self.last_origin - self.first_origin) // every.fixed >= MAX_ORIGINS:
            raise ValueError(
                f"backtest.every must be a fixed time, such as 6h or 7d, that gives under {MAX_ORIGINS:,} origins"
            )
        if horizon.length > MAX_HORIZON_DAYS * DAY:
            raise ValueError(f"backtest.horizon is over the limit of {MAX_HORIZON_DAYS:,} days")
        return self

    def instant(self, moment: date) -> int:
        moment = moment if isinstance(moment, datetime) else datetime(moment.year, moment.month, moment.day)
        if not 1900 <= moment.year < 2200:
            raise ValueError(f"the time {moment} is outside the years 1900 to 2199")
        return (
            round(moment.replace(tzinfo=moment.tzinfo or zoneinfo.ZoneInfo(self.data.timezone or "UTC")).timestamp())
            * 10**6
        )

    @property
    def first_origin(self) -> int:
        return self.instant(self.backtest.first_origin)

    @property
    def last_origin(self) -> int:
        first, last = self.first_origin, self.instant(self.backtest.last_origin)
        if self.holdout and last >= (barred := self.instant(self.holdout)) > first:
            return barred - 1 - (barred - 1 - first) % self.backtest.every.length
        return last

    @property
    def levels(self) -> tuple[float, ...]:
        return tuple(sorted(set(map(tidy_level, self.backtest.levels))))


@contextmanager
def at_key(key: str, model: type[BaseModel] | None = None) -> Iterator[None]:
    """Give a mistake its place in the plan."""
    try:
        yield
    except ValidationError as error:
        raise UsageError("\n".join(_describe(key, problem, model) for problem in error.errors()[:8])) from None
    except QuantscoreError:
        raise
    except (ValueError, TypeError) as error:
        raise UsageError(f"{key}: {first_line(error)}.") from error


def _section_in(annotation: Any) -> Any:
    """The section within a type such as dict[str, Section | None]."""
    if hasattr(annotation, "model_fields") and not get_args(annotation):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def _describe(key: str, problem: Mapping[str, Any], model: Any) -> str:
    place, message = (
        ".".join(filter(None, [key, *map(str, problem["loc"])])),
        problem["msg"].removeprefix("Value error, ").rstrip("."),
    )
    if problem["type"] == "extra_forbidden":
        for step in problem["loc"][:-1]:
            model = (
                _section_in(model.model_fields[step].annotation)
                if step in getattr(model, "model_fields", ())
                else model
            )
        known = [field.alias or name for name, field in getattr(model, "model_fields", {}).items()]
        close = difflib.get_close_matches(str(problem["loc"][-1]), known, n=1)
        message = "unknown key. " + (
            f"Did you mean '{close[0]}'?" if close else f"The keys here are: {', '.join(known) or 'none'}."
        )
        return f"{place}: {message}"
    return f"{place + ': ' if place else ''}{'this key is needed' if problem['type'] == 'missing' else message}."


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"it is not TOML in UTF-8: {first_line(error)}. Mend that place.") from error


@contextmanager
def in_plan(label: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{label}: {error}") from error


def located(folder: Path, name: str) -> str:
    """A path in a plan is relative to the plan."""
    return name if "://" in name else str(folder / os.path.expanduser(name))  # noqa: PTH111 (never raises)
