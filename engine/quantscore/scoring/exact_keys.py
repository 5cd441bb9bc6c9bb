"""The exact paths, for keys that their order does not prove unique and arms that fingerprints do not prove paired.

They take a few substations at a time, and read only the pieces that hold these. Each such shard is one task, so on a
cluster its keys never leave their worker.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import polars as pl

from quantscore.errors import counted
from quantscore.execution import run
from quantscore.frames.batches import Piece
from quantscore.frames.diagnosis import disagreement, duplicate_fault
from quantscore.frames.faults import Fault
from quantscore.frames.inputs import Inputs
from quantscore.frames.keys import shards, sorted_hashes, unproven, unshared_keys
from quantscore.scoring.sweep import Sweep, Swept, on_disk, sweep
from quantscore.scoring.totals import unpaired

# How many rows' keys are held in memory at a time: as hashes, and as whole columns.
SHARD_HASHES = 2**26
SHARD_ROWS = 2**23
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class ExactKeys:
    inputs: Inputs
    task: Sweep
    pieces: Mapping[int, Piece]
    spans: pl.DataFrame  # of the first pass: which piece holds how many rows of which arm and substation
    arms: Sequence[str]

    def duplicates(self, fingerprints: Mapping[str, int]) -> list[Fault]:
        faults, cleared = [], set()
        for (arm,), doubtful in unproven(self.spans).partition_by("arm", as_dict=True).items():
            own = self.spans.filter(arm=arm)
            # Arms with the same rows, in whatever order, share one verdict.
            signature = fingerprints[arm] % 2**64, own["rows"].sum()
            if signature not in cleared:
                own = own.join(doubtful, on="substation", how="semi", maintain_order="left")
                found = list(filter(None, self._by_shard(partial(self._duplicate, arm, own), own, SHARD_HASHES)))
                faults += found
                cleared |= set() if found else {signature}
        return faults

    def _duplicate(self, arm: str, spans: pl.DataFrame, shard: Sequence[str]) -> Fault | None:
        pieces, task = self._holding(spans, shard), replace(self.task.keys_only("all"), substations=tuple(shard))
        hashes = sorted_hashes(sweep(task, pieces, "Checking keys").hashes[arm])
        repeated = hashes[1:][hashes[1:] == hashes[:-1]]
        return duplicate_fault(self.inputs, list(pieces.values()), arm, repeated) if len(repeated) else None

    def on_shared_rows(self, task: Sweep, substations: Sequence[str]) -> Swept:
        swept, own = Swept(), self.spans.filter(pl.col("substation").is_in(substations))
        for part in self._by_shard(partial(self._shared, task), own, SHARD_HASHES):
            swept.add(part)
        return swept

    def _shared(self, task: Sweep, shard: Sequence[str]) -> Swept:
        pieces, limited = self._holding(self.spans, shard), replace(task, substations=tuple(shard))
        hashes = sweep(limited.keys_only("scored"), pieces, "Pairing rows").hashes
        unshared = unshared_keys({arm: hashes.pop(arm, []) for arm in self.arms})
        return sweep(replace(limited, unshared=unshared), pieces, "Scoring shared rows")

    def disagreements(self, shared: pl.DataFrame) -> list[Fault]:
        """Why totals of the same keys differ in their fingerprints, unless by rounding alone."""
        for pair in ((self.arms[0], other) for other in self.arms[1:]):
            differing = unpaired(shared.filter(pl.col("arm").is_in(pair)), pair)
            own = self.spans.filter(pl.col("substation").is_in(differing), pl.col("arm").is_in(pair))
            for fault in filter(
                None, self._by_shard(partial(self._disagreement, pair, own), own, SHARD_ROWS) if differing else ()
            ):
                return [fault]
        return []

    def _disagreement(self, pair: tuple[str, str], spans: pl.DataFrame, shard: Sequence[str]) -> Fault | None:
        pieces = list(self._holding(spans, shard).values())
        fault = disagreement(self.inputs, pieces, pair, shard, list(self.task.recipe.cells.variables))
        if not fault or len(shard) == spans["substation"].n_unique():
            return fault
        return replace(
            fault, remedy=f"That count is of {counted(len(shard), 'substation')}; more may differ. {fault.remedy}"
        )

    def _by_shard(
        self, function: Callable[[list[str]], Outcome], spans: pl.DataFrame, most_rows: int
    ) -> Iterator[Outcome]:
        return run(
            function, list(shards(spans, most_rows)), "Comparing keys", anywhere=on_disk(self.pieces), large=True
        )

    def _holding(self, spans: pl.DataFrame, substations: Collection[str]) -> dict[int, Piece]:
        indices = spans.filter(pl.col("substation").is_in(list(substations)))["piece"]
        return {index: self.pieces[index] for index in sorted(set(indices))}
