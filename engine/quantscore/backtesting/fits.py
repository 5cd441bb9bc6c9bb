"""All the fits that a plan needs, taken from the cache or made in parallel."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from threadpoolctl import ThreadpoolController

from quantscore.backtesting.arms import Fitted
from quantscore.backtesting.cache import Cache, Entry, code_behind, digest, own_code
from quantscore.backtesting.data import Dataset, NoForecast
from quantscore.backtesting.refit import Refit
from quantscore.backtesting.schedule import Segment, segments
from quantscore.backtesting.site import Site
from quantscore.errors import DataError, first_line
from quantscore.execution import run
from quantscore.frames.durations import DAY


@dataclass(frozen=True)
class Done:
    """One fit: where its forecasts are, or why there are none."""

    segment: Segment
    key: str | None
    facts: Mapping[str, object]
    problem: str = ""
    new: bool = False


@dataclass(frozen=True)
class _Task:
    substations: tuple[str, ...]
    segment: Segment
    models: tuple[Fitted, ...]


class Fits:
    def __init__(self, data: Dataset, cache: Cache, warm_ups: Mapping[Fitted, int]) -> None:
        self.data, self.cache = data, cache
        self.code = {fitted.model: code_behind(fitted.model) for fitted in warm_ups}
        self.done: defaultdict[tuple[Fitted, str], list[Done]] = defaultdict(list)
        tasks = self._tasks(warm_ups)
        for task, outcomes in zip(tasks, run(self._run, tasks, "Fitting", anywhere=True), strict=True):
            for (fitted, done), name in itertools.product(zip(task.models, outcomes, strict=True), task.substations):
                self.done[fitted, name].append(done)

    @functools.cached_property
    def _openmp(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="openmp")

    def _tasks(self, warm_ups: Mapping[Fitted, int]) -> list[_Task]:
        pools = defaultdict(list)
        for place in self.data.places.values():
            pools[place.type].append(place.name)
        wanted = defaultdict(list)
        for fitted, warm_up in warm_ups.items():
            groups = map(tuple, pools.values()) if fitted.keys.pooled else ((name,) for name in self.data.places)
            for substations, segment in itertools.product(groups, segments(self.data.plan, fitted.keys.refit, warm_up)):
                if segment.first <= self.data.last_origin(substations[0]):
                    wanted[substations, segment, fitted.keys.model].append(fitted)
        order = sorted(wanted, key=lambda key: (key[0], key[1].first))
        return [
            _Task(substations, segment, tuple(wanted[substations, segment, model]))
            for substations, segment, model in order
        ]

    def _run(self, task: _Task) -> list[Done]:
        sites, problem = [], ""
        for name in task.substations:
            try:
                sites.append(self.data.site(name))
            except NoForecast as reason:
                problem = str(reason)
        if not sites:
            return [Done(task.segment, None, {}, problem)] * len(task.models)
        plan, refit = self.data.plan, Refit(self.data.plan, sites, task.segment)
        doubted = self.data.alteration.refit_from
        common = digest(
            own_code(),
            task.segment,
            plan.levels,
            plan.backtest.horizon,
            plan.first_origin % min(task.segment.every, plan.backtest.horizon.length),
            *(self._seen(site, task.segment) for site in sites),
            doubted is not None and task.segment.last >= doubted,
        )

        @functools.cache
        def readings(origin: int) -> str:
            return digest(origin, *(site.load[: site.visible(origin)] for site in sites))

        return [
            self._fit(
                refit,
                fitted,
                digest(
                    common, readings(refit.last_to_read(fitted)), fitted.identity, fitted.copy, self.code[fitted.model]
                ),
            )
            for fitted in task.models
        ]

    def _seen(self, site: Site, segment: Segment) -> str:
        """All that a segment can see beside the load, and no more: later data must not make its fit look new."""
        weather, end = site.weather, segment.last + self.data.plan.backtest.horizon.length + DAY
        parts = [
            site.place,
            site.timing,
            site.capacity,
            site.times[0],
            weather.perfect,
            weather.members,
        ]
        for name, observed in weather.observed.items():
            seen = slice(
                np.searchsorted(observed.times, end)
                if weather.perfect
                else observed.timing.visible(observed.times, segment.last)
            )
            parts += [name, observed.timing, observed.times[seen], observed.values[seen]]
        count = int(np.searchsorted(weather.available, segment.last, side="right"))
        return digest(*parts, weather.available[:count], [issue.digest for issue in weather.issues[:count]])

    def _fit(self, refit: Refit, fitted: Fitted, key: str) -> Done:
        if (entry := self.cache.get(key)) and (entry.facts["explained"] or not refit.is_last):
            return Done(refit.segment, key, entry.facts)
        try:
            with self._openmp.limit(limits=1):  # this limit belongs to a thread, so each task sets its own
                fit = refit.fit(fitted)
        except (MemoryError, DataError):
            raise
        except Exception as error:  # whatever a model raises costs only its own forecasts
            cause = (
                str(error)
                if isinstance(error, NoForecast)
                else f"{fitted.keys.model} failed with {type(error).__name__}: {first_line(error)}"
            )
            return Done(refit.segment, None, {}, cause)
        tables: dict[str, pl.DataFrame] = {
            f"forecasts {site.place.name}": own for site, own in zip(refit.sites, fit.forecasts, strict=True)
        }
        self.cache.put(
            key, Entry(fit.facts, tables | ({} if fit.explanation is None else {"explanation": fit.explanation}))
        )
        return Done(refit.segment, key, fit.facts, new=True)

    def serving(self, fitted: Fitted, substation: str, warm_up: int) -> Sequence[Done]:
        start = self.data.plan.first_origin - warm_up
        return [done for done in self.done[fitted, substation] if done.segment.last + done.segment.every > start]
