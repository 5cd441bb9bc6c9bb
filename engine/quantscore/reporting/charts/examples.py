"""Single forecasts against their actuals, and a blend's weights."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import altair as alt
import numpy as np
import polars as pl

from quantscore.frames.batches import Findings, Preparation, cut, stream
from quantscore.frames.inputs import Inputs
from quantscore.frames.levels import central_pairs, level_name, level_weights
from quantscore.frames.variables import local
from quantscore.inference.blocks import grain
from quantscore.reporting.charts.slices import along
from quantscore.reporting.charts.style import COLOURS, INK, Chart, base, finish, rounded
from quantscore.reporting.charts.view import View
from quantscore.scoring.totals import SUM

_MOST_POINTS = 1500
_BLOCK_DAYS = {"month": 31, "week": 7, "day": 1}


def fans(view: View, inputs: Inputs) -> Iterator[tuple[str, Chart]]:
    """The totals point to a typical, the best and the worst block of a substation; only those rows are read again."""
    totals, rows = view.question.totals, pl.col("rows")
    blocks = (
        totals.table.filter(arm=view.best)
        .group_by("substation", "block_start")
        .agg(rows.sum(), pl.col(SUM + "score").sum())
    )
    blocks = blocks.filter(rows >= rows.median() / 2).sort(pl.col(SUM + "score") / rows, "substation", "block_start")
    for kind, place in (("typical", 0.5), ("best", 0.0), ("worst", 1.0)):
        substation, start = blocks.row(round(place * (blocks.height - 1)))[:2]
        begin = datetime(start.year, start.month, start.day, tzinfo=UTC)
        forecasts = _forecasts(
            inputs, view.best, substation, begin - timedelta(1), begin + timedelta(_BLOCK_DAYS[grain(totals.block)] + 1)
        )
        scored = (
            forecasts.with_columns(loss=_losses(forecasts, view))
            .drop_nans("loss")
            .group_by("forecast")
            .agg(pl.col("loss").mean(), pl.len())
        )
        scored = scored.filter(pl.col("len") >= 0.8 * pl.col("len").max()).sort("loss", "forecast")
        made, loss, _ = scored.row(round(place * (scored.height - 1)))
        issued = f"{'issued' if 'origin' in forecasts else 'for'} {made:%Y-%m-%d}"
        pick, block = "median" if kind == "typical" else kind, grain(totals.block)
        finding = f"{'A' if kind == 'typical' else 'The'} {kind} forecast scores {rounded(loss)} {view.load_unit}"
        detail = f"{view.best} at {substation}, {issued}: the {pick} one of the {pick} substation-{block}."
        yield f"{kind}_forecast", _fan(view, forecasts.filter(forecast=made), finding, detail)


def _forecasts(inputs: Inputs, arm: str, substation: str, start: datetime, end: datetime) -> pl.DataFrame:
    """Whole forecasts that reach into a stretch of time. Without origins, a day counts as one."""
    has_origin, near = "origin" in inputs.preparation.key, pl.col("valid_time").is_between(start, end)
    frames = [frame for frame in inputs.frames if frame.arm in (arm, None)]
    here = [frame.table.rows.filter(pl.col("substation") == substation) for frame in frames]
    if has_origin:
        span = pl.concat(rows.filter(near).select("origin") for rows in here).select(
            first=pl.col("origin").min(), last=pl.col("origin").max()
        )
        near = pl.col("origin").is_between(*span.collect().row(0))
    frames = [
        replace(frame, table=replace(frame.table, rows=rows.filter(near), height=None))
        for frame, rows in zip(frames, here, strict=True)
    ]
    made = pl.col("origin") if has_origin else local("valid_time", inputs.timezone).dt.date()

    def read(preparation: Preparation) -> pl.DataFrame:
        batches = (
            batch for piece in cut(frames) for name, batch in stream(piece, preparation, Findings()) if name == arm
        )
        return pl.concat(batches, how="diagonal_relaxed").with_columns(forecast=made)

    scored, whole = read(inputs.preparation), read(replace(inputs.preparation, where=None, events=()))
    whole = whole.join(scored, on="forecast", how="semi")
    # A filter may be what picks the series, and then only its own rows make a forecast.
    return scored if whole.select("forecast", "valid_time").is_duplicated().any() else whole


def _losses(rows: pl.DataFrame, view: View) -> np.ndarray:
    convention = view.question.totals.convention
    errors = rows["actual"].to_numpy()[:, None] - rows.select(map(level_name, convention.levels)).to_numpy()
    levels, scale = (
        np.array(convention.levels),
        100 / rows["capacity"].to_numpy() if convention.units == "points" else 1,
    )
    return (
        2
        * scale
        * (np.maximum(levels * errors, (levels - 1) * errors) @ level_weights(convention.levels, convention.weights))
    )


def _fan(view: View, rows: pl.DataFrame, finding: str, detail: str) -> Chart:
    totals, colour = view.question.totals, view.arms.colour_of(view.best)
    levels, zone = totals.convention.levels, totals.meaning["timezone"]
    pairs = central_pairs(levels) or [(levels[0], levels[-1])]
    pairs = list(dict.fromkeys(min(pairs, key=lambda pair: abs(pair[0] - aim)) for aim in (0.01, 0.05, 0.25)))
    middle = level_name(min(levels, key=lambda level: abs(level - 0.5)))
    bands = [(level_name(low), level_name(high)) for low, high in pairs]
    rows = rows.sort("valid_time").gather_every(-(-rows.height // _MOST_POINTS))
    columns = dict.fromkeys(["actual", middle, *(name for band in bands for name in band)])
    chart = base(
        rows.select(pl.col(*columns).cast(pl.Float64).round_sig_figs(5), time=local("valid_time", zone).dt.epoch("ms"))
    )
    span = rows["valid_time"][-1] - rows["valid_time"][0]
    days = alt.TimeIntervalStep(interval="day", step=span.days // 7 + 1)
    axis = alt.Axis(format="%d %b", tickCount=days) if span > timedelta(2) else alt.Axis(format="%H:%M", tickCount=5)
    chart = chart.encode(alt.X("time:T", scale=alt.Scale(type="utc"), title=f"valid time ({zone})", axis=axis))

    def height(name: str) -> alt.Y:
        return alt.Y(f"{name}:Q", title="load (the data's units)", scale=alt.Scale(zero=False))

    few = rows.height < 8
    layers = [
        (chart.mark_rule(strokeWidth=10) if rows.height == 1 else chart.mark_area()).encode(
            height(low), y2=f"{high}:Q", color=alt.value(colour), opacity=alt.value(0.2)
        )
        for low, high in bands
    ]
    layers += [chart.mark_line(color=colour, strokeWidth=1).encode(height(middle))]
    layers += [
        chart.mark_line(color=INK, strokeWidth=1, point={"color": INK} if few else False).encode(height("actual"))
    ]
    return finish(
        alt.layer(*layers),
        finding,
        f"{detail} Black is the actual; the bands are {', '.join('–'.join(band) for band in bands)}.",
    )


def blend_weights(view: View, name: str, weights: pl.DataFrame) -> Chart:
    """Averaged over substations, where each has its own."""
    table = (
        weights.group_by("month", "member", maintain_order=True)
        .agg(pl.col("weight").mean())
        .rename({"month": "place"})
        .sort("place", maintain_order=True)
    )
    members, latest = (
        table["member"].unique(maintain_order=True).to_list(),
        table.filter(place=table["place"].max()).sort("weight").row(-1, named=True),
    )
    spare = [
        colour for colour in reversed(COLOURS) if colour not in map(view.arms.colour_of, view.arms.ranked)
    ] or COLOURS
    colours = [
        view.arms.colour_of(member) if member in view.arms.ranked else spare[index % len(spare)]
        for index, member in enumerate(members)
    ]
    colour = alt.Color("member:N", scale=alt.Scale(domain=members, range=colours), legend=alt.Legend(title=None))
    chart = (
        base(table)
        .mark_bar()
        .encode(
            along("month", table),
            alt.Y("weight:Q", scale=alt.Scale(domain=[0, 1], clamp=True), axis=alt.Axis(format=".0%")),
            colour,
        )
    )
    return finish(
        chart,
        f"By {latest['place']}, {name} leans most on {latest['member']}, at {latest['weight']:.0%}",
        "Each month's weights come from earlier rows only.",
    )
