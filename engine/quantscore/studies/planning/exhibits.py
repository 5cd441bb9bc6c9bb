"""The tables and figures that a plan asks for, or their defaults, with every name looked up."""

from dataclasses import dataclass

from quantscore.errors import UsageError, unknown
from quantscore.studies.planning.design import CLEAN, Design
from quantscore.studies.planning.plan import ArmTable, Figure
from quantscore.studies.planning.scopes import Rows, at

FACTS = ("effective_winters", "share_boosted", "share_of_cold_rows_caught")  # of fits and stages, not of rows
# Each of the report's charts that a study can show, with the slices that it needs
CHARTS = {
    **dict.fromkeys(
        ("contrasts", "leaderboard", "differences", "differences_by_substation", "by_month", "difference_by_month"), ()
    ),
    **dict.fromkeys(("by_lead", "difference_by_lead", "width_by_lead"), ("lead",)),
    **dict.fromkeys(("by_lead_day", "difference_by_lead_day"), ("lead_day",)),
    **dict.fromkeys(("by_hour_and_season", "difference_by_hour_and_season"), ("hour_band",)),
    **dict.fromkeys(("coverage", "tails", "parts_of_the_score", "without_each_month", "without_each_substation"), ()),
    **dict.fromkeys(("residual_against_variable", "coverage_against_variable", "blend_weights"), ()),
}
_DEFAULT_FIGURES = ("contrasts", "differences", "difference_by_month", "differences_by_substation")


@dataclass(frozen=True)
class Exhibit:
    key: str
    written: ArmTable | Figure
    arms: list[str]
    baseline: str
    rows: Rows


@dataclass(frozen=True)
class Exhibits:
    tables: list[Exhibit]
    figures: list[Exhibit]


def exhibits_of(design: Design) -> Exhibits:
    figures = design.plan.figures or [Figure(chart=name) for name in _DEFAULT_FIGURES]
    return Exhibits(
        [
            _exhibit(design, f"tables.{index}", table, [table.across] if table.across else [])
            for index, table in enumerate(design.plan.tables or [ArmTable()])
        ],
        [_figure(design, f"figures.{index}", figure) for index, figure in enumerate(figures)],
    )


def _exhibit(design: Design, key: str, written: ArmTable | Figure, more_slices: list[str]) -> Exhibit:
    with at(key):
        arms = design.matching(written.arms, design.names) or design.shown
        default = design.baseline if design.baseline in arms else arms[0]
        baseline = design.matching([written.baseline], design.names)[0] if written.baseline else default
        arms = arms if baseline in arms else [baseline, *arms]
        return Exhibit(
            key,
            written,
            arms,
            baseline,
            design.rows(written.model_copy(update={"by": (*written.by, *more_slices)}), arms),
        )


def _figure(design: Design, key: str, written: Figure) -> Exhibit:
    with at(key):
        if written.chart not in CHARTS:
            raise unknown("chart", written.chart, CHARTS)
        if len(written.by) != written.chart.endswith("_variable"):
            raise UsageError(
                'by goes only with a chart against a variable, and names it, such as by = "temperature:2".'
            )
        if written.contrasts and written.chart != "contrasts":
            raise UsageError('contrasts goes only with chart = "contrasts". Leave it out.')
        for name in (name for name in written.contrasts if name not in design.estimates):
            raise unknown("contrast", name, design.estimates)
        if len({design.estimates[name].scale for name in written.contrasts}) > 1:
            raise UsageError(
                "its contrasts differ in metric or kind, so they cannot share an axis. Give each a figure."
            )
    return _exhibit(design, key, written, list(CHARTS[written.chart]))


def injected_arms(design: Design, exhibits: Exhibits) -> dict[str, list[str]]:
    """The arms that anything asks about under each injection. No other is forecast there."""
    asked = [(one.rows.injection, one.arms) for one in design.all_estimates]
    asked += [(one.rows.injection, one.arms) for one in (*exhibits.tables, *exhibits.figures)]
    asked += [(one.rows.injection, [name]) for name, one in design.tuned.items()]
    return {
        name: sorted({reference, *(arm.removesuffix(CLEAN) for own, arms in asked if own == name for arm in arms)})
        for name, reference in design.references.items()
    }
