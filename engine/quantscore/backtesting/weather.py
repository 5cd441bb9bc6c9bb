"""One substation's weather, observed and as forecast, on the load's grid of times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from quantscore.backtesting.cache import digest
from quantscore.frames.columns import microseconds
from quantscore.frames.durations import DAY, HOUR
from quantscore.frames.visibility import Timing
from quantscore_kernels.native import Floats, Ints

Columns = dict[str, Floats]
# Buildings and habits answer to the weather of the last hours and days.
_TRAILING = {"temperature": {"4h": 4 * HOUR, "1d": DAY, "3d": 3 * DAY}, "irradiance": {"4h": 4 * HOUR, "1d": DAY}}
MEMORY = 3 * DAY
_LONGEST_GAP = 6 * HOUR


@dataclass(frozen=True)
class Observed:
    times: Ints
    values: Floats
    timing: Timing

    def on(self, grid: Ints, origin: int | None) -> Floats:
        """Interpolated between the observations that an origin can see, or between all."""
        seen = slice(None if origin is None else self.timing.visible(self.times, origin))
        return _interpolate(grid, self.times[seen], self.values[seen], max(_LONGEST_GAP, self.timing.period))


@dataclass(frozen=True)
class Issue:
    """One run of a weather forecast. The control is its first member."""

    times: Ints
    values: Mapping[str, np.ndarray]  # members × times

    @cached_property
    def digest(self) -> str:
        return digest(self.times, *self.values, *self.values.values())


@dataclass(frozen=True)
class Weather:
    variables: Sequence[str] = ()
    observed: Mapping[str, Observed] = field(default_factory=dict)
    issues: Sequence[Issue] = ()
    available: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # when each issue became visible
    members: int = 1
    perfect: bool = False

    def as_observed(self, grid: Ints, origin: int | None) -> Columns:
        return with_trailing_means({name: self._observed(name, grid, origin) for name in self.variables}, grid)

    def _observed(self, name: str, grid: Ints, origin: int | None) -> Floats:
        return self.observed[name].on(grid, origin) if name in self.observed else np.full(len(grid), np.nan)

    def latest_issue(self, origin: int) -> Issue | None:
        count = int(np.searchsorted(self.available, origin, side="right"))
        return self.issues[count - 1] if count else None

    def as_forecast(self, grid: Ints, origin: int, member: int | None) -> Columns:
        """What an origin knows: observations, then one member of the latest forecast or the mean of all."""
        issue, tracks = self.latest_issue(origin), {}
        for name in self.variables:
            track = self._observed(name, grid, origin)
            if issue:
                members = issue.values[name]
                values = _mean(members) if member is None else members[member % len(members)]
                present = ~np.isnan(values)
                track = np.where(np.isnan(track), _interpolate(grid, issue.times[present], values[present], DAY), track)
                known = ~np.isnan(track)
                track = _interpolate(grid, grid[known], track[known], DAY)
            tracks[name] = track
        return with_trailing_means(tracks, grid)

    def spread(self, name: str, grid: Ints, origin: int) -> Floats:
        """The ensemble's standard deviation."""
        if not (issue := self.latest_issue(origin)):
            return np.full(len(grid), np.nan)
        members = issue.values[name]
        return _interpolate(grid, issue.times, np.sqrt(_mean((members - _mean(members)) ** 2)), DAY)


def _mean(members: np.ndarray) -> Floats:
    present = (~np.isnan(members)).sum(axis=0)
    return np.where(present, np.nansum(members, axis=0, dtype=np.float64) / np.maximum(present, 1), np.nan)


def _interpolate(grid: Ints, times: Ints, values: Floats, longest_gap: int) -> Floats:
    if not len(times) or not len(grid):
        return np.full(len(grid), np.nan)
    near = slice(max(np.searchsorted(times, grid[0]) - 1, 0), np.searchsorted(times, grid[-1]) + 1)
    times, values = times[near], values[near]
    if np.diff(times).max(initial=0) <= longest_gap:
        return np.interp(grid, times, values, left=np.nan, right=np.nan)
    after = np.searchsorted(times, grid).clip(max=len(times) - 1)
    bridged = (times[after] == grid) | (times[after] - times[np.maximum(after - 1, 0)] <= longest_gap)
    return np.where(bridged, np.interp(grid, times, values, left=np.nan, right=np.nan), np.nan)


def input_names(variable: str) -> list[str]:
    return [variable, *(f"{variable}_{label}" for label in _TRAILING.get(variable, ()))]


def with_trailing_means(tracks: Columns, grid: Ints) -> Columns:
    columns = dict(tracks)
    for name, track in tracks.items():
        sums, counts = np.append(0, np.nancumsum(track)), np.append(0, np.cumsum(~np.isnan(track)))
        for label, length in _TRAILING.get(name, {}).items():
            start = np.searchsorted(grid, grid - length, side="right")
            columns[f"{name}_{label}"] = np.where(
                np.isnan(track), np.nan, (sums[1:] - sums[start]) / np.maximum(counts[1:] - counts[start], 1)
            )
    return columns


def observations(rows: pl.DataFrame, variables: Sequence[str], timing: Timing) -> dict[str, Observed]:
    rows, found = rows.sort("valid_time"), {}
    for name in variables:
        own = rows.filter(pl.col(name).is_finite())
        found[name] = Observed(microseconds(own["valid_time"]), own[name].cast(pl.Float64).to_numpy(), timing)
    return found


def issues(rows: pl.DataFrame, variables: Sequence[str]) -> tuple[Ints, list[Issue]]:
    """`member` counts from 0."""
    if not rows.height:
        return np.empty(0, np.int64), []
    rows = rows.sort("origin")
    (origins, starts), found = np.unique(microseconds(rows["origin"]), return_index=True), []
    valid, member = microseconds(rows["valid_time"]), rows["member"].to_numpy()
    columns = {name: rows[name].cast(pl.Float32).to_numpy() for name in variables}
    for own in map(slice, starts, [*starts[1:], rows.height]):
        times, place = np.unique(valid[own], return_inverse=True)
        values = {name: np.full((member[own].max() + 1, len(times)), np.nan, np.float32) for name in variables}
        for name, table in values.items():
            table[member[own], place] = np.where(np.isfinite(columns[name][own]), columns[name][own], np.nan)
        found.append(Issue(times, values))
    return origins, found
