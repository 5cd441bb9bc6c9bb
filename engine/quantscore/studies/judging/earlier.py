"""The numbers of an earlier result, to hold a study against: a study's result.json, or the JSON of `qs score`."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quantscore.errors import DataError

_FORMAT_VERSION = 1  # the latest of both kinds


@dataclass(frozen=True)
class Subject:
    """What a number is about."""

    term: str
    metric: str
    rows: str = "all rows"
    slice: str = ""


@dataclass(frozen=True)
class Number:
    value: float | None
    width: float | None  # of its interval


def read_earlier(path: str) -> dict[Subject, Number]:
    try:
        stored = json.loads(Path(path).read_text(encoding="utf-8-sig"))
        if stored["format_version"] <= _FORMAT_VERSION:
            return {subject: _number(row) for subject, row in _rows(stored)}
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise DataError(f"{path} is not a result. Give a study's result.json, or the JSON of `qs score`.") from error
    raise DataError(f"{path} has format version {stored['format_version']}, from a later release. Upgrade quantscore.")


def _rows(stored: Any) -> Iterator[tuple[Subject, Any]]:
    if "verdict" in stored:
        for row in (*stored["arms"], *stored["contrasts"]):
            yield Subject(row["term"], row["metric"], row["on"], row["slice"]), row
    elif not stored["settings"]["by"]:
        for row in stored["results"]:
            yield Subject(" - ".join(filter(None, [row["arm"], row["baseline"]])), row["metric"]), row


def _number(row: Any) -> Number:
    bounded = row["lower"] is not None and row["upper"] is not None
    return Number(
        None if row["value"] is None else float(row["value"]), row["upper"] - row["lower"] if bounded else None
    )
