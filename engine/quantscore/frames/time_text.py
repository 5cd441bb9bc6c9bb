"""Dates and times in text. Only distinct texts are parsed, and a file's columns settle the date order together."""

import polars as pl

from quantscore.errors import DataError
from quantscore.frames.numbers import NO_VALUE
from quantscore.options import Reading

_PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>.+?)"
    r"(?:(?:T|,? +|_)(?P<hour>\d{1,2})[:.h](?P<minute>\d{2})(?:[:.](?P<second>\d{2}(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]\.?m\.?)? ?(?P<utc>Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<hours>\d{1,2}):?(?P<minutes>\d{2})?)?)?$"
)
_COMPACT = r"^(\d{8})T?(\d{2})(\d{2})(\d{2})?(Z|[+-]\d+)?$"
# (shape of the text, once every separator is a space; its format; the order that it stands for, if it has a rival)
_DATE_FORMATS = (
    (r"^\d{4} \d+ \d+$", "%Y %m %d", None),
    (r"^\d{8}$", "%Y%m%d", None),
    (r"^\d{1,2} [a-z]+ \d{4}$", "%d %B %Y", None),
    (r"^\d{1,2} [a-z]+ \d{2}$", "%d %B %y", None),
    (r"^[a-z]+ \d+ \d{4}$", "%B %d %Y", None),
    (r"^\d{4} [a-z]+ \d+$", "%Y %B %d", None),
    (r"^\d{1,2} \d+ \d{4}$", "%d %m %Y", "dmy"),
    (r"^\d{1,2} \d+ \d{4}$", "%m %d %Y", "mdy"),
    (r"^\d{1,2} \d+ \d{2}$", "%d %m %y", "dmy"),
    (r"^\d{1,2} \d+ \d{2}$", "%m %d %y", "mdy"),
    (r"^\d{2} \d+ \d{1,2}$", "%y %m %d", "ymd"),
)


def parse_times(texts: pl.Series, reading: Reading, label: str) -> pl.DataFrame:
    """For each distinct text: `clock`, the time as written, `offset` from UTC if stated, and `dated` if it has no
    clock.
    """
    table = texts.drop_nulls().to_frame("text").with_columns(bare=pl.col("text").str.strip_chars())
    table = table.remove(pl.col("bare").is_in(NO_VALUE)).with_columns(
        pl.col("bare").str.replace(_COMPACT, "$1 $2:$3:$4$5").str.replace(r":(Z|[+-]\d+)?$", "$1")
    )
    table = table.with_columns(pl.col("bare").str.replace_all(r"\s", " ").str.extract_groups(_PARTS)).unnest("bare")
    dates = _parse_dates(table.unique("date", keep="first", maintain_order=True), reading, label)

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    afternoon = pl.col("half").str.to_lowercase().str.starts_with("p")
    hour = pl.when(pl.col("half").is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * afternoon)
    seconds = hour * 3600 + number("minute") * 60 + number("second")
    if len(wrong := table.filter((seconds > 86_400) | (number("minute") > 59) | (number("second") >= 60))):
        raise _not_a_time(wrong["text"][0], label)
    offset = (number("hours") * 60 + number("minutes")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    return table.join(dates, on="date").select(
        "text",
        dated=pl.col("hour").is_null(),
        clock=pl.col("day").cast(pl.Datetime("us")) + pl.duration(microseconds=(seconds * 1e6).round().cast(pl.Int64)),
        offset=pl.when(pl.coalesce("utc", "sign").is_not_null()).then(pl.duration(minutes=offset.cast(pl.Int64))),
    )


def _parse_dates(table: pl.DataFrame, reading: Reading, label: str) -> pl.DataFrame:
    plain = pl.col("date").str.to_lowercase().str.replace(r"(\d)(st|nd|rd|th)\b", "$1")
    plain = plain.str.replace(r"\bsept\b", "sep").str.replace_all(r"[-/., ]+", " ").str.strip_chars()
    table = table.with_columns(plain=plain)

    def read(order: str) -> pl.Series:
        attempts = [
            pl.when(pl.col("plain").str.contains(shape)).then("plain").str.to_date(layout, strict=False)
            for shape, layout, rival in _DATE_FORMATS
            if rival in (None, order)
        ]
        return table.select(day=pl.coalesce(attempts)).to_series()

    # A two-digit year comes first only with hyphens.
    possible = ["dmy", "mdy", *(["ymd"] if table["date"].str.contains("-").any() else [])]
    readings = {order: read(order) for order in ([reading.date_order] if reading.date_order else possible)}
    complete = {order: days for order, days in readings.items() if not days.null_count()}
    if not complete:
        nearest = min(readings.values(), key=pl.Series.null_count)
        raise _not_a_time(table["text"].filter(nearest.is_null())[0], label)
    days = next(iter(complete.values()))
    for other in complete.values():
        if (differs := days != other).any():
            raise DataError(
                f"{label}: in '{table['text'].filter(differs)[0]}' day and month cannot be told apart. "
                f"Give --date-order {' or '.join(complete)}."
            )
    return table.select("date", day=days)


def _not_a_time(text: str, label: str) -> DataError:
    return DataError(
        f"{label}: '{text}' cannot be read as a time, or not in the same order of day and month as the others. "
        "Write it like 2024-03-31 14:30, or remove its row if that is a note."
    )
