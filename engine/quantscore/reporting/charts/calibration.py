"""Whether the quantiles mean what they say, how wide they are, and what the score is made of."""

from collections.abc import Iterator, Sequence

import altair as alt
import polars as pl

from quantscore.frames.levels import level_name
from quantscore.reporting.charts.slices import along, drawable
from quantscore.reporting.charts.style import (
    FAINT,
    Chart,
    base,
    finish,
    lines,
    names_axis,
    rounded,
    rows_height,
    zero_line,
)
from quantscore.reporting.charts.view import View
from quantscore.scoring.metrics import default_names

PARTS = ("dispersion", "overprediction", "underprediction")
_MOST_LEVELS = 13


def charted_levels(levels: Sequence[float]) -> list[float]:
    """All of a usual set; of a dense one, those nearest to the usual."""
    wanted = (0, 0.01, 0.05, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.95, 0.99, 1)
    return (
        list(levels)
        if len(levels) <= _MOST_LEVELS
        else sorted({min(levels, key=lambda level: abs(level - aim)) for aim in wanted})
    )


def central_band(levels: Sequence[float]) -> str | None:
    """Such as q05_q95."""
    return next(
        (name.removeprefix("coverage_") for name in default_names(levels) if name.startswith("coverage_")), None
    )


def charts(view: View) -> Iterator[tuple[str, Chart]]:
    levels = view.question.totals.convention.levels
    if held := {
        f"coverage_{level_name(level)}": level
        for level in charted_levels(levels)
        if view.holds(f"coverage_{level_name(level)}")
    }:
        table = view.ask([], list(held), intervals=True, pairs=[], arm=view.arms.shown)
        table = table.with_columns(
            level=pl.col("metric").replace_strict(held), place=pl.col("metric").str.strip_prefix("coverage_")
        )
        yield "coverage", _coverage(view, table)
        if (tails := table.filter((pl.col("level") - 0.5).abs() > 0.399)).height:
            yield "tails", _tails(view, tails)
    band = central_band(levels)
    if (
        view.holds(f"width_{band}")
        and view.sliced_by("lead")
        and (table := drawable(view.ask(["lead"], [f"width_{band}"], pairs=[])).rename({"lead": "place"}))[
            "place"
        ].n_unique()
        > 1
    ):
        own = table.filter(arm=view.best)["value"]
        chart = lines(
            table.select("arm", "place", "value"),
            view.arms,
            along("lead", table),
            alt.Y("value:Q", title=f"mean width ({view.load_unit})"),
        )
        finding = (
            f"The band of {view.best} is {rounded(own[0])} {view.load_unit} wide at the shortest leads and "
            f"{rounded(own[-1])} at the longest"
        )
        yield (
            "width_by_lead",
            finish(
                chart,
                finding,
                f"From {str(band).replace('_', ' to ')}. Narrower is better only if the band still holds.",
            ),
        )
    if view.holds(*PARTS):
        yield "parts_of_the_score", _parts(view)


def _dodged(view: View, table: pl.DataFrame, y: alt.Y) -> Chart:
    """Side by side at each level. Levels are evenly spaced, so that the tails get as much room as the middle."""
    order = table["place"].unique(maintain_order=True).to_list()
    chart = base(table.select("arm", "place", "value", "lower", "upper")).encode(
        alt.X(
            "place:O",
            sort=order,
            title="quantile level",
            axis=alt.Axis(labelAngle=0, grid=True, gridColor=FAINT, tickBand="extent", labelSeparation=1),
            scale=alt.Scale(paddingInner=0.3, paddingOuter=0.15),
        ),
        view.arms.colour(view.arms.shown),
        alt.XOffset("arm:N", sort=view.arms.shown),
    )
    return chart.mark_rule(strokeWidth=1.3).encode(y.copy().field("lower"), y2="upper:Q") + chart.mark_point(
        filled=True, size=26, opacity=1
    ).encode(y.copy().field("value"))


def _coverage(view: View, table: pl.DataFrame) -> Chart:
    worst = table.filter(arm=view.best).sort((pl.col("value") - pl.col("level")).abs()).row(-1, named=True)
    off = table.with_columns((pl.col("value", "lower", "upper") - pl.col("level")) * 100)
    chart = zero_line("y") + _dodged(
        view, off, alt.Y(type="quantitative", title="coverage minus level (percentage points)")
    )
    finding = f"{view.best} is furthest from nominal at {worst['place']}, which covers {worst['value']:.1%}"
    return finish(
        chart,
        finding,
        f"The share of actuals at or below each quantile, with {view.interval_text}. "
        f"Above the line, the quantile is too high.",
        230,
    )


def _tails(view: View, table: pl.DataFrame) -> Chart:
    level = pl.col("level")
    times = {
        name: pl.when(level < 0.5).then(pl.col(name) / level).otherwise((1 - pl.col(name)) / (1 - level))
        for name in ("value", "lower", "upper")
    }
    table = table.with_columns(**times)
    worst = table.filter(arm=view.best).sort(pl.col("value").log().abs()).row(-1, named=True)
    highest = max(1, *table["value"], *table["upper"].drop_nulls())
    ticks = [tick for tick in (0, 0.5, 1, 2, 4, 8, 16, 32, 64, 128) if tick <= highest]
    y = alt.Y(
        type="quantitative",
        title="actuals beyond it, over the stated share",
        scale=alt.Scale(type="sqrt", nice=False),
        axis=alt.Axis(values=ticks, labelExpr="datum.value + '×'"),
    )
    side = "below" if worst["level"] < 0.5 else "above"
    finding = f"For {view.best}, {worst['value']:.1f} times the stated share of actuals lie {side} {worst['place']}"
    return finish(
        zero_line("y", 1) + _dodged(view, table, y),
        finding,
        f"The tails, with {view.interval_text}. Above the line, a tail is too thin.",
        230,
    )


def _parts(view: View) -> Chart:
    table = view.ask([], PARTS, pairs=[]).select("arm", "metric", "value")
    own = table.filter(arm=view.best).sort("value")
    finding = (
        f"The largest part of the score of {view.best} is {own['metric'][-1]}, at "
        f"{own['value'][-1] / (own['value'].sum() or 1):.0%}"
    )
    # Not the colours of arms, since these are not arms.
    colour = alt.Color(
        "metric:N",
        scale=alt.Scale(domain=PARTS, range=["#c9c9c9", "#8c8c8c", "#333333"]),
        legend=alt.Legend(title=None, columns=1),
    )
    chart = (
        base(table)
        .mark_bar()
        .encode(
            alt.X("value:Q", title=f"score ({view.load_unit})"),
            names_axis("arm", view.arms.ranked),
            colour,
            alt.Order("metric:N"),
        )
    )
    return finish(
        chart,
        finding,
        "Dispersion is the price of width. The others are actuals that fell below or above the quantiles.",
        rows_height(view.arms.ranked),
    )
