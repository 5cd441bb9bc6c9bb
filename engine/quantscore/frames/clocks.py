"""Clock times without a zone, to instants: clock changes, settlement periods, and the period of a series."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from quantscore.errors import DataError
from quantscore.options import Reading

UTC = pl.Datetime("us", "UTC")
_ROW = "__row"


def localise(rows: pl.LazyFrame, column: str, series: Sequence[str], reading: Reading, label: str) -> pl.LazyFrame:
    """Read a naive column in the stated zone. `series` are the columns within which rows run in time order."""
    clock, zone = pl.col(column), reading.timezone or "UTC"
    if zone == "UTC":
        return rows.with_columns(clock.dt.replace_time_zone("UTC"))

    def instant(which: str) -> pl.Expr:
        return clock.dt.replace_time_zone(zone, ambiguous=pl.lit(which), non_existent="null").dt.convert_time_zone(
            "UTC"
        )

    seen = rows.select(clock.unique().drop_nulls()).sort(column).collect()
    seen = seen.with_columns(first=instant("earliest"), second=instant("latest"))
    if len(skipped := seen.filter(pl.col("first").is_null())):
        raise DataError(
            f"{label}: {column} {skipped[column][0]} never happened in {zone}, where the clocks went forward. "
            "Check that --timezone is the zone of this file's times, or write them with an offset."
        )
    first, second = (clock.replace_strict(seen[column], seen[name], default=None) for name in ("first", "second"))
    twice = seen.filter(pl.col("first") != pl.col("second"))[column]
    if not len(twice):
        return rows.with_columns(first.cast(UTC))
    passes = _passes(rows.with_row_index(_ROW), column, series, twice)
    unsettled = passes.filter(pl.col("second").is_null())
    if len(unsettled) and not reading.repeated_hour:
        raise DataError(
            f"{label}: {column} {unsettled[column][0]} came twice in {zone}, and the order of the rows does not tell "
            "which is meant. Give --repeated-hour first, second or drop."
        )
    later = passes.filter(pl.col("second").fill_null(reading.repeated_hour == "second"))[_ROW]
    rows = rows.with_row_index(_ROW)
    if reading.repeated_hour == "drop":
        rows = rows.remove(pl.col(_ROW).is_in(unsettled[_ROW].implode()))
    return rows.with_columns(
        pl.when(pl.col(_ROW).is_in(later.implode())).then(second).otherwise(first).alias(column)
    ).drop(_ROW)


def _passes(rows: pl.LazyFrame, column: str, series: Sequence[str], twice: pl.Series) -> pl.DataFrame:
    """For each row in a repeated hour, whether it is the second pass; null where the rows do not say."""
    clock, inside, zero = pl.col(column), pl.col("inside"), timedelta(0)
    nights = twice.to_frame("night").group_by(pl.col("night").dt.date().alias("day")).agg(pl.col("night").min())
    near = (
        rows.select(_ROW, column, *series)
        .with_columns(day=clock.dt.date(), inside=clock.is_in(twice.implode()))
        .join(nights.lazy(), on="day")
        .sort(_ROW)
        .collect()
    )
    group = [*series, "day"]
    step = clock.diff().over(group)
    # Files run forwards or backwards; in either, the second pass starts at the one step against the flow.
    near = near.with_columns(step=step).with_columns(
        backwards=((pl.col("step") < zero).sum() > (pl.col("step") > zero).sum()).over(group)
    )
    flow = pl.when("backwards").then(-pl.col("step")).otherwise("step")
    against = (flow < zero) | ((flow == zero) & inside & pl.lit(column != "origin"))
    near = near.with_columns(turn=against.fill_null(False))
    turns, turned = pl.col("turn").sum().over(group), (pl.col("turn").cum_sum() > 0).over(group)
    clean_turn = (turns == 1) & (pl.col("turn") & inside).any().over(group)
    before = (~inside & (clock < pl.col("night"))).any().over(group)
    after = (~inside & (clock > pl.col("night"))).any().over(group)
    # With one pass only, a series that ends in that hour saw the first, and one that starts in it the second.
    second = pl.when(clean_turn).then(turned != pl.col("backwards")).when((turns == 0) & (before != after)).then(after)
    return near.with_columns(second=second).filter(inside).select(_ROW, column, "second")


def settlement_time(rows: pl.LazyFrame, reading: Reading, label: str) -> pl.Expr:
    """Period 1 starts at local midnight, and each lasts half an hour, so clock-change days have 46 or 50."""
    if not reading.timezone:
        raise DataError(
            f"{label} counts settlement periods from local midnight. Give --timezone, such as Europe/London."
        )
    midnight = pl.col("settlement_date").dt.date().cast(pl.Datetime("us")).dt.replace_time_zone(reading.timezone)
    period = pl.col("settlement_period")
    start = midnight.dt.convert_time_zone("UTC") + pl.duration(minutes=(period.cast(pl.Int64) - 1) * 30)
    outside = (start.dt.convert_time_zone(reading.timezone).dt.date() != midnight.dt.date()) | (period % 1 != 0)
    if len(wrong := rows.filter(outside).select(midnight.dt.date(), period).head(1).collect()):
        day, number = wrong.row(0)
        raise DataError(
            f"{label}: {day} has no settlement period {number:g} in {reading.timezone}. "
            "Periods are half-hours counted from 1; check them and --timezone."
        )
    return start


def period_of(rows: pl.LazyFrame) -> timedelta | None:
    """The commonest step between a substation's valid times, if at least half of the steps are that long."""
    series = ["substation"] if "substation" in rows.collect_schema() else []
    times = rows.select(*series, "valid_time").unique().sort(*series, "valid_time")
    step = pl.col("valid_time").diff()
    return commonest(times.select(step=step.over(series) if series else step).drop_nulls().collect()["step"])


def commonest(steps: pl.Series) -> timedelta | None:
    if not len(steps):
        return None
    period, count = steps.value_counts().sort("count", "step", descending=[True, False]).row(0)
    return period if 2 * count >= len(steps) else None


def span_text(span: timedelta) -> str:
    seconds = span.total_seconds()
    size, unit = next((pair for pair in ((86_400, "d"), (3600, "h"), (60, "min")) if seconds % pair[0] == 0), (1, "s"))
    return f"{seconds / size:g} {unit}"
