"""A plan's words for rows, periods and slices, as what the scorer is to be asked."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from quantscore.errors import UsageError, unknown
from quantscore.frames.filters import Condition
from quantscore.options import Measuring
from quantscore.scoring.cells import months_per_block
from quantscore.scoring.scorer import slice_keys
from quantscore.studies.planning.plan import Scope, StudyPlan

SCORED_PERIOD = "score"


@dataclass(frozen=True)
class Rows:
    where: tuple[str, ...]
    words: tuple[str, ...]  # the same, for a reader
    period: str | None
    injection: str | None
    by: tuple[str, ...]
    block: str
    resamples: int
    measuring: tuple[tuple[str, Any], ...]

    def also(self, sql: str, words: str | None = None) -> "Rows":
        return replace(self, where=(*self.where, sql), words=(*self.words, *filter(None, [words])))

    @property
    def text(self) -> str:
        first, *others = self.words or ["all rows"]
        return f"{first} ({', '.join(others)})" if others else first


@contextmanager
def at(key: str) -> Iterator[None]:
    """Give a mistake its place in the plan, and the plan's words in place of the command's."""
    try:
        yield
    except UsageError as error:
        message = str(error).replace("--where ", "rows ").replace("--by ", "by ").replace("--block ", "block ")
        raise UsageError(f"{key}: {message.replace('--tail-threshold NUMBER or FILE', 'tail_threshold')}") from error


def conditions_of(plan: StudyPlan, given: Sequence[str]) -> list[str]:
    """Each is the name of some rows, or SQL."""
    for text in given:
        if text.isidentifier() and text not in plan.rows:
            raise unknown("set of rows", text, plan.rows)
        Condition(plan.rows.get(text, text), "rows", "UTC").names  # noqa: B018 (parses it)
    return [plan.rows.get(text, text) for text in given]


def rows_of(plan: StudyPlan, scope: Scope) -> Rows:
    about, injection = plan.study, scope.injection
    assert about
    if injection is not None and injection not in plan.injections:
        raise unknown("injection", injection, plan.injections)
    if scope.period is not None and scope.period not in plan.periods:
        raise unknown("period", scope.period, plan.periods)
    if injection and scope.period:
        raise UsageError("episodes are injected into the scored period, so no other can be chosen. Leave period out.")
    period = scope.period or (SCORED_PERIOD if SCORED_PERIOD in plan.periods and not injection else None)
    where = conditions_of(plan, (*about.rows, *scope.rows)) + ([plan.periods[period].sql] if period else [])
    words = [
        *([f"injected {injection}"] if injection else []),
        *scope.rows,
        *([f"period {period}"] if scope.period else []),
    ]
    block = scope.block or ("episode" if injection else about.block)
    months_per_block(block)
    resamples = (injection and plan.injections[injection].resamples) or about.resamples
    measuring = tuple((name, getattr(scope, name)) for name in ("units", "limit", "limit_fraction", "tail_threshold"))
    by = slice_keys(Measuring(by=scope.by))
    return Rows(tuple(where), tuple(words), period, injection, by, block, resamples, measuring)
