"""What `qs.score` returns."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from quantscore.inference.estimates import estimates
from quantscore.inference.influence import fragile, influence, non_inferiority
from quantscore.inference.question import Question
from quantscore.reporting.exports import as_csv, as_json, records
from quantscore.reporting.layout import Part, as_html, as_markdown, as_text
from quantscore.reporting.notes import notes_on
from quantscore.reporting.score_tables import describe
from quantscore.scoring.totals import Totals
from quantscore.version import __version__

FORMAT_VERSION = 1


@dataclass(frozen=True, repr=False)
class Result:
    """`table` is the tidy table of values, differences and intervals; printing a result sets it out for reading."""

    table: pl.DataFrame
    question: Question
    fragile: pl.DataFrame | None  # the differences that hang on one month or substation
    influence: pl.DataFrame | None
    non_inferiority: pl.DataFrame | None  # by substation; the pooled test is in `table`

    @property
    def totals(self) -> Totals:
        return self.question.totals

    @property
    def checks(self) -> dict[str, Any]:
        return self.totals.checks

    @property
    def notes(self) -> list[str]:
        return notes_on(self.question, self.table)

    @property
    def settings(self) -> dict[str, Any]:
        question, options, convention = self.question, self.question.options, self.totals.convention
        costed = (
            {"price": convention.price, "breach_ratio": convention.breach_ratio}
            if "limit" in self.totals.meaning
            else {}
        )
        return {
            "quantscore": __version__,
            "arms": list(self.totals.arms),
            "baseline": question.baseline,
            "metrics": [metric.name for metric in question.metrics],
            "by": list(question.by),
            "units": convention.units,
            "weights": convention.weights,
            "levels": list(convention.levels),
            "rows": "common" if question.paired else "own",
            "block": question.block,
            **{
                name: getattr(options, name)
                for name in ("interval", "level", "resamples", "seed", "pool", "margin", "bar")
            },
            "contrast_level": question.contrast_level,
            **self.totals.meaning,
            **costed,
        }

    def render(self, format: str = "table") -> str:
        """As `table`, `markdown`, `csv` or `json`."""
        if format == "csv":
            return as_csv(self.table)
        if format == "json":
            extras = {"fragile": self.fragile, "influence": self.influence, "non_inferiority": self.non_inferiority}
            tables = {
                name: records(table) for name, table in ({"results": self.table} | extras).items() if table is not None
            }
            return as_json(
                {
                    "format_version": FORMAT_VERSION,
                    "settings": self.settings,
                    "checks": self.checks,
                    "notes": self.notes,
                    **tables,
                }
            )
        return as_markdown(self.parts()) if format == "markdown" else as_text(self.parts())

    def parts(self) -> list[Part]:
        return describe(self.question, self.table, self.fragile, self.influence, self.non_inferiority)

    def __repr__(self) -> str:
        return self.render().rstrip()

    def _repr_html_(self) -> str:
        return as_html([*self.parts(), *self.notes])

    def charts(self) -> dict[str, Any]:
        """The report's Altair charts, as far as these totals hold their metrics and slices."""
        from quantscore.reporting.charts.gallery import sections
        from quantscore.reporting.charts.view import View

        return {name: chart for charts in sections(View(self.question)).values() for name, chart in charts.items()}


def answer(question: Question) -> Result:
    options, comparable = question.options, bool(question.pairs) and not question.metrics[0].median
    pooled = influence(question, ()) if comparable else None
    detail = (influence(question, question.by) if question.by else pooled) if options.influence else None
    by_substation = non_inferiority(question) if options.margin is not None else None
    return Result(estimates(question), question, None if pooled is None else fragile(pooled), detail, by_substation)
