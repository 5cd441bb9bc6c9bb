"""Every option of scoring, once: the library's keywords and the command's flags are both made from these fields.

Nothing heavy is imported here, so that `--help` is instant.
"""

import dataclasses
import math
import zoneinfo
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, TypeVar

from quantscore.errors import UsageError, listing, unknown

MAX_RESAMPLES = 2_000_000
MAX_LEVELS = 1_999
MAX_SLICES = 1_000_000
DEFAULT_LEVELS = (0.01, 0.05, 0.10, 0.25, 0.40, 0.50, 0.60, 0.75, 0.90, 0.95, 0.99)

Table = Any  # a path, folder, glob or URL; a Polars or pandas frame; anything that exports an Arrow stream
Group = TypeVar("Group", bound="Options")


def option(default: Any, text: str, value: str = "", choices: str = "") -> Any:
    """A field with its help text. A tuple as default means that the option can be repeated."""
    return dataclasses.field(default=default, metadata={"help": text, "value": value, "choices": choices.split()})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Options:
    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, choices = getattr(self, field.name), field.metadata["choices"]
            if field.default == ():
                if isinstance(value, Mapping):
                    value = [f"{key}={item}" for key, item in value.items()]
                object.__setattr__(self, field.name, (value,) if isinstance(value, str) else tuple(value or ()))
            elif choices and value is not None and value not in choices:
                raise UsageError(f"{flag(field.name)} cannot be '{value}'. Choose from: {listing(choices)}.")
            elif isinstance(value, float) and not math.isfinite(value):
                raise UsageError(f"{flag(field.name)} is {value}. Give a finite number.")

    def numbers(self, name: str) -> tuple[float, ...]:
        """An option's rising numbers, given as a sequence or with commas between them."""
        value = getattr(self, name)
        try:
            found = tuple(float(part) for part in (value.split(",") if isinstance(value, str) else value))
        except (TypeError, ValueError):
            found = ()
        if not found or not all(0 <= number < 1e6 for number in found) or found != tuple(sorted(set(found))):
            raise UsageError(f"{flag(name)} is '{value}'. Give rising numbers from 0, with commas between them.")
        return found

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        values = {field.name: (getattr(self, field.name), field.default) for field in dataclasses.fields(self)}
        return {name: new for name, (new, old) in values.items() if not _plain(new) or new != old}


def _plain(value: Any) -> bool:
    return value is None or isinstance(value, str | int | float | tuple)


@dataclass(frozen=True)
class Reading(Options):
    """Reading files"""

    column: tuple[str, ...] = option((), "Say which column plays a role, as in 'q50=Day-ahead forecast'.", "ROLE=NAME")
    timezone: str | None = option(None, "The calendar's zone, and that of times without one. Default: UTC.", "ZONE")
    stamps: str = option("start", "Which end of its period a time stamp marks.", choices="start end")
    date_order: str | None = option(None, "How to read a date such as 01/02/03.", choices="dmy mdy ymd")
    repeated_hour: str | None = option(
        None, "Clock times that came twice, where row order cannot tell.", choices="first second drop"
    )
    decimal: str | None = option(None, "The decimal mark, where a file leaves it open.", choices="point comma")
    encoding: str = option("utf-8", "The encoding of text files, such as cp1252 or utf-16.", "NAME")
    levels: Any = option(None, "Levels to take from ensemble members, such as 0.1,0.5,0.9.", "LIST")

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            zoneinfo.ZoneInfo(self.timezone or "UTC")
        except (KeyError, ValueError, OSError):
            raise UsageError(f"'{self.timezone}' is not a time zone. Use a name such as Europe/London.") from None
        for pair in self.column:
            if not all(part.strip() for part in pair.partition("=")):
                raise UsageError(f"--column '{pair}' is not ROLE=NAME. Write it like 'actual=Total Load'.")


