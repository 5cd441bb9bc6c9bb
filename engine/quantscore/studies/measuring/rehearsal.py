"""Every question of a plan, put to a made-up row before any model is fitted, so that its mistakes show at once."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from quantscore.backtesting.arms import Stored
from quantscore.backtesting.data import Dataset
from quantscore.errors import DataError, UsageError, unknown
from quantscore.frames.durations import DAY, HOUR
from quantscore.frames.levels import level_name
from quantscore.frames.visibility import as_times
from quantscore.scoring.measures import Convention
from quantscore.scoring.metrics import resolve
from quantscore.studies.measuring.evidence import Evidence
from quantscore.studies.planning.design import Design
from quantscore.studies.planning.exhibits import FACTS, Exhibits
from quantscore.studies.planning.plan import ArmTable
from quantscore.studies.planning.scopes import Rows, at


def rehearse(evidence: Evidence, exhibits: Exhibits) -> None:
    design, sources, tried = evidence.design, evidence.sources, set()
    convention = Convention(evidence.levels, design.about.weights, "points", has_mean=True)
    for key, rows, metrics in _questions(design, exhibits):
        with at(key):
            resolved = resolve(metrics, convention)
            if any(metric.median for metric in resolved):
                raise UsageError("a study is judged from block totals, and a median has none. Use width.")
            if key.startswith(("tuning", "contrasts")) and metrics != [resolved[0].name]:
                raise UsageError(f"give one metric by its full name, such as {resolved[0].name}.")
            if key.startswith("tuning") and (
                resolved[0].formula or (resolved[0].best, resolved[0].bounds[0]) != (0, 0)
            ):
                raise UsageError(f"{metrics[0]} is not a loss to make least. Choose by one such as score or mae.")
            if sources.data and (plain := replace(rows, words=(), resamples=0)) not in tried:
                tried.add(plain)
                _require_known_substations(rows, list(sources.data.places))
                if not any(isinstance(source, Stored) for source in sources.parts):
                    with suppress(DataError):
                        sources.score({"arm": _made_up(sources.data, bool(rows.injection))}, rows, metrics)


def _questions(design: Design, exhibits: Exhibits) -> Iterator[tuple[str, Rows, list[str]]]:
    yield "study", design.main, ["score"]
    yield from ((one.key, one.rows, [one.written.metric]) for one in design.tuned.values())
    yield from ((one.key, one.rows, [one.written.metric]) for one in design.all_estimates)
    for one in (*exhibits.tables, *exhibits.figures):
        metrics = one.written.metrics if isinstance(one.written, ArmTable) else ()
        yield one.key, one.rows, [name for name in metrics if name not in FACTS]


def _require_known_substations(rows: Rows, known: Sequence[str]) -> None:
    """Only where whole names are compared, as with =, <> and IN."""
    for sql in rows.where:
        words = set(re.findall(r"\w+|<>|[<>~]", re.sub(r"'[^']*'", "", sql).lower()))
        if words <= {"substation", "in", "not", "and", "or", "<>"}:
            for name in (text.replace("''", "'") for text in re.findall(r"'((?:[^']|'')*)'", sql)):
                if name not in known:
                    raise unknown("substation", name, known)


def _made_up(data: Dataset, injected: bool) -> pl.DataFrame:
    origin = data.plan.first_origin
    numbers = [*map(level_name, data.plan.levels), "mean", "actual", "capacity", *data.carried]
    labels = (
        {"episode": "one", "read": "own", "size": 0.1, "length_hours": 8.0, "hours_since_onset": 1} if injected else {}
    )
    times = {"origin": as_times(np.full(2, origin)), "valid_time": as_times(origin + DAY + HOUR * np.arange(2))}
    return pl.DataFrame({"substation": next(iter(data.places)), **times, **dict.fromkeys(numbers, 1.0), **labels})
