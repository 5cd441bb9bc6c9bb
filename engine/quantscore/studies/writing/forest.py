"""Contrasts as points with their intervals, a row for each."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl

from quantscore.reporting.charts.style import (
    BREAK,
    COLOURS,
    GREY,
    Chart,
    base,
    finish,
    names_axis,
    rows_height,
    zero_line,
)
from quantscore.reporting.charts.view import View
from quantscore.studies.judging.findings import Findings
from quantscore.studies.judging.wording import is_ratio, label, subject

_MOST_ROWS = 24


def forest(findings: Findings, names: Sequence[str]) -> Chart | None:
    """Unless named: the first that decides, and those that can share its axis."""
    design = findings.design
    scale = design.estimates[(names or design.deciding)[0]].scale
    alike = [
        name
        for name, one in design.estimates.items()
        if one.scale == scale and (name in design.deciding or findings.measured[name].table.height == 1)
    ]
    names = names or sorted(alike, key=lambda name: name not in design.deciding)
    rows = [
        {
            "label": BREAK.join(filter(None, [name if len(names) > 1 else "", label(findings.measured[name], row)]))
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
    detail = (
        f"The {subject(first)}."
        if len(names) == 1
        else "Those in colour decide the verdict." * (table["decides"].n_unique() > 1)
    )
    detail += f" These are the first of {len(rows)}." * (len(rows) > table.height)
    lacking = table["lower"].cast(pl.Float64).is_finite().sum() < table.height
    chart = zero_line("x", line) + chart if line or against_zero else chart
    return finish(
        chart,
        _finding(table, line),
        f"{detail} Lines are intervals{'; one that is unbounded or unknown has none' * lacking}.".strip(),
        rows_height(table["label"].to_list()),
    )


def _finding(table: pl.DataFrame, line: float) -> str:
    counts = {
        "below": table.filter(pl.col("upper") < line).height,
        "above": table.filter(pl.col("lower") > line).height,
    }
    if table.height == 1:
        side = next((f"lies clearly {side}" for side, count in counts.items() if count), "cannot be told from")
        return f"{table['label'][0]} {side} {line:g}"
    sides = " and ".join(f"{count} lie{'s' * (count == 1)} clearly {side}" for side, count in counts.items() if count)
    return f"Of {table.height} estimates, {sides or 'none can be told from'} {line:g}"
