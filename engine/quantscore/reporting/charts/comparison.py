"""Who wins: the leaderboard, paired differences, and what those rest on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import altair as alt
import polars as pl

from quantscore.errors import counted
from quantscore.inference.influence import influence
from quantscore.reporting.charts.style import (
    FAINT,
    GREY,
    Chart,
    base,
    finish,
    names_axis,
    rounded,
    rows_height,
    zero_line,
)
from quantscore.reporting.charts.view import View, differences, values

_MOST_ROWS = 24
_EXTREMES = 8
_CLEAR = (pl.col("lower") > 0) | (pl.col("upper") < 0)


def _dots(table: pl.DataFrame, view: View, label: str, title: str) -> Chart:
    """A value with its interval on each row."""
    chart = base(table.select("arm", "value", "lower", "upper", label=label)).encode(
        names_axis("label", table[label].to_list()),
        view.arms.colour(table["arm"].unique(maintain_order=True).to_list(), legend=False),
    )
    whiskers = chart.mark_rule(strokeWidth=2).encode(
        alt.X("lower:Q", title=title, scale=alt.Scale(zero=False, padding=8)), x2="upper:Q"
    )
    return whiskers + chart.mark_point(filled=True, size=65, opacity=1).encode(
        alt.X("value:Q", title=title, scale=alt.Scale(zero=False, padding=8))
    )


def _in_order(table: pl.DataFrame, arms: Sequence[str]) -> pl.DataFrame:
    return table.sort(pl.col("arm").cast(pl.Enum(arms)))


def charts(view: View) -> Iterator[tuple[str, Chart]]:
    own = _in_order(values(view.pooled), view.arms.ranked)
    which = (
        f"the best {view.metric.name}:"
        if own.height > 1 and view.metric.best is not None
        else f"a {view.metric.name} of"
    )
    finding = f"{view.best} has {which} {rounded(own['value'][0] or 0)} {view.unit}"
    advice = " Intervals that overlap can still hide a clear paired difference." if view.focus else ""
    yield (
        "leaderboard",
        finish(
            _dots(own, view, "arm", view.axis()),
            finding,
            f"With {view.interval_text}.{advice}",
            rows_height(own["arm"].to_list()),
        ),
    )
    if not view.focus:
        return
    gaps = _in_order(differences(view.pooled), view.arms.ranked)
    clear = gaps.filter(_CLEAR)
    better = clear.filter(view.question.worse * pl.col("value") < 0).height
    finding = (
        f"Against {view.arms.baseline}, {clear.height} of {counted(gaps.height, 'arm')} clearly "
        f"differ{'s' * (clear.height == 1)}"
    )
    finding += f": {better} better, {clear.height - better} worse" if view.question.worse and clear.height else ""
    chart = zero_line("x") + _dots(gaps, view, "arm", view.axis(f"{view.metric.name} minus the baseline's"))
    yield (
        "differences",
        finish(
            chart,
            finding if gaps["lower"].count() else "There are too few blocks to tell the arms apart",
            f"Paired differences on the same rows, with {view.interval_text}.",
            rows_height(gaps["arm"].to_list()),
        ),
    )
    if view.question.totals.table["substation"].n_unique() > 1:
        yield from _by_substation(view, view.focus)


def _extremes(table: pl.DataFrame, column: str) -> tuple[pl.DataFrame, str]:
    table = table.drop_nulls(column).sort(column)
    if table.height <= _MOST_ROWS:
        return table, ""
    return pl.concat(
        [table.head(_EXTREMES), table.tail(_EXTREMES)]
    ), f" The {_EXTREMES} lowest and highest of {table.height:,} are shown."


def _by_substation(view: View, pair: tuple[str, str]) -> Iterator[tuple[str, Chart]]:
    every, title = differences(view.ask(["substation"], pairs=[pair])), view.axis(f"difference in {view.metric.name}")
    shown, note = _extremes(every, "value")
    table = differences(
        view.ask(["substation"], intervals=True, pairs=[pair], substation=shown["substation"].to_list())
    ).sort("value")
    side = 1 if (every["value"] > 0).sum() > (every["value"] < 0).sum() else -1
    agreeing = (side * every["value"] > 0).sum()
    finding = (
        f"{pair[0]} {view.verb(side * bool(agreeing))} {pair[1]} at {agreeing or every.height:,} of {every.height:,} "
        f"substations"
    )
    chart = zero_line("x") + _dots(table, view, "substation", title)
    yield (
        "differences_by_substation",
        finish(
            chart,
            finding,
            f"{pair[0]} minus {pair[1]}, with {view.interval_text}.{note}",
            rows_height(table["substation"].to_list()),
        ),
    )
    if note:
        bins = every["value"].drop_nulls().hist(bin_count=40)
        step = bins["breakpoint"].diff().mean()
        bars = base(bins.select("count", start=pl.col("breakpoint") - step, end="breakpoint")).mark_rect(
            color=view.arms.colour_of(pair[0])
        )
        chart = bars.encode(
            alt.X("start:Q", title=title), alt.Y("count:Q", title="substations"), x2="end:Q", y2=alt.datum(0)
        ) + zero_line("x")
        low, high = (rounded(every["value"].quantile(level) or 0) for level in (0.05, 0.95))
        yield (
            "spread_over_substations",
            finish(
                chart,
                f"At nine substations in ten the difference is {low} to {high}",
                f"{pair[0]} minus {pair[1]}, at each substation.",
            ),
        )


def influence_charts(view: View) -> Iterator[tuple[str, Chart]]:
    if not (pair := view.focus):
        return
    for (kind,), table in (
        influence(replace(view.question, pairs=[pair]), ()).partition_by("kind", as_dict=True).items()
    ):
        if not table["without"].count():
            continue
        whole, (shown, note) = table["value"][0], _extremes(table, "without")
        shown = shown if note or kind == "substation" else shown.sort("unit")
        weakest = table.sort(pl.col("without") * whole, nulls_last=True).row(0, named=True)
        low, high = map(rounded, shown["without"].sort().gather([0, -1]))
        finding = f"Without any one {kind}, the difference stays between {low} and {high}"
        if whole and weakest["without"] / whole < 0.5:
            finding = f"The difference hangs on {weakest['unit']}: without it, it is {rounded(weakest['without'])}"
        x = alt.X(
            "without:Q", title=view.axis(f"difference in {view.metric.name}"), scale=alt.Scale(zero=False, padding=8)
        )
        chart = base(shown.select("unit", "without", "value")).encode(x, names_axis("unit", shown["unit"].to_list()))
        marks = chart.mark_rule(color=FAINT).encode(x2="value:Q") + chart.mark_point(
            filled=True, size=50, opacity=1, color=view.arms.colour_of(pair[0])
        )
        detail = (
            f"{pair[0]} minus {pair[1]}, with each {kind} left out. "
            f"The line is the difference on all rows, {rounded(whole)}.{note}"
        )
        yield (
            f"without_each_{kind}",
            finish(
                zero_line("x", whole).mark_rule(color=GREY) + marks,
                finding,
                detail,
                rows_height(shown["unit"].to_list()),
            ),
        )
