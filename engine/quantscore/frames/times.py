"""A table's time columns, however they are stored, to instants in UTC."""

from collections.abc import Sequence

import polars as pl

from quantscore.errors import DataError
from quantscore.frames.clocks import UTC, localise, settlement_time
from quantscore.frames.time_text import parse_times
from quantscore.options import Reading

TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)


def to_instants(
    rows: pl.LazyFrame, roles: Sequence[str], mapping: dict[str, str], label: str, reading: Reading
) -> tuple[pl.LazyFrame, dict[str, bool]]:
    """Every time column in UTC, and for each whether it stated its zone."""
    schema, zoned = rows.collect_schema(), {}
    for role in roles:
        dtype = schema[role]
        if not isinstance(dtype, pl.Datetime | pl.Date | pl.Null):
            raise DataError(f"{label}: {mapping[role]} is {dtype}. Store it as a date, a time, or text.")
        if role == "settlement_date":
            rows = rows.with_columns(valid_time=settlement_time(rows, reading, label))
            continue
        zoned[role] = isinstance(dtype, pl.Datetime) and dtype.time_zone is not None
        if not zoned[role] and "utc" in mapping[role].lower():
            zoned[role], rows = True, rows.with_columns(pl.col(role).cast(UTC))
        elif not zoned[role]:
            series = [
                name for name in ("arm", "substation", "origin", "lead_hours", "level", "member") if name in mapping
            ]
            series = [name for name in series if name != role and not (role == "origin" and name == "lead_hours")]
            rows = rows.with_columns(pl.col(role).cast(pl.Datetime("us")))
            rows = localise(rows, role, series, reading, label)
        elif dtype != UTC:
            rows = rows.with_columns(pl.col(role).dt.convert_time_zone("UTC").dt.cast_time_unit("us"))
    return rows, zoned


def parse_time_columns(
    rows: pl.LazyFrame, roles: Sequence[str], mapping: dict[str, str], label: str, reading: Reading
) -> pl.LazyFrame:
    schema = rows.collect_schema()
    texts = {
        role: pl.col(role).cast(pl.String) for role in roles if schema[role] in TEXT_TYPES or schema[role].is_integer()
    }
    if not texts:
        return rows
    distinct = dict(zip(texts, pl.collect_all([rows.select(text.unique()) for text in texts.values()]), strict=True))
    parsed = parse_times(pl.concat([table.to_series() for table in distinct.values()]).unique().sort(), reading, label)
    for role, text in texts.items():
        own = parsed.join(distinct[role], left_on="text", right_on=role, how="semi")
        times = own["clock"]
        if 0 < own["offset"].count() < own.height:
            if not reading.timezone:
                raise DataError(
                    f"{label}: some of {mapping[role]} state a zone, but "
                    f"'{own.filter(pl.col('offset').is_null())['text'][0]}' does "
                    "not. Say which zone is meant with --timezone."
                )
            bare = localise(own.lazy().filter(pl.col("offset").is_null()), "clock", [], reading, label).collect()
            stated = own.drop_nulls("offset").with_columns(
                (pl.col("clock") - pl.col("offset")).dt.replace_time_zone("UTC")
            )
            own = pl.concat([bare, stated])
            times = own["clock"]
        elif own["dated"].all():
            times = times.dt.date()
        elif own["offset"].count():
            times = (times - own["offset"]).dt.replace_time_zone("UTC")
        rows = rows.with_columns(text.replace_strict(own["text"], times, default=None, return_dtype=times.dtype))
    return rows
