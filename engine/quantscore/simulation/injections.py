"""Steps and offsets of known size, spread over seeded copies of the data."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quantscore_kernels.native import Floats, Ints


@dataclass(frozen=True)
class Episode:
    world: int
    onset: int  # a place in the grid of readings
    periods: int  # for which it is scored; an offset ends then
    size: float  # as a share of the day's median load
    amount: float  # in load units, up or down
    lasting: bool  # a step stays


def draw_episodes(
    load: Floats, days: Ints, room: range, kinds: Sequence[tuple[float, int]], gap: int | None, seed: Sequence[int]
) -> list[Episode]:
    """One episode for each size and length in `kinds`, in as few worlds as keep them `gap` periods apart.

    Without a gap they are steps, each in a world of its own. All lie in `room`, and start on a day with readings.
    """
    random, longest = np.random.default_rng(seed), max(periods for _, periods in kinds)
    per_day = len(days) // (days[-1] - days[0] + 1)
    if gap is None:
        slots = [range(room.start, room.stop - longest)]
    else:  # a day to choose the onset from, so that onsets fall at all hours
        starts = range(room.start, room.stop - longest - per_day, longest + per_day + gap)
        slots = [range(start, start + per_day) for start in starts]
    read = np.isfinite(load) & (load != 0)
    onsets = [own for slot in slots if len(own := slot.start + np.flatnonzero(read[slot.start : max(slot.stop, 0)]))]
    if not onsets:
        return []
    worlds, episodes = -(-len(kinds) // len(onsets)), []
    places = list(itertools.product(range(worlds), onsets))
    for (size, periods), place in zip(kinds, random.permutation(len(places)), strict=False):
        world, onset = places[place][0], int(random.choice(places[place][1]))
        amount = random.choice([-1, 1]) * size * abs(np.nanmedian(load[days == days[onset]]))
        episodes.append(Episode(world, onset, periods, size, float(amount), gap is None))
    return sorted(episodes, key=lambda episode: (episode.world, episode.onset))


def injected(load: Floats, episodes: Sequence[Episode]) -> Floats:
    load = load.copy()
    for episode in episodes:
        load[episode.onset : None if episode.lasting else episode.onset + episode.periods] += episode.amount
    return load
