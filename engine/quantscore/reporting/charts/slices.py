"""Where it wins: by lead, by month, by hour and season, and against a variable."""

from collections.abc import Iterator

import altair as alt
import polars as pl

from quantscore.frames.variables import HOUR_BANDS, SEASONS
from quantscore.reporting.charts.style import GREY, Chart, base, finish, lines, rounded, zero_line
from quantscore.reporting.charts.view import View, differences, values
from quantscore.scoring.metrics import resolve

# A slice with less than this share of the usual slice's rows is drawn, but no title rests on it.
_SLIGHT = 0.25
_STRAY = 0.02  # and under this share it is not drawn


def along(key: str, table: pl.DataFrame) -> alt.X:
    labels = table["place"].unique(maintain_order=True).to_list()
    ticks = labels[:: -(-len(labels) // 6)]
    return alt.X(
        "place:O",
        sort=labels,
        title={"lead": "lead (hours)", "lead_day": "lead (days)"}.get(key, key),
        axis=alt.Axis(labelAngle=0, values=ticks, labelOverlap=False),
    )


def drawable(table: pl.DataFrame) -> pl.DataFrame:
    """A stray slice of a few rows would set the scale for all."""
    return table.filter(pl.col("rows") >= _STRAY * pl.col("rows").median())


def solid(table: pl.DataFrame) -> pl.DataFrame:
    return table.drop_nulls("value").filter(pl.col("rows") >= _SLIGHT * pl.col("rows").median())


def _at(key: str, place: object) -> str:
    return f"at leads of {place} h" if key == "lead" else f"on lead day {place}" if key == "lead_day" else f"in {place}"


def charts(view: View) -> Iterator[tuple[str, Chart]]:
    for key in filter(view.sliced_by, ("lead", "lead_day", "month")):
        pairs = list(dict.fromkeys([*view.pairs, *filter(None, [view.focus])]))
        table = drawable(view.ask([key], pairs=pairs)).rename({key: "place"})
        if table["place"].n_unique() > 1 and (own := solid(values(table).filter(arm=view.best)).sort("value")).height:
            x, low, high = along(key, table), own.row(0, named=True), own.row(-1, named=True)
            chart = lines(
                values(table).select("arm", "place", "value"),
                view.arms,
                x,
                alt.Y("value:Q", title=view.axis(), scale=alt.Scale(zero=False)),
            )
            finding = (
                f"The {view.metric.name} of {view.best} runs from {rounded(low['value'])} {_at(key, low['place'])} "
                f"to {rounded(high['value'])} {_at(key, high['place'])}"
            )
            if rounded(low["value"]) == rounded(high["value"]):
                finding = f"The {view.metric.name} of {view.best} is {rounded(low['value'])} throughout"
            yield f"by_{key}", finish(chart, finding, _lines_detail(view))
            if view.focus:
                yield f"difference_by_{key}", _difference_chart(view, key, differences(table), x, view.focus)
    hours = next(filter(view.sliced_by, ("hour", "hour_band")), None)
    if hours and view.sliced_by("season"):
        table = view.ask([hours, "season"], pairs=[view.focus] if view.focus else []).rename({hours: "place"})
        yield "by_hour_and_season", _heat_map(view, values(table).filter(arm=view.best), None)
        if view.focus:
            yield "difference_by_hour_and_season", _heat_map(view, differences(table), view.focus)


def _lines_detail(view: View) -> str:
    others = len(view.arms.ranked) - len(view.arms.shown)
    return f"The {others} other arms are faint." if others else ""


def _difference_chart(view: View, key: str, table: pl.DataFrame, x: alt.X, pair: tuple[str, str]) -> Chart:
    own = table.filter(arm=pair[0], baseline=pair[1])
    drawn = table.filter(baseline=pair[1]).select("arm", "place", "value")
    largest = solid(own).sort(pl.col("value").abs()).row(-1, named=True)
    agreeing = (own["value"] * largest["value"] > 0).sum()
    finding = (
        f"{pair[0]} {view.verb(largest['value'])} {pair[1]} in {agreeing or own.height} of {own.height} "
        f"{'months' if key == 'month' else 'bands of lead'}"
    )
    finding += f", most {_at(key, largest['place'])}" if agreeing else ""
    chart = zero_line("y") + lines(drawn, view.arms, x, alt.Y("value:Q", title=view.axis("difference")))
    return finish(chart, finding, f"The {view.metric.name} of each arm minus that of {pair[1]}. {_lines_detail(view)}")


def _heat_map(view: View, table: pl.DataFrame, pair: tuple[str, str] | None) -> Chart:
    if not solid(table).height:
        return None
    peak, by_band = solid(table).sort(pl.col("value").abs()).row(-1, named=True), table["place"].dtype == pl.String
    when = f"on {peak['season']} {peak['place']}s" if by_band else f"in {peak['season']} at {peak['place']:02d}:00"
    reach = abs(peak["value"]) or 1
    scale = (
        alt.Scale(scheme="blueorange", domain=[-reach, reach], reverse=view.question.worse < 0, clamp=True)
        if pair
        else alt.Scale(scheme="greys" if view.arms.colour_of(view.best) == GREY else "blues")
    )
    zone = view.question.totals.meaning["timezone"]
    cells = base(table.select("place", "season", "value")).encode(
        alt.X(
            "place:O",
            sort=list(HOUR_BANDS) if by_band else "ascending",
            title=f"time of day ({zone})",
            axis=alt.Axis(labelAngle=0),
        ),
        alt.Y("season:N", sort=list(SEASONS), title=None),
    )
    legend = alt.Legend(
        title=view.axis("difference" if pair else ""), gradientLength=220, gradientThickness=10, tickCount=4
    )
    chart = cells.mark_rect(stroke="white", strokeWidth=1).encode(alt.Color("value:Q", scale=scale, legend=legend))
    finding = (
        f"{pair[0]} {view.verb(peak['value'])} {pair[1]} most {when}"
        if pair
        else f"The {view.metric.name} of {view.best} is largest {when}"
    )
    if pair and not peak["value"]:
        finding = f"{pair[0]} equals {pair[1]} at all hours"
    detail = f"There it is {rounded(peak['value'])} {view.unit}".strip() + ". Winter is December to February."
    return finish(chart, finding, detail, 32 * table["season"].n_unique())


def against(view: View, key: str, band: str | None) -> Iterator[tuple[str, Chart]]:
    """`key` is a variable, with the width of its classes after a colon where it is binned."""
    name, _, width = key.partition(":")
    metrics = [metric for metric in ("residual_mean", band) if metric and view.holds(metric)]
    if not metrics:
        return
    table = drawable(view.ask([key], metrics, pairs=[])).rename({key: "place"}).drop_nulls("place")
    drawn = table.with_columns(pl.col("place") + float(width) / 2) if width else table
    x = (
        alt.X("place:Q", title=f"{name}, in classes of {width}", scale=alt.Scale(zero=False))
        if width
        else along(name, table)
    )
    for metric in metrics if table.height else ():
        ideal = 0.0 if metric == "residual_mean" else resolve([metric], view.question.totals.convention)[0].best or 0.0
        worst = (
            solid(table.filter(arm=view.best, metric=metric)).sort((pl.col("value") - ideal).abs()).row(-1, named=True)
        )
        where = (
            f"where {name} is {worst['place']:g} to {worst['place'] + float(width):g}"
            if width
            else f"where {name} is {worst['place']}"
        )
        if metric == "residual_mean":
            finding = (
                f"{view.best} is most biased {where}: "
                f"{rounded(abs(worst['value']))} {view.load_unit} too {'low' if worst['value'] > 0 else 'high'}"
            )
            y = alt.Y("value:Q", title=f"actual minus forecast ({view.load_unit})")
        else:
            finding = f"The {ideal:.0%} band of {view.best} is furthest off {where}, holding {worst['value']:.0%}"
            y = alt.Y(
                "value:Q",
                title="share of actuals inside the band",
                scale=alt.Scale(zero=False),
                axis=alt.Axis(format=".0%"),
            )
        chart = zero_line("y", ideal) + lines(
            drawn.filter(metric=metric).select("arm", "place", "value"), view.arms, x, y
        )
        yield (
            f"{'residual' if metric == 'residual_mean' else 'coverage'}_against_variable",
            finish(
                chart,
                finding,
                f"Classes at the ends rest on few rows, and the title passes over them. {_lines_detail(view)}",
            ),
        )
