"""The ways a call is refused, and the wording that their messages share."""

import difflib
from collections.abc import Iterable


class QuantscoreError(ValueError):
    """A refusal whose message gives the cause and the next step."""

    exit_status = 1


class DataError(QuantscoreError):
    """The data cannot be used as it is."""


class Undefined(DataError):
    """The data is sound, but the number that was asked for does not exist."""


class NoRows(Undefined):
    """A filter left nothing to score."""


class UsageError(QuantscoreError):
    """The call or its options are wrong."""

    exit_status = 2


def listing(names: Iterable[object], most: int = 30) -> str:
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "") or "none"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    known = list(known)
    close = difflib.get_close_matches(name, known, n=1)
    guess = f" Did you mean '{close[0]}'?" if close else ""
    return UsageError(f"There is no {kind} '{name}'.{guess} Choose from: {listing(known, 50)}.")


def first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
