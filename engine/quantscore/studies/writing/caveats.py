"""What limits a study's result: how its arms were chosen, and what its rows are made of."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from quantscore.backtesting.grids import settings_in
from quantscore.errors import NoRows, counted, listing
from quantscore.frames.durations import parse_span
from quantscore.studies.judging.findings import Findings
from quantscore.studies.measuring.evidence import Evidence
from quantscore.studies.planning.plan import Period
from quantscore.studies.planning.scopes import Rows


def dates_of(evidence: Evidence, rows: Rows) -> np.ndarray:
    """The distinct days on which any of these rows lie."""
    try:
        table = evidence.totals(replace(rows, by=()), []).table
    except NoRows:
        return np.empty(0, "M8[D]")
    starts, bits = table.select(pl.col("block_start").to_physical(), "day_bits").unique().to_numpy().astype(np.int64).T
    row, day = np.nonzero(bits[:, None] >> np.arange(32) & 1)
    return np.unique(starts[row] + day).astype("M8[D]")


def extent(dates: np.ndarray) -> str:
    spells = int((np.diff(dates).astype(int) > 1).sum()) + 1
    return f"{counted(len(dates), 'date')} in {counted(spells, 'spell')}" if len(dates) else "no rows"


def choice_text(name: str) -> str:
    return listing(f"{key} {value}" for key, value in settings_in(name).items()) if settings_in(name) else name


def edges(evidence: Evidence, name: str) -> list[str]:
    """The chosen settings that are the least or greatest of their grid."""
    grids, found = [settings_in(arm) for arm in evidence.design.tuned[name].candidates], []
    for key, value in (item for arm in evidence.chosen(name).arms for item in settings_in(arm).items()):
        sizes = {size for own in grids if key in own and (size := _size(own[key])) is not None}
        if len(sizes) > 1 and _size(value) in (min(sizes), max(sizes)):
            found.append(f"{key} {value}")
    return list(dict.fromkeys(found))


def _size(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError):
        return parse_span(text).length
    return None


def caveats(findings: Findings) -> Iterator[str]:
    design, evidence = findings.design, findings.evidence
    if design.plan.data.simulate is not None:
        yield "The data is simulated, so this says nothing about a real network."
    if evidence.totals(design.main, []).checks.get("perfect_weather"):
        yield "Observed weather stood in for a forecast, so scores are better than a live forecast would get."
    if on_edge := [f"{name} ({listing(found)})" for name in design.tuned if (found := edges(evidence, name))]:
        yield f"These choices lie on their grid's edge, so a better setting may lie beyond: {'; '.join(on_edge)}."
    for name, tuned in design.tuned.items():
        for key, estimate in design.estimates.items():
            if tuned.written.period and name in estimate.arms and estimate.rows.period == tuned.written.period:
                yield f"{key} scores {name} on the period that chose it, which flatters it."
    if crossed := [name for name, tuned in design.tuned.items() if tuned.cross_fit]:
        yield f"The cross-fit of {listing(crossed)} chooses on later months too, which a live system could not."
    for (one, first), (other, second) in itertools.combinations(design.plan.periods.items(), 2):
        if shared := len(np.intersect1d(_days(first), _days(second))):
            yield f"The periods {one} and {other} share {counted(shared, 'day')}, so they are not independent."
    if findings.leakage.unchecked:
        yield f"Nothing here shows that {listing(findings.leakage.unchecked, 5)} could not see the future."
    if lacking := [name for name, one in findings.measured.items() if one.table["lower"].null_count()]:
        yield (
            f"Under four blocks leave no interval for some or all of {listing(lacking)}. Shorter blocks would give one."
        )
    if made := evidence.sources.backtest:
        yield from made.notes[:5]
        if len(made.notes) > 5:
            yield f"frames/details/problems.csv has {counted(len(made.notes) - 5, 'more such note')}."
    yield from design.about.caveats


def _days(period: Period) -> np.ndarray:
    days = np.arange(np.datetime64(period.first), np.datetime64(period.last) + 1)
    odd = days.astype("M8[M]").astype(int) % 2 == 0  # months count from a January, as 0
    return days if period.months == "all" else days[odd == (period.months == "odd")]
