"""Known answers: the arms forecast again on copies of the data with steps or offsets, as far as those reach."""

import functools
import itertools
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl

from quantscore.backtesting.data import Alteration, NoForecast
from quantscore.backtesting.parts import Need, Parts, forecast_altered
from quantscore.backtesting.site import Site
from quantscore.errors import DataError, UsageError
from quantscore.frames.columns import microseconds
from quantscore.frames.durations import DAY, HOUR
from quantscore.frames.levels import level_name, levels_in
from quantscore.simulation.injections import Episode, draw_episodes, injected
from quantscore.stages.forecasts import BANDS
from quantscore.studies.measuring.sources import Sources
from quantscore.studies.planning.design import CLEAN

LABELS = ("episode", "size", "length_hours", "read")
Episodes = Mapping[str, Sequence[Episode]]


def episodes_of(sources: Sources, injection: str) -> dict[str, list[Episode]]:
    data, design, found = sources.data, sources.design, {}
    assert data
    written, (first, last) = design.plan.injections[injection], design.scored_days()
    for name in data.places:
        try:
            site = data.site(name)
        except NoForecast:
            continue
        period, read = site.timing.period, np.flatnonzero(~np.isnan(site.load))
        start, end = np.searchsorted(site.times, [data.plan.instant(first), data.plan.instant(last + timedelta(1))])
        kinds = list(itertools.product(written.sizes, (-(-length.length // period) for length in written.lengths)))
        gap = None if written.kind == "step" else written.gap.length // period
        seed = design.about.seed, zlib.crc32(injection.encode()), zlib.crc32(name.encode())
        room = range(start, min(end, read.max(initial=0)))
        if own := draw_episodes(site.load, site.clock // DAY, room, kinds * written.episodes, gap, seed):
            found[name] = own
    if not found:
        raise UsageError(f"injections.{injection}: no episode fits between {first} and {last}. Shorten its lengths.")
    return found


def injected_frames(
    sources: Sources, injection: str, arms: Sequence[str], references: Sequence[str]
) -> Iterator[dict[str, pl.DataFrame]]:
    """For each world, each arm's rows within its episodes.

    A reference also comes as it was on clean data, moved with the actuals: as if it had known of each episode.
    """
    data, episodes = sources.data, episodes_of(sources, injection)
    assert data
    for world in range(1 + max(one.world for own in episodes.values() for one in own)):
        here = {name: own for name, every in episodes.items() if (own := [one for one in every if one.world == world])}
        wanted = {name: tuple(_stretch(data.site(name), one) for one in own) for name, own in here.items()}
        alteration = Alteration(functools.partial(_with_episodes, here), wanted)
        parts = forecast_altered(data, alteration, sources.cache, [sources.arms[arm] for arm in arms])
        frames = {arm: _disturbed(sources, parts, arm, here) for arm in arms}
        yield frames | {arm + CLEAN: _clean(sources, arm, frames[arm]) for arm in references}


def _stretch(site: Site, episode: Episode) -> tuple[int, int]:
    onset = int(site.times[episode.onset])
    return onset, onset + episode.periods * site.timing.period


def _with_episodes(episodes: Episodes, site: Site) -> Site:
    return replace(site, load=injected(site.load, episodes.get(site.place.name, ())))


def _disturbed(sources: Sources, parts: Parts, arm: str, episodes: Episodes) -> pl.DataFrame:
    assert sources.data
    tables = [
        _labelled(frame, sources.data.site(name), episodes[name])
        for frame in parts.frames(Need(sources.arms[arm]))
        if frame.height and (name := frame["substation"][0]) in episodes
    ]
    if not tables:
        raise DataError(
            f"{arm} has no forecast within any injected episode. Give it more history before the first origin."
        )
    return pl.concat(tables, how="diagonal_relaxed")


def _labelled(frame: pl.DataFrame, site: Site, episodes: Sequence[Episode]) -> pl.DataFrame:
    """The rows within episodes, with what a filter could have known of theirs at the origin."""
    edges = np.ravel([_stretch(site, one) for one in episodes])
    frame = frame.filter(np.searchsorted(edges, microseconds(frame["valid_time"]), side="right") % 2 == 1)
    valid, origin = microseconds(frame["valid_time"]), microseconds(frame["origin"])
    which, band = np.searchsorted(edges, valid, side="right") // 2, site.clock % DAY // (DAY // BANDS)
    first_read = np.full((len(episodes), BANDS), len(site.times))
    for own, one in zip(first_read, episodes, strict=True):
        read = one.onset + np.flatnonzero(~np.isnan(site.load[one.onset : one.onset + one.periods]))
        np.minimum.at(own, band[read], read)
    seen = first_read[which] < site.visible(origin)[:, None]
    own_seen = seen[np.arange(len(valid)), band[np.searchsorted(site.times, valid).clip(max=len(band) - 1)]]
    facts = pl.DataFrame(
        {
            "episode": [f"{site.place.name}, world {one.world + 1}, {index + 1}" for index, one in enumerate(episodes)],
            "size": [one.size for one in episodes],
            "length_hours": [one.periods * site.timing.period / HOUR for one in episodes],
            "injected": [one.amount for one in episodes],
        }
    )
    return frame.hstack(facts[which]).with_columns(
        read=pl.Series(["none", "other", "own"]).gather(seen.any(axis=1).astype(np.int64) + own_seen),
        hours_since_onset=pl.Series((valid - edges[2 * which]) // HOUR),
    )


def _clean(sources: Sources, arm: str, disturbed: pl.DataFrame) -> pl.DataFrame:
    key = ["substation", "origin", "valid_time"]
    values = [name for name in (*map(level_name, levels_in(disturbed.columns)), "mean") if name in disturbed]
    clean = pl.scan_parquet(sources.frames[arm], glob=False).select(*key, *values)
    rows = disturbed.drop(values).lazy().join(clean, on=key, maintain_order="left")
    return rows.with_columns(pl.col(values) + pl.col("injected")).collect()
