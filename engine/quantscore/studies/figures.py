"""A study's figures: the report's charts, and one of its contrasts."""

from collections.abc import Iterator, Sequence
from typing import Any

import altair as alt
import polars as pl

from quantscore.errors import Undefined
from quantscore.frames.levels import level_name
from quantscore.reporting.charts import calibration, comparison, examples, slices
from quantscore.reporting.charts.style import COLOURS, GREY, Chart, base, finish, names_axis, rows_height, zero_line
from quantscore.reporting.charts.view import View
from quantscore.studies.exhibits import Exhibit
from quantscore.studies.findings import Findings
from quantscore.studies.plan import Figure
from quantscore.studies.scopes import at
from quantscore.studies.wording import is_ratio, label, subject

_MOST_ROWS = 24


def draw(findings: Findings, exhibit: Exhibit) -> Chart | None:
    """None where the rows hold nothing for such a chart."""
    written, evidence = exhibit.written, findings.evidence
    assert isinstance(written, Figure)
    name, band = written.chart, calibration.central_band(evidence.levels)
    if name == "contrasts":
        return _contrasts(findings, written.contrasts)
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


def _contrasts(findings: Findings, names: Sequence[str]) -> Chart | None:
    """Unless named: the first that decides, and those that can share its axis."""
    design = findings.design
    scale = design.estimates[(names or design.deciding)[0]].scale
    names = names or [
        name for name in dict.fromkeys([*design.deciding, *design.estimates]) if design.estimates[name].scale == scale
    ]
    rows = [
        {
            "label": " ".join(filter(None, [name if len(names) > 1 else "", label(findings.measured[name], row)]))
            or name,
            "decides": name in design.deciding,
            **{key: row[key] for key in ("value", "lower", "upper")},
        }
        for name in names
        for row in findings.measured[name].table.drop_nulls("value").iter_rows(named=True)
    ]
    first = next((one for name in names if (one := findings.measured[name]).question), None)
    if not rows or not first or not first.question:
        return None
    table, view, written = pl.DataFrame(rows[:_MOST_ROWS]), View(first.question), first.estimate.written
    against_zero = is_ratio(first) or first.estimate.is_difference
    title = (
        ("recovery" if written.recovery else "ratio")
        if is_ratio(first)
        else view.axis(f"difference in {written.metric}" * against_zero)
    )
    x: dict[str, Any] = {
        "title": title,
        "scale": alt.Scale(zero=False, padding=8),
        "axis": alt.Axis(format="%") if is_ratio(first) else alt.Axis(),
    }
    colour = alt.Color(
        "decides:N",
        scale=alt.Scale(domain=[True, False], range=[COLOURS[0], GREY if table["decides"].any() else COLOURS[0]]),
        legend=None,
    )
    marks = base(table).encode(names_axis("label", table["label"].to_list()), colour)
    chart = marks.mark_rule(strokeWidth=2).encode(alt.X("lower:Q", **x), x2="upper:Q") + marks.mark_point(
        filled=True, size=65, opacity=1
    ).encode(alt.X("value:Q", **x))
    line = 0 if against_zero else written.bar if written.bar is not None else view.metric.best or 0
    above, below = table.filter(pl.col("lower") > line).height, table.filter(pl.col("upper") < line).height
    finding = (
        f"Of {table.height} estimates, {below} lie{'s' * (below == 1)} clearly below {line:g} and {above} clearly above"
    )
    if table.height == 1:
        finding = (
            f"{names[0]} "
            f"{'lies clearly above' if above else 'lies clearly below' if below else 'cannot be told from'} {line:g}"
        )
    detail = (
        f"The {subject(first)}."
        if len(names) == 1
        else "Those in colour decide the verdict." * (table["decides"].n_unique() > 1)
    )
    detail += f" These are the first of {len(rows)}." * (len(rows) > table.height)
    chart = zero_line("x", line) + chart if line or against_zero else chart
    return finish(chart, finding, f"{detail} Lines are intervals.".strip(), rows_height(table["label"].to_list()))
