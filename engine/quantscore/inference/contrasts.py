"""Contrasts and ratios as users write them. Arms' names may hold hyphens, so the known names settle the split."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from quantscore.errors import UsageError, listing

Pair = tuple[str, str]


@dataclass(frozen=True)
class Ratio:
    top: Pair
    bottom: Pair
    complement: bool  # one minus the ratio, as in recovery

    def __str__(self) -> str:
        return f"{'1 - ' * self.complement}({' - '.join(self.top)}) / ({' - '.join(self.bottom)})"


def parse_contrast(text: str, arms: Sequence[str]) -> Pair:
    splits = [(text[: match.start()].strip(), text[match.end() :].strip()) for match in re.finditer("[-−]", text)]
    pairs = [pair for pair in splits if set(pair) <= set(arms)]
    if len(pairs) != 1:
        raise UsageError(f"'{text}' is not one arm minus another. Write 'A - B' with two of: {listing(arms, 50)}.")
    return pairs[0]


def parse_ratio(text: str, arms: Sequence[str]) -> Ratio:
    match = re.fullmatch(r"\s*(1\s*[-−]\s*)?\((.+)\)\s*/\s*\((.+)\)\s*", text)
    if not match:
        raise UsageError(f"'{text}' is not a ratio. Write '(A - B) / (C - B)' with arms from: {listing(arms, 50)}.")
    return Ratio(parse_contrast(match[2], arms), parse_contrast(match[3], arms), bool(match[1]))