@dataclass(frozen=True)
class Selection(Options):
    """Choosing rows"""

    actuals: Table = option(None, "Observed values by substation and time. Replaces the frames' own.", "FILE")
    actuals_where: str | None = option(None, "Keep these rows of --actuals, as in \"unit = 'MW'\".", "SQL")
    actuals_stamps: str | None = option(None, "As --stamps, for --actuals alone.", choices="start end")
    finer_actuals: str | None = option(
        None, "Actuals finer than the forecasts: average them, or match the stamp.", choices="mean exact"
    )
    capacity: Table = option(None, "What results are a percentage of.", "FILE|NUMBER|p99")
    where: str | None = option(None, "Keep these rows, as in 'lead_hours <= 24 AND hour >= 18'.", "SQL")
    conditions: Table = option(None, "Variables to join on by substation and date or time.", "FILE")
    exclude: Table = option(None, "Events to leave out: substation, start, end.", "FILE")
    rows: str = option("common", "Score the rows that all arms share, or each arm's own.", choices="common own")
    sort_quantiles: bool = option(False, "Sort crossing quantiles before scoring.")

    @property
    def tables(self) -> list[Table]:
        return [self.actuals, self.capacity, *self.condition_tables, self.exclude]

    @property
    def condition_tables(self) -> list[Table]:
        given = self.conditions
        return given if isinstance(given, list) else [] if given is None else [given]


@dataclass(frozen=True)
class Measuring(Options):
    """What to measure"""

    metric: tuple[str, ...] = option((), "Default: score, mae and the central coverage nearest 90%.", "NAME")
    by: tuple[str, ...] = option(
        (), "Slice by substation, lead, month, season, hour_band, a column, temperature:2...", "KEY"
    )
    block: str | None = option(None, "What is resampled: month (default), week, day, 6mo or a column.", "BLOCK")
    weights: str | None = option(None, "How levels weigh in the score. Default: equal.", choices="equal mass")
    units: str | None = option(None, "Default: points where there is a capacity.", choices="points load")
    lead_bands: Any = option(None, "Upper edges of --by lead in hours. Default: 24,72,120,168 and on.", "LIST")
    tail_threshold: Table = option(None, "For tail_score: the threshold in load units.", "FILE|NUMBER")
    limit: Table = option(None, "For avoidable_cost: the limit in load units; negative for export.", "FILE|NUMBER")
    limit_fraction: float = option(0.9, "Without --limit: this share of the largest earlier reading.", "SHARE")
    price: float = option(2000.0, "For avoidable_cost: the price per MWh curtailed.", "NUMBER")
    breach_ratio: float = option(20.0, "For avoidable_cost: how many times dearer a breach is.", "NUMBER")
    cost_leads: Any = option("12,36", "For avoidable_cost: the window of leads in hours.", "FROM,TO")


@dataclass(frozen=True)
class Comparing(Options):
    """Comparing arms"""

    baseline: str | None = option(None, "The arm that others are set against. Default: the first.", "ARM")
    contrast: tuple[str, ...] = option((), "A planned pair, 'A - B'. The level is split across pairs.", "PAIR")
    ratio: tuple[str, ...] = option((), "The share of a gap, '(A - B) / (C - B)', or '1 - (A - B) / (C - B)'.", "RATIO")
    margin: float | None = option(None, "Test that each arm is no worse than this, one-sided.", "NUMBER")
    bar: float | None = option(None, "Give each value's chance of being at or above this.", "NUMBER")
    best: bool = option(False, "Mark the arms that cannot be told from the best.")
    influence: bool = option(False, "Show each difference without each month and each substation.")
    pool: str = option("rows", "Weigh every row, or every substation, equally.", choices="rows substations")
    interval: str = option("calibrated", "How intervals are made.", choices="calibrated percentile")
    level: float = option(95.0, "The intervals' level in percent.", "PERCENT")
    resamples: int = option(20_000, "Resamples of whole blocks.", "N")
    seed: int = option(0, "The seed of the resamples.", "N")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 < self.level < 100:
            raise UsageError(f"--level is {self.level:g}. Give a percentage between 1 and 100, such as 95.")
        if not isinstance(self.resamples, int) or not 1 <= self.resamples <= MAX_RESAMPLES:
            raise UsageError(f"--resamples is {self.resamples}. Give a whole number from 1 to {MAX_RESAMPLES:,}.")
        if not hasattr(self.seed, "__index__") or self.seed < 0:
            raise UsageError(f"--seed is {self.seed}. Give a whole number from 0.")


