"""Lengths of time as plans write them: 30m, 3h30m, 7d, 1w, 6mo, 2y."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from quantscore.frames.variables import HOUR as HOUR

MINUTE, DAY = HOUR // 60, 24 * HOUR
YEAR = round(365.25 * DAY)
_MICROSECONDS = {"s": 10**6, "m": MINUTE, "min": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_MONTHS = {"mo": 1, "y": 12}
_WORDS = {"daily": "1d", "weekly": "1w", "monthly": "1mo", "yearly": "1y", "0": "0m"}
_PART = r"(\d{1,6}(?:\.\d+)?) ?(mo|min|[smhdwy]) ?"


@dataclass(frozen=True)
class Span:
    """Calendar months and a fixed time."""

    months: int = 0
    fixed: int = 0  # microseconds

    @property
    def length(self) -> int:
        """In microseconds, with months of average length."""
        return self.months * YEAR // 12 + self.fixed

    @property
    def text(self) -> str:
        years, months = divmod(self.months, 12) if self.months > 24 else (0, self.months)
        days, rest = (0, self.fixed) if self.fixed % DAY and self.fixed < 4 * DAY else divmod(self.fixed, DAY)
        parts = {"y": years, "mo": months, "d": days, "h": rest // HOUR, "m": rest % HOUR / MINUTE}
        return "".join(f"{count:f}".rstrip("0").rstrip(".") + unit for unit, count in parts.items() if count) or "0m"


def parse_span(text: Any) -> Span:
    if isinstance(text, Span):
        return text
    if hasattr(text, "total_seconds"):
        text = f"{text.total_seconds() / 60:f}m"
    spelled = _WORDS.get(str(text).strip().lower(), str(text).strip().lower())
    if not re.fullmatch(f"(?:{_PART})+", spelled):
        raise ValueError(f"'{text}' is not a length of time. Write it like 30m, 3h30m, 7d, 1w, 6mo or 2y")
    parts = [(float(number), unit) for number, unit in re.findall(_PART, spelled)]
    months = sum(number * _MONTHS.get(unit, 0) for number, unit in parts)
    fixed = sum(number * _MICROSECONDS.get(unit, 0) for number, unit in parts) + months % 1 * YEAR / 12
    span = Span(int(months), round(fixed))
    if span.length > 10_000 * YEAR:
        raise ValueError(f"'{text}' is over 10,000 years. Give a shorter time")
    return span


def _positive(text: Any) -> Span:
    if not (span := parse_span(text)).length:
        raise ValueError("this must be longer than zero")
    return span


Delay = Annotated[Span, PlainValidator(parse_span), PlainSerializer(repr)]
Duration = Annotated[Span, PlainValidator(_positive), PlainSerializer(repr)]
