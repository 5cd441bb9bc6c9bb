"""A first look at a table's times: span, period, gaps and leads."""

from typing import Any

import polars as pl

from quantscore.frames.clocks import period_of, span_text
from quantscore.frames.faults import EARLIEST, LATEST
from quantscore.frames.variables import HOUR


def survey(rows: pl.LazyFrame) -> dict[str, Any]:
    """A gap is a stretch of periods, within a substation's span, that no row is for."""
    schema, time = rows.collect_schema(), pl.col("valid_time")
    rows = rows.filter(time.is_between(EARLIEST, LATEST))
    series = pl.col("substation") if "substation" in schema else pl.lit("")
    times = rows.select(substation=series, valid_time=time).unique().sort("substation", "valid_time").collect()
    period = period_of(times.lazy())
    missing = (time.diff().over("substation") / period).round() - 1 if period else pl.lit(0)
    facts = times.select(
        substations=pl.col("substation").n_unique(),
        first=time.min(),
        last=time.max(),
        period=pl.lit(span_text(period) if period else None, pl.String),
        gaps=(missing > 0).sum(),
        missing=missing.clip(0).sum().cast(pl.Int64),
    ).row(0, named=True)
    if "origin" not in schema:
        return facts | dict.fromkeys(("origins", "shortest_lead", "longest_lead"))
    lead = (time - pl.col("origin")).dt.total_microseconds() / HOUR
    leads = rows.select(
        origins=pl.col("origin").drop_nulls().n_unique(), shortest_lead=lead.min(), longest_lead=lead.max()
    )
    return facts | leads.collect().row(0, named=True)
