"""Numbers as people and spreadsheets write them."""

import polars as pl

from quantscore.errors import DataError
from quantscore.options import Reading

NO_VALUE = ["", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "None", "#N/A", "#NV", "-", "–", "—"]
_NUMERIC = r"^[+-]?[\d.,]*\d[\d.,]*([eE][+-]?\d+)?$"


def _proves_mark(mark: str, other: str) -> str:
    """A pattern for numbers in which `mark` cannot be a thousands separator, or `other` must be one."""
    return rf"^[+-]?(0?|\d{{4,}})[{mark}]\d|[{mark}](\d{{0,2}}|\d{{4,}}|\d+[eE].*)$|[{other}]\d{{3}}[.,]"


def _bare(texts: pl.Series) -> pl.Series:
    texts = texts.cast(pl.String).str.strip_chars()
    texts = texts.set(texts.is_in(NO_VALUE), None) if len(texts) else texts
    grouped = texts.str.replace_all(r"[ \u00a0\u202f'’](\d{3})\b", "$1")
    return grouped.str.replace("−", "-", literal=True).str.replace(r"^\((.*)\)$", "-$1")


def decimal_mark(columns: list[pl.Series], separator: str, reading: Reading, label: str, rows: int = 2000) -> str:
    """'point' or 'comma', from all the numbers of one file."""
    if reading.decimal or not columns:
        return reading.decimal or "point"
    # The first rows nearly always settle it; a later number with the other mark then fails to parse.
    texts = _bare(pl.concat([column.head(rows) for column in columns]))
    texts = texts.filter(texts.str.contains(_NUMERIC) & texts.str.contains("[.,]"))
    point, comma = (texts.filter(texts.str.contains(_proves_mark(*marks))) for marks in (".,", ",."))
    if len(point) and len(comma):
        raise DataError(f"{label} mixes decimal marks, as in '{point[0]}' and '{comma[0]}'. Save it with one of them.")
    if len(point) or len(comma):
        return "comma" if len(comma) else "point"
    if rows < (longest := max(map(len, columns))):
        return decimal_mark(columns, separator, reading, label, longest)
    if not len(texts):
        return "point"
    has_point, has_comma = (texts.str.contains(mark, literal=True).any() for mark in ".,")
    if separator == ";" and not has_point:
        return "comma"
    if separator != ";" and not has_comma:
        return "point"
    raise DataError(
        f"{label}: '{texts[0]}' could hold a decimal mark or a thousands separator. "
        "Say which mark is the decimal one with --decimal point or --decimal comma."
    )


def parse_numbers(texts: pl.Series, mark: str) -> tuple[pl.Series, str | None]:
    """The numbers, and the first text that is none."""
    decimal, thousands = (".", ",") if mark == "point" else (",", ".")
    if not texts.str.contains(thousands, literal=True).any():
        numbers = texts.str.replace(decimal, ".", literal=True).cast(pl.Float64, strict=False)
        if numbers.null_count() == texts.null_count():
            return numbers, None
    bare = _bare(texts)
    well_grouped = bare.str.contains(rf"^[+-]?\d{{1,3}}([{thousands}]\d{{3}})+([{decimal}]\d*)?$")
    misplaced = bare.str.contains(thousands, literal=True) & ~well_grouped
    plain = bare.str.replace_all(thousands, "", literal=True).str.replace(decimal, ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False)
    unread = texts.filter(bare.is_not_null() & (numbers.is_null() | misplaced))
    return numbers, unread[0] if len(unread) else None
