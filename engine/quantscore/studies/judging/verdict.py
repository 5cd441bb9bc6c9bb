"""The decision rule, applied."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from quantscore.studies.planning.rules import Rule


@dataclass(frozen=True)
class Decided:
    key: str  # as in the plan, such as small_gain
    held: Mapping[str, bool | None]  # each condition; None where a number that it reads is missing

    @property
    def verdict(self) -> str:
        return self.key.replace("_", " ")


def decide(outcomes: Mapping[str, Rule], otherwise: str, tables: Mapping[str, pl.DataFrame]) -> Decided:
    """The first condition that holds. One that cannot be judged might have held, so none after it can decide."""
    held = {key: rule.holds(tables) for key, rule in outcomes.items()}
    first = next((key for key, holds in held.items() if holds is not False), None)
    return Decided(otherwise if first is None else first if held[first] else "inconclusive", held)
