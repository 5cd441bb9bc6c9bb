"""Headings, paragraphs and tables, set as plain text, Markdown or HTML. Names from the data stay text."""

import html
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

WIDTH = 80


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int = 1  # how many columns, from the left, hold names; the rest are aligned to the right
    prose: bool = False  # whether the last column holds sentences

    def is_number(self, column: int) -> bool:
        return self.names <= column < len(self.header) - self.prose


Part = Heading | Grid | str


def decimals(values: Iterable[float | None]) -> int:
    """Enough for four digits of the largest value."""
    largest = max((abs(value) for value in values if value is not None and math.isfinite(value)), default=0)
    if not largest:
        return 3
    whole = math.floor(math.log10(largest)) + 1
    return 0 if whole > 4 else 1 if whole == 4 else min(12, max(2, 4 - max(whole, 1) if whole >= 0 else 3 - whole))


def number(value: float | None, places: int, signed: bool = False) -> str:
    if value is None:
        return ""
    return f"{value:{'+' if signed and value else ''},.{places}f}" if abs(value) < 1e15 else f"{value:.3e}"


def printable(text: str) -> str:
    """Control characters would break a line, or command the terminal."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    )


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def as_text(parts: Sequence[Part]) -> str:
    lines: list[str] = []
    for part in parts:
        if isinstance(part, Grid):
            lines += _text_grid(part)
        elif isinstance(part, Heading):
            lines += ["", *_wrapped(part.text)] if lines else _wrapped(part.text)
        else:
            lines += _wrapped(part) or [""]
    return "\n".join(lines) + "\n"


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(printable(text), WIDTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)


def _text_grid(grid: Grid) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in (grid.header, *grid.rows)]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    # A name that leaves no room for the numbers gets a line of its own; it is never cut.
    widths[0] = min(widths[0], max(WIDTH - sum(widths[1:]) - 2 * len(widths[1:]), _width(rows[0][0])))
    lines = []
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        if _width(row[0]) > widths[0]:
            lines.append(row[0])
            row = ["", *row[1:]]
        pads = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [
            pad + cell if grid.is_number(index) else cell + pad
            for index, (cell, pad) in enumerate(zip(row, pads, strict=True))
        ]
        lines.append("  ".join(cells).rstrip())
    return lines


def escaped_markdown(text: str) -> str:
    # An underscore inside a word is plain in CommonMark, and metric names read better without backslashes.
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def as_markdown(parts: Sequence[Part]) -> str:
    blocks = []
    for part in parts:
        if isinstance(part, Grid):
            rule = ["--:" if part.is_number(index) else ":--" for index in range(len(part.header))]
            rows = [
                list(map(escaped_markdown, part.header)),
                rule,
                *([escaped_markdown(cell.strip()) for cell in row] for row in part.rows),
            ]
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
        elif part:
            blocks.append(f"### {escaped_markdown(part.text)}" if isinstance(part, Heading) else escaped_markdown(part))
    return "\n\n".join(blocks) + "\n"


def as_html(parts: Sequence[Part]) -> str:
    def element(tag: str, text: str, number: bool = False) -> str:
        attribute = ' class="number"' if number else ""
        return f"<{tag}{attribute}>{html.escape(printable(text))}</{tag}>"

    blocks = []
    for part in parts:
        if isinstance(part, Grid):
            tagged = [("th", part.header), *(("td", row) for row in part.rows)]
            rows = (
                "".join(element(tag, cell, part.is_number(index)) for index, cell in enumerate(row))
                for tag, row in tagged
            )
            blocks.append(f'<div class="table"><table><tr>{"</tr><tr>".join(rows)}</tr></table></div>')
        elif part:
            blocks.append(element("h3", part.text) if isinstance(part, Heading) else element("p", part))
    return "\n".join(blocks)
