"""A study's figures: the report's charts, and one of its contrasts."""

from collections.abc import Iterator

import polars as pl

from quantscore.errors import Undefined
from quantscore.frames.levels import level_name
from quantscore.reporting.charts import calibration, comparison, examples, slices
from quantscore.reporting.charts.style import (
    Chart,
)
from quantscore.reporting.charts.view import View
from quantscore.studies.judging.findings import Findings
from quantscore.studies.planning.exhibits import Exhibit
from quantscore.studies.planning.plan import Figure
from quantscore.studies.planning.scopes import at
from quantscore.studies.writing.forest import forest


def draw(findings: Findings, exhibit: Exhibit) -> Chart | None:
    """None where the rows hold nothing for such a chart."""
    written, evidence = exhibit.written, findings.evidence
    assert isinstance(written, Figure)
    name, band = written.chart, calibration.central_band(evidence.levels)
    if name == "contrasts":
        return forest(findings, written.contrasts)
    covered = [f"coverage_{level_name(level)}" for level in calibration.charted_levels(evidence.levels)]
    needed = {
        "coverage": covered,
        "tails": covered,
        "width_by_lead": [f"width_{band}"] * bool(band),
        "parts_of_the_score": calibration.PARTS,
        "residual_against_variable": ["residual_mean"],
        "coverage_against_variable": [f"coverage_{band}"] * bool(band),
    }
    try:
        with at(exhibit.key):
            view = View(
                evidence.question(
                    exhibit.rows, exhibit.arms, ["score", *needed.get(name, ())], baseline=exhibit.baseline
                ).pooled()
            )
    except Undefined:
        return None
    charts: Iterator[tuple[str, Chart]]
    if name == "blend_weights":
        weights = made.weights if (made := evidence.sources.backtest) else pl.DataFrame({"blend": []})
        charts = (
            (name, examples.blend_weights(view, arm, weights.filter(blend=arm)))
            for arm in exhibit.arms
            if arm in weights["blend"]
        )
    elif name.endswith("_variable"):
        charts = slices.against(view, exhibit.rows.by[0], band and f"coverage_{band}")
    elif name.startswith("without_"):
        charts = comparison.influence_charts(view)
    else:
        charts = (
            calibration if name in needed else slices if name.startswith(("by_", "difference_by_")) else comparison
        ).charts(view)
    chart = next((chart for own, chart in charts if own == name), None)
    if chart is not None and exhibit.rows.words:
        chart.title.subtitle = [*chart.title.subtitle, f"On {exhibit.rows.text}."]
    return chart