@dataclass(frozen=True)
class Printing(Options):
    """Output"""

    format: str | None = option(
        None, "Default: by the ending of --output, else table.", choices="table csv json markdown"
    )
    output: Any = option(None, "Write the result here instead of printing it.", "FILE")

    @property
    def chosen_format(self) -> str:
        endings = {".csv": "csv", ".json": "json", ".md": "markdown"}
        return self.format or endings.get(PurePath(self.output or "").suffix.lower(), "table")


@dataclass(frozen=True)
class Writing(Printing):
    """Output"""

    save_totals: Any = option(None, "Keep the block totals, which `qs score` takes in place of frames.", "FILE")


@dataclass(frozen=True)
class Publishing(Options):
    """The page"""

    output: Any = option(None, "report.html, or report.md with SVG files beside it.", "FILE")
    against: str | None = option(None, "Chart residual and coverage against this. Default: temperature.", "KEY")
    save_totals: Any = option(None, "Keep the block totals that the charts come from.", "FILE")


@dataclass(frozen=True)
class Running(Options):
    """Many machines"""

    cluster: str | None = option(None, "Run on the Dask scheduler at this address.", "ADDRESS")


@dataclass(frozen=True)
class Blending(Options):
    """Blending"""

    drop_one: bool = option(False, "Also blend without each member in turn.")
    per_substation: bool = option(False, "Choose weights for each substation, not across all.")
    telemetry_delay: Any = option(
        None, "When readings became visible, such as 3h30m. Default: as in their backtest, else 0.", "TIME"
    )


@dataclass(frozen=True)
class Simulating(Options):
    """The network"""

    substations: int = option(4, "The second has unannounced steps.", "N")
    days: int = option(730, "From 1 January 2022.", "N")
    minutes: int = option(30, "The period of the readings.", "N")
    members: int = option(11, "Of the weather ensemble. With 0, the plan uses perfect weather.", "N")
    horizon_days: int = option(7, "How far the weather forecasts and the plan reach.", "N")
    seed: int = option(0, "The same seed gives the same network.", "N")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, (least, most) in _NETWORK_LIMITS.items():
            if not least <= getattr(self, name) <= most:
                raise UsageError(f"{flag(name)} is {getattr(self, name)}. Give from {least} to {most:,}.")
        if 60 % self.minutes:
            raise UsageError(f"--minutes is {self.minutes}. Give a number that divides an hour.")


_NETWORK_LIMITS = {
    "substations": (1, 10_000),
    "days": (30, 7320),
    "minutes": (1, 60),
    "members": (0, 101),
    "horizon_days": (1, 16),
    "seed": (0, 2**63),
}
REPORT_OPTIONS: tuple[type[Options], ...] = (Publishing, Measuring, Selection, Comparing, Reading)
BLEND_OPTIONS: tuple[type[Options], ...] = (Blending, Reading)
SCORE_OPTIONS: tuple[type[Options], ...] = (Measuring, Selection, Comparing, Writing, Reading, Running)
CHECK_OPTIONS: tuple[type[Options], ...] = (Selection, Printing, Reading)


def reject_unknown(given: Mapping[str, Any], groups: tuple[type[Options], ...]) -> None:
    known = [field.name for group in groups for field in dataclasses.fields(group)]
    for name in given.keys() - set(known):
        raise unknown("option", name, known)


def take(group: type[Group], given: Mapping[str, Any]) -> Group:
    """One group's share of a call's keywords."""
    return group(**{field.name: given[field.name] for field in dataclasses.fields(group) if field.name in given})
