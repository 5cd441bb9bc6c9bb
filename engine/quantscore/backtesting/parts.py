"""Each arm's frame, a substation at a time: its source's forecasts, through its stages, into the cache."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from quantscore.backtesting import features
from quantscore.backtesting.arms import Arm, Blend, Fitted, Stored
from quantscore.backtesting.cache import Cache, Entry, digest, own_code
from quantscore.backtesting.data import Alteration, Dataset, NoForecast
from quantscore.backtesting.fits import Fits
from quantscore.backtesting.site import Site
from quantscore.errors import DataError, listing
from quantscore.execution import run
from quantscore.frames.columns import microseconds
from quantscore.frames.levels import level_name
from quantscore.frames.visibility import as_times
from quantscore.stages.blends import blend
from quantscore.stages.forecasts import Forecasts
from quantscore.stages.registry import Chain, run_chains
from quantscore.stages.stored import load_arms

Source = Fitted | Stored | Blend


@dataclass(frozen=True)
class Need:
    """An arm, wanted from so long before the first origin by a blend that it is a member of."""

    arm: Arm
    reach: int = 0

    @property
    def warm_up(self) -> int:
        return max(self.arm.warm_up, self.reach)

    @property
    def members(self) -> list["Need"]:
        source = self.arm.source
        return [Need(member, self.warm_up) for member in source.members] if isinstance(source, Blend) else []


@dataclass(frozen=True)
class Part:
    key: str | None
    problem: str = ""


def with_members(needs: Iterable[Need]) -> Iterator[Need]:
    for need in needs:
        yield from with_members(need.members)
        yield need


class Parts:
    def __init__(self, data: Dataset, cache: Cache, arms: Iterable[Arm]) -> None:
        self.data, self.cache, needs = data, cache, list(dict.fromkeys(with_members(map(Need, arms))))
        self.stored = {source: self._open(source) for need in needs if isinstance(source := need.arm.source, Stored)}
        warm_ups: dict[Fitted, int] = {}
        for need in needs:
            if isinstance(source := need.arm.source, Fitted):
                warm_ups[source] = max(warm_ups.get(source, 0), need.warm_up)
        self.parts: dict[tuple[Need, str], Part] = {}
        self.blends: dict[tuple[Source, int], tuple[str, pl.DataFrame]] = {}
        waiting = dict.fromkeys(needs)
        with threadpool_limits(1):  # each task has a core to itself
            self.fits = Fits(data, cache, warm_ups)
            while ready := [need for need in waiting if waiting.keys().isdisjoint(need.members)]:
                self._make(ready)
                for need in ready:
                    del waiting[need]

    def entry(self, key: str, *tables: str) -> Entry:
        if (entry := self.cache.get(key, tables)) is None:
            raise DataError(
                f"The cache in {self.cache.folder} lost an entry during this run. "
                f"Run it again; only what is lost is redone. A cluster's workers must all see this folder."
            )
        return entry

    def frames(self, need: Need) -> Iterator[pl.DataFrame]:
        for name in self.data.places:
            if key := self.parts[need, name].key:
                yield self.entry(key, "frame").tables["frame"]

    def _open(self, source: Stored) -> dict[str, pl.DataFrame]:
        path = self.data.path(source.frame)
        arms = load_arms([path], replace(self.data.plan.data.reading, column=()))
        if len(arms) > 1:
            raise DataError(f"{path} holds the arms {listing(arms, 5)}. Give each arm a frame of its own.")
        rows = next(iter(arms.values())).with_columns(pl.col("substation").cast(pl.String))
        if len(self.data.places) == rows["substation"].n_unique() == 1:
            rows = rows.with_columns(substation=pl.lit(next(iter(self.data.places))))
        return {str(name): own for (name,), own in rows.partition_by("substation", as_dict=True).items()}

    def _make(self, needs: Sequence[Need]) -> None:
        groups = defaultdict(list)
        for need in needs:
            groups[need.arm.source, need.warm_up].append(need)
        for (source, warm_up), own in groups.items():
            if isinstance(source, Blend):
                self.blends[source, warm_up] = self._blend(source, own[0].members)
        tasks = [(name, own) for name in self.data.places for own in groups.values()]
        for (name, own), parts in zip(tasks, run(self._of_site, tasks, "Applying stages", anywhere=True), strict=True):
            self.parts |= {(need, name): part for need, part in zip(own, parts, strict=True)}

    def _blend(self, source: Blend, members: Sequence[Need]) -> tuple[str, pl.DataFrame]:
        """The key under which each substation's blended rows are kept, and the weights."""
        inputs = [[self.parts[member, name].key for member in members] for name in self.data.places]
        key, complete = (
            digest(own_code(), source.names, source.per_substation, source.copy, inputs),
            [name for name, own in zip(self.data.places, inputs, strict=True) if all(own)],
        )
        if not complete:
            return key, pl.DataFrame()
        if (entry := self.cache.get(key, ["weights"])) and all(self.cache.get(digest(key, name)) for name in complete):
            return key, entry.tables["weights"]
        frames = {
            name: pl.concat(self.frames(member), how="diagonal_relaxed")
            for name, member in zip(source.names, members, strict=True)
        }
        timing = max((self.data.site(name).timing for name in complete), key=lambda timing: timing.period)
        blended = blend(frames, {"blend": source.names}, timing, source.per_substation)
        for name in complete:
            self.cache.put(digest(key, name), Entry({}, {"frame": blended.frames["blend"].filter(substation=name)}))
        self.cache.put(key, Entry({}, {"weights": blended.weights}))
        return key, blended.weights

    def _of_site(self, task: tuple[str, Sequence[Need]]) -> list[Part]:
        """These needs have one source and one warm-up."""
        (name, needs), plan = task, self.data.plan
        try:
            site = self.data.site(name)
            identity, load = self._source(needs[0], site)
        except NoForecast as reason:
            return [Part(None, str(reason))] * len(needs)
        last, wanted = self.data.last_origin(name), self.data.alteration.wanted.get(name, ())
        common = digest(
            own_code(), identity, site.digest, needs[0].warm_up, plan.first_origin, last, plan.levels, wanted
        )
        parts = {need: Part(digest(common, need.arm.stages, need.reach)) for need in needs}
        if missing := [need for need in needs if not self.cache.get(str(parts[need].key))]:
            rows = load().filter(pl.col("origin").to_physical().is_between(plan.first_origin - needs[0].warm_up, last))
            if not rows.height:
                return [Part(None, "its frame has no forecast between the first and last origin")] * len(needs)
            forecasts = Forecasts.of(rows, plan.levels, site.timing, site.place.timezone)
            for chain, result in self._staged(forecasts, [need.arm.stages for need in missing]):
                for need in (need for need in missing if need.arm.stages == chain):
                    parts[need] = (
                        Part(None, result) if isinstance(result, str) else self._keep(parts[need], need, result, wanted)
                    )
        return list(parts.values())

    def _staged(self, forecasts: Forecasts, chains: list[Chain]) -> Iterator[tuple[Chain, Forecasts | str]]:
        """Each chain's forecasts, or why there are none. One that fails does not take the others with it."""
        waiting = dict.fromkeys(chains)
        try:
            for chain, result in run_chains(list(waiting), forecasts):
                del waiting[chain]
                yield chain, result
        except DataError as error:
            for chain in waiting:
                yield from self._staged(forecasts, [chain]) if len(waiting) > 1 else [(chain, str(error).rstrip("."))]

    def _keep(self, part: Part, need: Need, result: Forecasts, wanted: Sequence[tuple[int, int]]) -> Part:
        start, frame = self.data.plan.first_origin, result.frame()
        frame = frame.filter(pl.col("origin").to_physical() >= start - need.reach)
        frame = frame.cast({name: pl.Float32 for name in ("mean", *map(level_name, result.levels)) if name in frame})
        if not frame.height:
            return Part(None, "there were too few visible readings or errors to forecast from")
        lacking = int((result.origin >= start).sum() - (microseconds(frame["origin"]) >= start).sum())
        if wanted:
            frame = frame.filter(
                np.searchsorted(np.ravel(wanted), microseconds(frame["valid_time"]), side="right") % 2 == 1
            )
        self.cache.put(
            str(part.key),
            Entry(
                {"rows": frame.height, "rows_without_forecast": lacking, "stages": dict(result.facts)}, {"frame": frame}
            ),
        )
        return part

    def _source(self, need: Need, site: Site) -> tuple[object, Callable[[], pl.DataFrame]]:
        """What identifies a source's forecasts for this site, and how to get them."""
        source, name = need.arm.source, site.place.name
        if isinstance(source, Blend):
            for label, member in zip(source.names, need.members, strict=True):
                if not (part := self.parts[member, name]).key:
                    raise NoForecast(f"its member {label} has no forecast: {part.problem}")
            key = digest(self.blends[source, need.warm_up][0], name)
            return key, lambda: self.entry(key, "frame").tables["frame"]
        if isinstance(source, Stored):
            if (rows := self.stored[source].get(name)) is None:
                raise NoForecast(f"it is not in {source.frame}")
            return digest(rows.schema, rows.hash_rows().to_numpy()), lambda: _with_facts(rows, site)
        serving = self.fits.serving(source, name, need.warm_up)
        if not (done := [one for one in serving if one.key]) or done[-1].segment.first < self.data.plan.first_origin:
            raise NoForecast(serving[-1].problem)

        def load() -> pl.DataFrame:
            origins = np.concatenate([one.segment.origins for one in done])
            values = (self.entry(str(one.key), f"forecasts {name}").tables[f"forecasts {name}"] for one in done)
            return self._rows(site, origins).hstack(pl.concat(values, how="diagonal").fill_null(np.nan))

        return [one.key for one in done], load

    def _rows(self, site: Site, origins: np.ndarray) -> pl.DataFrame:
        """Keys, actuals, and the weather that stages and slices may want, which is the same in every arm."""
        pairs, weather = features.forecast_pairs(site, origins, self.data.plan.backtest.horizon.length), site.weather
        columns = {"actual": site.load[pairs.index], "capacity": np.full(len(pairs.index), site.capacity)}
        if carried := self.data.carried:
            known = features.forecast_weather(site, pairs, None, "temperature_sd" in carried)
            if "observed_temperature" in carried:
                known["observed_temperature"] = features.observed_weather(site, pairs, None)["temperature"]
            columns |= {name: known[name].astype(np.float32) for name in carried}
        keys = {
            "substation": site.place.name,
            "origin": as_times(pairs.origin),
            "valid_time": as_times(site.times[pairs.index]),
        }
        rows = pl.DataFrame(keys | columns, nan_to_null=True)
        return rows.with_columns(perfect_weather=True) if weather.perfect else rows


def _with_facts(rows: pl.DataFrame, site: Site) -> pl.DataFrame:
    """A stored frame gets the plan's own actuals and capacity, so that it can be compared with the other arms."""
    readings = pl.DataFrame({"valid_time": as_times(site.times), "actual": site.load}, nan_to_null=True)
    return (
        rows.drop("actual", strict=False)
        .join(readings, on="valid_time", how="left")
        .with_columns(capacity=site.capacity)
    )


def forecast_altered(data: Dataset, alteration: Alteration, cache: Cache, arms: Sequence[Arm]) -> Parts:
    """Pools and blends tie substations together, so for them all are forecast up to the last time that is wanted."""
    sources = [need.arm.source for need in with_members(map(Need, arms))]
    if any(isinstance(one, Blend) or (isinstance(one, Fitted) and one.keys.pooled) for one in sources):
        end = max(stretches[-1][1] for stretches in alteration.wanted.values())
        alteration = replace(alteration, wanted=dict.fromkeys(data.places, ((-(2**62), end),)))
    return Parts(data.altered(alteration), cache, arms)
