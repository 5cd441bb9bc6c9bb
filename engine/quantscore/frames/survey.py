"""A first look at a table's times: span, period, gaps and leads."""

from typing import Any

import numpy as np
import polars as pl

from quantscore.frames.clocks import commonest, span_text
from quantscore.frames.columns import microseconds
from quantscore.frames.faults import EARLIEST, LATEST
from quantscore.frames.variables import HOUR


def survey(rows: pl.LazyFrame) -> dict[str, Any]:
    """A gap is a stretch of periods, within a substation's span, that no row is for."""
    schema, time = rows.collect_schema(), pl.col("valid_time")
    rows = rows.filter(time.is_between(EARLIEST, LATEST))
    rows = rows if "substation" in schema else rows.with_columns(substation=0)
    lead = (time - pl.col("origin")).dt.total_microseconds() / HOUR
    leads = {
        "origins": pl.col("origin").drop_nulls().n_unique(),
        "shortest_lead": lead.min(),
        "longest_lead": lead.max(),
    }
    extent = rows.select(
        substations=pl.col("substation").n_unique(),
        first=time.min(),
        last=time.max(),
        **leads if "origin" in schema else dict.fromkeys(leads),
    )
    facts, times = pl.collect_all(
        [extent, rows.select(pl.col("substation").to_physical(), time).unique()], engine="streaming"
    )
    own = (microseconds(part["valid_time"]) for part in times.partition_by("substation"))
    steps = np.concatenate([np.empty(0, np.int64), *(np.diff(np.sort(stamps)) for stamps in own)])
    period = commonest(pl.Series("step", steps).cast(pl.Duration("us")))
    missing = (np.round(steps / (period.total_seconds() * 1e6)) - 1).clip(0) if period else np.empty(0)
    found = facts.row(0, named=True)
    regularity = {
        "period": span_text(period) if period else None,
        "gaps": int(np.count_nonzero(missing)),
        "missing": int(missing.sum()),
    }
    return {name: found.pop(name) for name in ("substations", "first", "last")} | regularity | found
