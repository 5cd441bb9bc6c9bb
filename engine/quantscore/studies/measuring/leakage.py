"""The leakage control: scramble all that one origin could not yet see, and look for a forecast that changes."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from quantscore.backtesting.arms import Fitted, Stored
from quantscore.backtesting.cache import Entry, digest
from quantscore.backtesting.data import Alteration, Dataset
from quantscore.backtesting.parts import Need, forecast_altered, with_members
from quantscore.backtesting.schedule import segments
from quantscore.backtesting.site import Site
from quantscore.backtesting.weather import Issue
from quantscore.frames.durations import DAY
from quantscore.frames.levels import level_name, levels_in
from quantscore.frames.visibility import as_times
from quantscore.studies.measuring.sources import Sources

_TOLERANCE = 1e-5  # of capacity, for the rounding of Float32
_MANY_ARMS = 20


@dataclass(frozen=True)
class Leakage:
    origin: str | None
    substations: list[str]
    rows: int  # compared, over all arms
    leaks: dict[str, str]  # arm to what shows it
    unchecked: list[str]


def check_leakage(sources: Sources) -> Leakage:
    data, arms = sources.data, sources.arms
    if not data:
        return Leakage(None, [], 0, {}, list(arms))
    if entry := sources.cache.get(key := digest(sources.key, "leakage", sources.design.about.seed)):
        return Leakage(**entry.facts)
    cut, random = _cut(data, sources), np.random.default_rng(sources.design.about.seed)
    start, end = cut - 7 * DAY, cut + data.plan.backtest.horizon.length + 1
    compared = pl.col("origin").to_physical().is_between(start, cut)
    clean = {arm: pl.scan_parquet(sources.frames[arm], glob=False).filter(compared) for arm in arms}
    present = next(iter(clean.values())).select(pl.col("substation").unique().sort()).collect().to_series().to_list()
    chosen = sorted(map(str, random.permutation(present or list(data.places))[: 1 if len(arms) > _MANY_ARMS else 2]))
    alteration = Alteration(functools.partial(_scrambled, cut), dict.fromkeys(chosen, ((start, end),)), cut)
    parts, rows, leaks, unchecked = forecast_altered(data, alteration, sources.cache, list(arms.values())), 0, {}, []
    for name, arm in arms.items():
        before = clean[name].filter(pl.col("substation").is_in(chosen)).collect()
        after = [frame.filter(compared) for frame in parts.frames(Need(arm))]
        members = [need.arm.source for need in with_members([Need(arm)])]
        if not before.height or not after or any(isinstance(source, Stored) for source in members):
            unchecked.append(name)
        if before.height and after:
            rows += before.height
            if changed := _changed(before, pl.concat(after, how="diagonal_relaxed")):
                leaks[name] = f"{changed:,} of {before.height:,} forecasts changed"
        for file in (
            file for source in members if isinstance(source, Fitted) for file in _load_in(source.keys.settings, data)
        ):
            leaks[name] = f"its settings hand it {file}, with the future in it"
    found = Leakage(f"{as_times(np.array([cut]))[0]:%Y-%m-%d %H:%M} UTC", chosen, rows, leaks, unchecked)
    sources.cache.put(key, Entry(vars(found)))
    return found


def _cut(data: Dataset, sources: Sources) -> int:
    """Near the middle, at a refit, and followed by origins of the same fit: where a leak has most ways in."""
    plan = data.plan
    origins = np.arange(plan.first_origin, plan.last_origin + 1, plan.backtest.every.length)
    origins = origins[len(origins) // 3 : 2 * len(origins) // 3 + 1]
    merit = -np.abs(np.linspace(-0.5, 0.5, len(origins)))
    for refit in {source.keys.refit for source in sources.parts if isinstance(source, Fitted)}:
        served = segments(plan, refit, 0)
        merit += np.isin(origins, [one.first for one in served]) - 100 * np.isin(origins, [one.last for one in served])
    return int(origins[merit.argmax()])


def _scrambled(cut: int, site: Site) -> Site:
    random, weather = np.random.default_rng(0), site.weather

    def noisy(values: np.ndarray, visible: int) -> np.ndarray:
        values = values.copy()
        size = np.abs(np.nan_to_num(values)).max(initial=1)
        values[..., visible:] = random.uniform(0, 2 * size, values[..., visible:].shape)
        return values

    # Perfect weather is a declared view of the future.
    observed = {
        name: one if weather.perfect else replace(one, values=noisy(one.values, one.timing.visible(one.times, cut)))
        for name, one in weather.observed.items()
    }
    issues = [
        issue if available <= cut else Issue(issue.times, {name: noisy(own, 0) for name, own in issue.values.items()})
        for issue, available in zip(weather.issues, weather.available, strict=True)
    ]
    return replace(
        site, load=noisy(site.load, int(site.visible(cut))), weather=replace(weather, observed=observed, issues=issues)
    )


def _changed(before: pl.DataFrame, after: pl.DataFrame) -> int:
    both = before.join(after, on=["substation", "origin", "valid_time"], how="left")
    gaps = ((pl.col(name) - pl.col(f"{name}_right")).abs() for name in map(level_name, levels_in(before.columns)))
    same = pl.max_horizontal(gaps) <= _TOLERANCE * pl.col("capacity")
    return int(both.select((~same).fill_null(True).sum()).item())


def _load_in(settings: Any, data: Dataset) -> Iterator[str]:
    """What a model reads by itself cannot be scrambled."""
    if isinstance(settings, Mapping | list | tuple):
        for value in settings.values() if isinstance(settings, Mapping) else settings:
            yield from _load_in(value, data)
    elif isinstance(settings, str) and "\0" not in settings:
        load = Path(data.path(str(data.plan.data.load))).resolve()
        if any(Path(path).resolve() == load for path in (settings, data.path(settings))):
            yield settings
