"""Quantile levels, and the column names that spell them."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np

from quantscore_kernels.native import Floats

_SPELLING = re.compile(r"(?P<prefix>(?:quantile|percentile)?[ _]?[qp]?[ _]?)(?P<number>\d*[.,]?\d+) ?(?P<percent>%?)")


def tidy_level(level: float) -> float:
    """0.35000000000000003, or 0.35 held as Float32, is 0.35."""
    return round(float(level), 6)


def parse_level(name: str) -> float | None:
    """The level that a column name spells, if any: q05, q5, P5, q0.05, 0.05, 5%, q025, q2.5, q975, quantile_P05."""
    match = _SPELLING.fullmatch(name.strip().lower())
    if not match:
        return None
    digits = match["number"].replace(",", ".")
    number = float(digits)
    if "." in digits and number < 1 and not match["percent"] and not digits.startswith("00"):
        level = number
    elif not match["prefix"] and not match["percent"]:
        return None
    elif "." in digits or len(digits) <= 2 or match["percent"] or digits == "100":
        level = number / 100
    else:
        level = float("0." + digits)
    return tidy_level(level) if 0 < tidy_level(level) < 1 else None


def parse_levels(names: Sequence[str]) -> dict[str, float]:
    """The levels among a table's columns. The set settles what one name cannot."""
    found = {name: level for name in names if (level := parse_level(name)) is not None}
    numbers = {name: match["number"] for name in names if (match := _SPELLING.fullmatch(name.strip().lower()))}
    if any(re.fullmatch(r"[1-9]\d*[.,]\d+", numbers[name]) for name in found):
        # Beside q2.5 or q99.5, q0.5 is half a percent.
        found |= {name: tidy_level(found[name] / 100) for name in found if re.match(r"0?[.,]", numbers[name])}
    if found and all(re.fullmatch(r"\d{3}", numbers[name]) for name in found):
        # Among q001 ... q999, q100 is 10%.
        found |= {name: 0.1 for name, digits in numbers.items() if digits == "100" and name != digits}
    return found


def level_name(level: float) -> str:
    """q05, q50, q025, q975: the digits after the decimal point."""
    return "q" + format(Decimal(str(tidy_level(level))), "f")[2:].ljust(2, "0")


def levels_in(columns: Iterable[str]) -> tuple[float, ...]:
    """The levels of a frame that has our names."""
    return tuple(sorted(level for name in columns if (level := parse_level(name)) and name == level_name(level)))


def level_weights(levels: Sequence[float], convention: str) -> Floats:
    """Weights that sum to 1: equal, or each level's probability between the midpoints to its neighbours."""
    if convention == "equal":
        return np.full(len(levels), 1 / len(levels))
    inner = (np.array(levels[1:]) + np.array(levels[:-1])) / 2
    return np.diff([0.0, *inner, 1.0])


def central_pairs(levels: Sequence[float]) -> list[tuple[float, float]]:
    """Pairs of levels that lie symmetrically about the median, widest first."""
    present = set(levels)
    return [(low, tidy_level(1 - low)) for low in levels if low < 0.5 and tidy_level(1 - low) in present]
