"""Stages by name, and a list of them run on a frame."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from quantscore.errors import listing
from quantscore.stages import cold_weather, corrections, kalman, learned, recalibration
from quantscore.stages.forecasts import Forecasts
from quantscore.stages.spread_table import SpreadTable
from quantscore.stages.stage import Stage

STAGES: dict[str, type[Stage]] = {
    kind.name: kind
    for kind in (
        SpreadTable,
        corrections.ErrorCorrection,
        corrections.SpreadFactor,
        kalman.KalmanLevel,
        learned.LearnedLevel,
        learned.LearnedSpread,
        cold_weather.ClassWidening,
        cold_weather.EnsembleWidening,
        cold_weather.UpperWidening,
        cold_weather.ColdShift,
        recalibration.Recalibration,
    )
}
Chain = tuple[Stage, ...]


def stage_parts(written: Any) -> tuple[type[Stage], dict[str, Any]]:
    """A stage is written as its name, or as a table with the key `stage` and its settings."""
    settings = dict(written) if isinstance(written, Mapping) else {"stage": written}
    name = str(settings.pop("stage", None))
    if name not in STAGES:
        raise ValueError(f"there is no stage '{name}'. Choose from: {listing(STAGES)}")
    return STAGES[name], settings


def run_chains(chains: Sequence[Chain], forecasts: Forecasts) -> Iterator[tuple[Chain, Forecasts]]:
    """Each chain's quantiles. Chains that start alike share that work, and a mean gets a spread table when it must."""
    return _run({chain: chain for chain in chains}, forecasts)


def _run(remaining: Mapping[Chain, Chain], forecasts: Forecasts) -> Iterator[tuple[Chain, Forecasts]]:
    by_next: defaultdict[type[Stage], defaultdict[Stage, dict[Chain, Chain]]] = defaultdict(lambda: defaultdict(dict))
    for chain, rest in remaining.items():
        if forecasts.quantiles is None and (not rest or rest[0].needs_quantiles):
            rest = (SpreadTable(), *rest)
        if rest:
            by_next[type(rest[0])][rest[0]][chain] = rest[1:]
        else:
            yield chain, forecasts
    for kind, settings in by_next.items():
        for later, changed in zip(settings.values(), kind.apply_each(list(settings), forecasts), strict=True):
            yield from _run(later, changed)
