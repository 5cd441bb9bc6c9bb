"""One look for all charts: narrow enough for a phone, with one colour per arm throughout."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt
import polars as pl

from quantscore.reporting.exports import records
from quantscore.reporting.layout import printable

Chart = Any  # any of Altair's top-level chart classes
WIDTH, HEIGHT = 400, 210
GREY, FAINT, INK = "#666666", "#d5d5d5", "#1a1a1a"
# Okabe and Ito's colours without the yellow, then Paul Tol's muted and light sets: all made for colour-blind readers.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#882255", "#999933", "#44AA99"),
    *("#AA4499", "#117733", "#CC6677", "#88CCEE", "#DDCC77", "#77AADD", "#EE8866", "#BBCC33", "#FFAABB", "#44BB99"),
)
MOST_LINES = 6
BREAK = " · "  # where a label is to break
_LINE = 24  # characters of a name


@dataclass(frozen=True)
class Arms:
    ranked: Sequence[str]  # best first
    baseline: str

    @property
    def shown(self) -> list[str]:
        """Those that get a line in their colour: the best few and the baseline."""
        best = [arm for arm in self.ranked if arm != self.baseline][: MOST_LINES - 1]
        return [arm for arm in self.ranked if arm in (*best, self.baseline)]

    def colour_of(self, arm: str) -> str:
        others = [other for other in self.ranked if other != self.baseline]
        return GREY if arm == self.baseline and others else COLOURS[(others or [arm]).index(arm) % len(COLOURS)]

    def colour(self, arms: Sequence[str], legend: bool = True) -> alt.Color:
        scale = alt.Scale(domain=list(map(printable, arms)), range=list(map(self.colour_of, arms)))
        columns = 1 if max(map(len, arms)) > _LINE - 4 else 2
        key = alt.Legend(title=None, symbolOpacity=1, columns=columns, labelLimit=320)
        return alt.Color("arm:N", scale=scale, legend=key if legend and len(arms) > 1 else None)


def base(table: pl.DataFrame) -> alt.Chart:
    """Only the rows and columns given are embedded."""
    rows = records(table.with_columns(pl.selectors.float().round_sig_figs(7)))
    return alt.Chart(
        {
            "values": [
                {name: printable(cell) if isinstance(cell, str) else cell for name, cell in row.items()} for row in rows
            ]
        }
    )


def names_axis(field: str, order: Sequence[str]) -> alt.Y:
    """A long name takes a second line, since arms of a grid differ only at their ends."""
    name, half = "datum.label", f"max({_LINE}, ceil(length(datum.label) / 2))"
    two_lines = f"length({name}) > {_LINE} ? [slice({name}, 0, {half}), slice({name}, {half})] : {name}"
    axis = alt.Axis(
        labelLimit=210,
        labelExpr=f"indexof({name}, '{BREAK}') > 0 ? split({name}, '{BREAK}') : {two_lines}",
        labelLineHeight=11,
        labelPadding=6,
        ticks=False,
        domain=False,
        labelOverlap=False,
    )
    return alt.Y(f"{field}:N", sort=list(map(printable, order)), title=None, axis=axis)


def zero_line(axis: str, at: float = 0) -> alt.Chart:
    return base(pl.DataFrame({"at": [at]})).mark_rule(color=INK, strokeWidth=0.8).encode(**{axis: alt.datum(at)})


def lines(table: pl.DataFrame, arms: Arms, x: alt.X, y: alt.Y) -> Chart:
    """A line per arm; beyond the best few, faint ones."""
    shown = [arm for arm in arms.shown if arm in table["arm"]]
    own, others = table.filter(pl.col("arm").is_in(shown)), table.filter(~pl.col("arm").is_in(shown))
    point = {"size": 22} if own.height <= 16 * len(shown) else False
    chart = base(own).mark_line(point=point, strokeWidth=1.8).encode(x, y, arms.colour(shown))
    return (
        base(others).mark_line(color=FAINT, strokeWidth=1).encode(x, y, detail="arm:N") + chart
        if others.height
        else chart
    )


def finish(chart: Chart, finding: str, detail: str, height: int = HEIGHT) -> Chart:
    """The whole chart, labels included, gets the same width."""
    finding_lines, detail_lines = textwrap.wrap(printable(finding), 48), textwrap.wrap(printable(detail), 66)
    title = alt.Title(finding_lines, subtitle=detail_lines, anchor="start", frame="bounds", offset=10)
    return (
        chart.properties(
            title=title,
            width=WIDTH,
            height=height,
            autosize=alt.AutoSizeParams(type="fit-x", contains="padding"),
            background="white",
        )
        .configure(font="Liberation Sans, Arial, Helvetica, sans-serif")
        .configure_title(fontSize=14, subtitleFontSize=11.5, subtitleColor=GREY, color=INK, subtitlePadding=4)
        .configure_axis(
            labelFontSize=11.5,
            titleFontSize=11.5,
            titleFontWeight="normal",
            gridColor="#eeeeee",
            domainColor=FAINT,
            tickColor=FAINT,
            labelOverlap=True,
            labelSeparation=6,
        )
        .configure_axisQuantitative(tickCount=5)
        .configure_legend(
            orient="bottom",
            labelFontSize=11.5,
            titleFontSize=11.5,
            titleFontWeight="normal",
            columns=2,
            labelLimit=140,
            offset=10,
        )
        .configure_view(stroke=None)
    )


def rows_height(names: Sequence[str]) -> int:
    return len(names) * (
        30 if any(len(name) > _LINE or BREAK in name for name in names) else 26 if len(names) <= 8 else 17
    )


def rounded(value: float) -> str:
    """Three significant digits, for a sentence."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0}f}"
