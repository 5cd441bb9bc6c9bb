"""A result's totals, asked again in the ways that charts need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from quantscore.inference.blocks import grain, with_slices
from quantscore.inference.estimates import estimates
from quantscore.inference.intervals import Method
from quantscore.inference.question import Question
from quantscore.reporting.charts.style import Arms
from quantscore.scoring.measures import Metric
from quantscore.scoring.metrics import resolve
from quantscore.scoring.totals import add_up

_PLAIN = {"contrast": (), "ratio": (), "margin": None, "bar": None, "best": False}


@dataclass(frozen=True)
class View:
    question: Question

    @property
    def metric(self) -> Metric:
        return self.question.metrics[0]

    @property
    def load_unit(self) -> str:
        return "points" if self.question.totals.convention.units == "points" else "load units"

    @property
    def unit(self) -> str:
        """Of the first metric."""
        own = {"skill": "%", "correlation": "", "avoidable_cost": "money", "periods_over_limit": "periods"}
        return "" if self.metric.bounds == (0, 1) else own.get(self.metric.name, self.load_unit)

    def axis(self, what: str = "") -> str:
        return f"{what or self.metric.name}{f' ({self.unit})' if self.unit else ''}"

    @property
    def interval_text(self) -> str:
        return f"{self.question.options.level:g}% {self.question.options.interval} intervals"

    def holds(self, *metrics: str) -> bool:
        return set(metrics) <= set(self.question.totals.metrics)

    def sliced_by(self, key: str) -> bool:
        return key in self.question.totals.table or (
            key in ("month", "season") and grain(self.question.totals.block) != "week"
        )

    def ask(
        self,
        by: Sequence[str] = (),
        metrics: Sequence[str] = (),
        intervals: bool = False,
        pairs: Any = None,
        **only: Any,
    ) -> pl.DataFrame:
        """`only` keeps the totals whose column has one of the given values."""
        question, totals = self.question, self.question.totals
        table = with_slices(totals, by).filter(True, *(pl.col(name).is_in(values) for name, values in only.items()))
        kept = [key for key in dict.fromkeys(("arm", "substation", *by, "block_start", question.block)) if key in table]
        asked = replace(
            question,
            totals=replace(totals, arms=tuple(only.get("arm", totals.arms))),
            table=add_up([table], kept) if table.width > len(kept) + 8 else table,
            by=tuple(by),
            metrics=resolve(metrics, totals.convention) if metrics else [self.metric],
            options=replace(question.options, **_PLAIN),  # type: ignore[arg-type]
            method=question.method if intervals else Method("none", question.method.resamples),
            pairs=self.pairs if pairs is None else pairs,
            ratios=(),
        )
        return estimates(asked)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        question = self.question
        return [
            (arm, question.baseline) for arm in question.totals.arms if arm != question.baseline and question.paired
        ]

    @cached_property
    def pooled(self) -> pl.DataFrame:
        return self.ask(intervals=True)

    @cached_property
    def arms(self) -> Arms:
        ranked = values(self.pooled).sort(self.badness, nulls_last=True, maintain_order=True)["arm"].to_list()
        return Arms(ranked, self.question.baseline)

    @property
    def best(self) -> str:
        return self.arms.ranked[0]

    @property
    def badness(self) -> pl.Expr:
        return (pl.col("value") - (self.metric.best or 0)).abs()

    @cached_property
    def focus(self) -> tuple[str, str] | None:
        """The difference that charts go into: the first planned one, else the best other arm's from the baseline."""
        if self.question.options.contrast:
            return self.question.pairs[0]
        return (
            next(((arm, self.arms.baseline) for arm in self.arms.ranked if arm != self.arms.baseline), None)
            if self.pairs
            else None
        )

    def verb(self, difference: float) -> str:
        if not self.question.worse or not difference:
            return "is above" if difference > 0 else "is below" if difference else "equals"
        return "beats" if self.question.worse * difference < 0 else "loses to"


def values(table: pl.DataFrame) -> pl.DataFrame:
    return table.filter(pl.col("baseline").is_null())


def differences(table: pl.DataFrame) -> pl.DataFrame:
    return table.filter(pl.col("baseline").is_not_null())
