"""Which column plays which role."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatch

from quantscore.errors import DataError, UsageError, listing, unknown
from quantscore.frames.levels import level_name, parse_level, parse_levels
from quantscore.options import Reading

Roles = Mapping[str, Sequence[str]]

SUBSTATION: Roles = {
    "substation": (
        *("time_series_id", "site", "location", "unique_id", "station", "series", "series_id", "site_id"),
        *("substation_id", "substation_name", "item_id"),
    )
}
TIME: Roles = {
    "valid_time": (
        *("time", "ds", "target_end_date", "timestamp", "datetime", "date", "target_time", "target_date"),
        *("valid_date", "value_date", "period_start", "start_time", "datum_von", "time_utc", "timestamp_utc"),
    ),
    "settlement_date": (),
    "settlement_period": (),
}
ORIGIN: Roles = {
    "origin": (
        *("power_fcst_init_time", "init_time", "issue_time", "cutoff", "forecast_date", "reference_date"),
        *("origin_date", "origin_time", "reference_time", "issued"),
    ),
    "lead_hours": (),
}
CAPACITY: Roles = {"capacity": ("capacity_mw", "effective_capacity_mw")}
MEMBER: Roles = {"member": ("ensemble_member", "realization", "sample_id")}
_OBSERVED = ("y", "observed", "actuals", "observation", "true_value", "observed_value", "actual_mw")

FORECAST: Roles = {
    **SUBSTATION,
    **ORIGIN,
    **TIME,
    **CAPACITY,
    **MEMBER,
    "actual": _OBSERVED,
    "mean": (),
    "arm": ("model", "model_id"),
    "level": ("quantile_level", "quantile", "output_type_id", "tau"),
    "value": ("predicted", "prediction", "forecast", "power_fcst", "yhat"),
}
TELEMETRY: Roles = {**SUBSTATION, **TIME, "actual": (*_OBSERVED, "load", "demand", "value", "mw", "power", "load_mw")}
CONDITIONS: Roles = {**SUBSTATION, **TIME}
_VARIABLES: Roles = {
    "temperature": ("temp", "t2m", "air_temperature", "temperature_2m"),
    "irradiance": ("radiation", "ghi"),
}
WEATHER: Roles = {**SUBSTATION, **TIME, **_VARIABLES}
WEATHER_FORECAST: Roles = {**WEATHER, **ORIGIN, **MEMBER}
EVENTS: Roles = {**SUBSTATION, "start": ("start_time", "from", "begin"), "end": ("end_time", "to", "until")}
SITES: Roles = {
    **SUBSTATION,
    **CAPACITY,
    "limit": ("limit_mw",),
    "threshold": ("tail_threshold",),
    "type": (),
    "latitude": ("lat",),
    "longitude": ("lon", "lng"),
    "timezone": ("tz",),
    "holidays": (),
}
LONG_ROLES = ("level", "member", "value")
_ALL_ROLES = {*FORECAST, *TELEMETRY, *EVENTS, *SITES, *WEATHER, "members"}
_ROLE_SYNONYMS = {"time": "valid_time", "load": "actual"}
_WIDE_MEMBER = re.compile(r"(m|member|ens|ensemble|ensemblemember|sample)\d+")


@functools.lru_cache(maxsize=4096)
def squeeze(name: str) -> str:
    """A name without its letter case, spaces or separators."""
    return re.sub(r"[\s_\-\ufeff]+", "", name).casefold()


@functools.lru_cache(maxsize=4096)
def _without_unit(name: str) -> str:
    return squeeze(re.sub(r"\s*[(\[][^()\[\]]*[)\]]\s*$", "", name))


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """The column that a user means by a name: itself, or the only one that differs in case or spacing alone."""
    alike = [column for column in columns if squeeze(column) == squeeze(name)]
    return name if name in alike else alike[0] if len(alike) == 1 else None


def chosen_columns(reading: Reading) -> list[tuple[str, str]]:
    """The role and the column of each --column."""
    pairs = []
    for pair in reading.column:
        role, _, name = (part.strip() for part in pair.partition("="))
        level = parse_level(role)
        role = level_name(level) if level else _ROLE_SYNONYMS.get(role.lower(), role.lower())
        if not level and role not in _ALL_ROLES:
            raise unknown("role", role, ["q50", *sorted(_ALL_ROLES)])
        pairs.append((role, name))
    return pairs


def match_roles(columns: Sequence[str], roles: Roles, reading: Reading, label: str) -> dict[str, str]:
    """Role to column. --column comes first, then the role's own name, then its other usual names."""
    mapping: dict[str, str] = {}
    for role, name in chosen_columns(reading):
        column = find_column(name, columns)
        applies = role in roles or (roles is FORECAST and parse_level(role))
        if column and applies and mapping.setdefault(role, column) != column:
            raise UsageError(f"--column gives both '{mapping[role]}' and '{column}' for {role} in {label}. Keep one.")
    if roles is FORECAST:
        by_level: dict[str, list[str]] = {}
        for column, level in parse_levels([column for column in columns if column not in mapping.values()]).items():
            by_level.setdefault(level_name(level), []).append(column)
        mapping |= {role: _only(found, role, label) for role, found in by_level.items() if role not in mapping}
    wide = any(map(parse_level, mapping))
    for role, aliases in roles.items():
        if (wide and role in LONG_ROLES) or (role == "lead_hours" and "origin" in mapping):
            continue
        free = [column for column in columns if column not in mapping.values()]
        own = [column for column in free if squeeze(column) == squeeze(role)]
        usual = set(map(squeeze, (role, *aliases)))
        found = own or [column for column in free if _without_unit(column) in usual]
        if role not in mapping and found:
            mapping[role] = _only(found, role, label)
    return mapping


def _only(found: Sequence[str], role: str, label: str) -> str:
    if len(found) > 1:
        raise DataError(
            f"{label}: {' and '.join(map(repr, found))} could each be {role}. "
            f"Say which with --column '{role}={found[0]}'."
        )
    return found[0]


def recognised(cells: Sequence[str], roles: Roles, reading: Reading) -> int:
    """How many of a row's cells are names that we know, which marks the header of a text file."""
    known = {squeeze(name) for role, aliases in roles.items() for name in (role, *aliases)}
    known |= {squeeze(name) for _, name in chosen_columns(reading)}
    return sum(
        bool({squeeze(cell), _without_unit(cell)} & known) or (cell.strip()[:1].isalpha() and bool(parse_level(cell)))
        for cell in cells
    )


def member_columns(columns: Sequence[str], reading: Reading) -> list[str]:
    """The columns of a wide ensemble: m01 or member_1 and so on, or those of --column members=."""
    patterns = [part for role, name in chosen_columns(reading) if role == "members" for part in name.split(",")]
    if patterns:
        return [column for column in columns if any(fnmatch(squeeze(column), squeeze(part)) for part in patterns)]
    numbered = [column for column in columns if _WIDE_MEMBER.fullmatch(squeeze(column))]
    return numbered if len(numbered) > 1 else []


def missing_role(role: str, label: str, columns: Iterable[str], other_way: str = "") -> DataError:
    return DataError(
        f"{label} has no {role} column. It has: {listing(columns)}. Name it with --column '{role}=NAME'{other_way}."
    )
