"""CSV and TSV files: find the header and the separator, and leave the reading to Polars."""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import polars as pl

from quantscore.errors import DataError, UsageError, first_line
from quantscore.frames.numbers import NO_VALUE
from quantscore.options import Reading

_SAMPLE_LINES = 200
_TITLE_LINES = 50
_UNNAMED = "unnamed_"
_PROVEN_POINT = re.compile(r"-?(0\.\d+|\d+\.(\d{1,2}|\d{4,}))")
_HAS_COMMA = re.compile(r"[-\d.]*,[\d.,]+")
_PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?")


def read_text(
    path: str,
    reading: Reading,
    recognised: Callable[[Sequence[str]], int],
    text_columns: Callable[[Sequence[str]], set[str]],
) -> tuple[pl.DataFrame, str]:
    """A file's rows and its separator. Columns of plain numbers come as Float64, and the others as text."""
    source = _as_utf8(path, reading.encoding)
    try:
        sample = "\n".join(pl.scan_lines(source, n_rows=_SAMPLE_LINES, glob=False).collect().to_series())
    except pl.exceptions.PolarsError as error:
        raise _unreadable(path, error) from error
    if "\0" in sample:
        raise _unreadable(path, ValueError("invalid utf-8"))
    line_end = "\r" if "\r" in sample and "\n" not in sample else "\n"
    lines = sample.lstrip("\ufeff").split(line_end)[:_SAMPLE_LINES]
    separator, start, rows = _find_header(lines, recognised, path)
    header, body = rows[0], rows[1:]
    names = _column_names(header, max(map(len, rows)), path)
    numeric = _plain_number_columns(names, body, separator, reading)
    kept_as_text = text_columns(names)

    def read(numeric: dict[str, str]) -> pl.DataFrame:
        return pl.read_csv(
            source,
            has_header=False,
            skip_lines=start + 1,
            separator=separator,
            eol_char=line_end,
            schema={name: pl.Float64 if name in numeric else pl.String for name in names},
            null_values=numeric or None,
            missing_columns="insert",
            raise_if_empty=False,
            glob=False,
        )

    try:
        try:
            table = read({name: marker for name, marker in numeric.items() if name not in kept_as_text})
        except pl.exceptions.ComputeError:
            table = read({})  # a later row is less plain than the sample
    except pl.exceptions.PolarsError as error:
        raise _unreadable(path, error) from error
    table = _without_filler(table, header)
    if any(table[name].null_count() < table.height for name in names[len(header) :]):
        raise DataError(f"{path} has rows with more cells than its header. Quote cells that hold '{separator}'.")
    return table.drop(name for name in names if name.startswith(_UNNAMED) and not table[name].count()), separator


def _as_utf8(path: str, encoding: str) -> str | bytes:
    if encoding.lower().replace("_", "-") in ("utf-8", "utf8"):
        return path
    try:
        data = Path(path).read_bytes()
        return (gzip.decompress(data) if path.lower().endswith(".gz") else data).decode(encoding).encode()
    except LookupError:
        raise UsageError(f"'{encoding}' is not an encoding. Try cp1252 or utf-16.") from None
    except (UnicodeError, EOFError) as error:
        raise DataError(f"{path} is not {encoding} text: {first_line(error)}. Give its own --encoding.") from error


def _unreadable(path: str, error: Exception) -> DataError:
    if "invalid utf" in str(error).lower():
        return DataError(f"{path} is not UTF-8 text. Save it as UTF-8, or give --encoding, such as cp1252 or utf-16.")
    return DataError(f"{path} cannot be read as CSV: {first_line(error)}. Check its quotes and its cells per row.")


def _find_header(
    lines: Sequence[str], recognised: Callable[[Sequence[str]], int], path: str
) -> tuple[str, int, list[list[str]]]:
    """The separator and line that give the most known names, then the most cells; and the rows from there."""
    candidates = []
    for separator in ",;\t|":
        rows = [next(csv.reader([line.replace("\r", "")[:100_000]], delimiter=separator), []) for line in lines]
        for start, row in enumerate(rows[:_TITLE_LINES]):
            filled = sum(bool(cell.strip()) for cell in row)
            candidates.append(((recognised(row), filled, -start), separator, start, rows))
    if not candidates or not max(candidates)[0][1]:
        raise DataError(f"{path} is empty. Write it again.")
    _, separator, start, rows = max(candidates, key=lambda candidate: candidate[0])
    return separator, start, rows[start:]


def _column_names(header: Sequence[str], width: int, path: str) -> list[str]:
    cells = [*header, *[""] * (width - len(header))]
    names = [cell.strip() or f"{_UNNAMED}{index + 1}" for index, cell in enumerate(cells)]
    for name, count in Counter(names).items():
        if count > 1:
            raise DataError(f"{path} has {count} columns named '{name}'. Rename or remove all but one.")
    return names


def _plain_number_columns(
    names: Sequence[str], body: Sequence[Sequence[str]], separator: str, reading: Reading
) -> dict[str, str]:
    """The columns that Polars can parse by itself, each with its way of writing "no value"."""
    columns = {name: [row[index] for row in body if index < len(row)] for index, name in enumerate(names)}
    cells = [cell for row in body for cell in row]
    open_mark = separator == ";" and not any(_PROVEN_POINT.fullmatch(cell) for cell in cells)
    if open_mark or reading.decimal == "comma" or any(_HAS_COMMA.fullmatch(cell.strip()) for cell in cells):
        return {}
    return {
        name: next((cell for cell in column if cell and cell in NO_VALUE), "NA")
        for name, column in columns.items()
        if any(column) and all(cell in NO_VALUE or _PLAIN_NUMBER.fullmatch(cell) for cell in column)
    }


def _without_filler(table: pl.DataFrame, header: Sequence[str]) -> pl.DataFrame:
    """Drop blank rows, and the header where files were joined end to end."""

    def filler(name: str, title: str) -> pl.Expr:
        cell = pl.col(name)
        return cell.is_null() | (
            cell.str.strip_chars().is_in(["", title.strip()]) if table[name].dtype == pl.String else False
        )

    tests = [filler(name, title) for name, title in zip(table.columns, header, strict=False)]
    if any(dtype.is_float() and not table[name].null_count() for name, dtype in table.schema.items()):
        return table
    return table.remove(pl.all_horizontal(tests))
