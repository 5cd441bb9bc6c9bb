"""The exact paths, for keys that their order does not prove unique and arms that fingerprints do not prove paired.

They take a few substations at a time, and read only the pieces that hold these.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from quantscore.errors import counted
from quantscore.frames.batches import Piece
from quantscore.frames.diagnosis import disagreement, duplicate_fault
from quantscore.frames.faults import Fault
from quantscore.frames.inputs import Inputs
from quantscore.frames.keys import shards, sorted_hashes, unproven, unshared_keys
from quantscore.scoring.sweep import Sweep, Swept, sweep
from quantscore.scoring.totals import unpaired

# How many rows' keys are held in memory at a time: as hashes, and as whole columns.
SHARD_HASHES = 2**26
SHARD_ROWS = 2**23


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
                found = [fault for shard in shards(own, SHARD_HASHES) if (fault := self._duplicate(arm, own, shard))]
                faults += found
                cleared |= set() if found else {signature}
        return faults

    def _duplicate(self, arm: str, spans: pl.DataFrame, shard: Sequence[str]) -> Fault | None:
        pieces, task = self._holding(spans, shard), replace(self.task.keys_only("all"), substations=tuple(shard))
        hashes = sorted_hashes(sweep(task, pieces, "Checking keys").hashes[arm])
        repeated = hashes[1:][hashes[1:] == hashes[:-1]]
        return duplicate_fault(self.inputs, list(pieces.values()), arm, repeated) if len(repeated) else None

    def on_shared_rows(self, task: Sweep, substations: Sequence[str]) -> Swept:
        swept = Swept()
        for shard in shards(self.spans.filter(pl.col("substation").is_in(substations)), SHARD_HASHES):
            pieces, limited = self._holding(self.spans, shard), replace(task, substations=tuple(shard))
            hashes = sweep(limited.keys_only("scored"), pieces, "Pairing rows").hashes
            unshared = unshared_keys({arm: hashes.pop(arm, []) for arm in self.arms})
            swept.add(sweep(replace(limited, unshared=unshared), pieces, "Scoring shared rows"))
        return swept

    def disagreements(self, shared: pl.DataFrame) -> list[Fault]:
        """Why totals of the same keys differ in their fingerprints, unless by rounding alone."""
        for pair in ((self.arms[0], other) for other in self.arms[1:]):
            differing = unpaired(shared.filter(pl.col("arm").is_in(pair)), pair)
            own = self.spans.filter(pl.col("substation").is_in(differing), pl.col("arm").is_in(pair))
            for shard in shards(own, SHARD_ROWS) if differing else []:
                pieces = list(self._holding(own, shard).values())
                if fault := disagreement(self.inputs, pieces, pair, shard, list(self.task.recipe.cells.variables)):
                    partial = f"That count is of {counted(len(shard), 'substation')}; more may differ. "
                    return [replace(fault, remedy=partial + fault.remedy) if len(shard) < len(differing) else fault]
        return []

    def _holding(self, spans: pl.DataFrame, substations: Collection[str]) -> dict[int, Piece]:
        indices = spans.filter(pl.col("substation").is_in(list(substations)))["piece"]
        return {index: self.pieces[index] for index in sorted(set(indices))}
