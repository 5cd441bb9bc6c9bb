"""The streaming pass: each piece's rows to checked block totals, and the pieces' totals to one table."""

import functools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from quantscore.errors import UsageError
from quantscore.execution import run
from quantscore.frames.batches import Findings, Piece, stream
from quantscore.frames.keys import key_hashes
from quantscore.options import MAX_SLICES
from quantscore.scoring.accumulator import Accumulator, Recipe, computed_values
from quantscore.scoring.measures import Measure
from quantscore.scoring.totals import add_up
from quantscore_kernels.grouping import ABSENT, Numbering
from quantscore_kernels.native import Hashes


@dataclass(frozen=True)
class Sweep:
    """What one pass computes, and of which rows."""

    recipe: Recipe
    slices: tuple[str, ...] = ()
    medians: tuple[Measure, ...] = ()
    substations: tuple[str, ...] | None = None
    unshared: Mapping[str, Numbering] = field(default_factory=dict)
    keep_hashes: str = ""  # of "all" keys, or of the "scored"

    def keys_only(self, keep_hashes: str = "") -> "Sweep":
        return replace(
            self, recipe=replace(self.recipe, quantiles=False, measures=()), medians=(), keep_hashes=keep_hashes
        )


@dataclass
class Swept:
    findings: Findings = field(default_factory=Findings)
    totals: list[pl.DataFrame] = field(default_factory=list)
    spans: list[pl.DataFrame] = field(default_factory=list)
    median_values: list[pl.DataFrame] = field(default_factory=list)
    hashes: defaultdict[str, list[Hashes]] = field(default_factory=lambda: defaultdict(list))
    fingerprints: Counter[str] = field(default_factory=Counter)
    origins: list[int] = field(default_factory=list)

    def add(self, other: "Swept") -> None:
        self.findings.add(other.findings)
        self.totals += other.totals
        self.spans += other.spans
        self.median_values += other.median_values
        self.fingerprints.update(other.fingerprints)
        self.origins += other.origins
        for arm, hashes in other.hashes.items():
            self.hashes[arm] += hashes


def sweep(task: Sweep, pieces: Mapping[int, Piece], label: str) -> Swept:
    """Leaves at most one table of totals."""
    swept = Swept()
    for part in run(functools.partial(_sweep_piece, task), list(pieces.items()), label, anywhere=on_disk(pieces)):
        swept.add(part)
        # Merging whenever the waiting rows double keeps memory flat and the work linear.
        if sum(table.height for table in swept.totals[1:]) > max(2**18, swept.totals[0].height if swept.totals else 0):
            swept.totals = [_within_limit(add_up(swept.totals), task.slices)]
    if swept.totals:
        swept.totals = [_within_limit(add_up(swept.totals), task.slices)]
    return swept


def on_disk(pieces: Mapping[int, Piece]) -> bool:
    """Rows in memory are scored sooner here than they could be sent."""
    return all(piece.on_disk for piece in pieces.values())


def _within_limit(totals: pl.DataFrame, slices: Sequence[str]) -> pl.DataFrame:
    if slices and totals.height > MAX_SLICES and totals.n_unique(list(slices)) > MAX_SLICES:
        raise UsageError(
            f"--by {' --by '.join(slices)} makes over {MAX_SLICES:,} slices, the limit. Use fewer or coarser keys."
        )
    return totals


def _sweep_piece(task: Sweep, numbered: tuple[int, Piece]) -> Swept:
    (index, piece), swept, recipe = numbered, Swept(), task.recipe
    accumulators: dict[str, Accumulator] = {}
    for arm, batch in stream(piece, recipe.preparation, swept.findings, recipe.quantiles):
        if task.substations is not None:
            batch = batch.filter(pl.col("substation").is_in(task.substations))
        if not batch.height:
            continue
        if arm not in accumulators:
            accumulators[arm] = Accumulator(recipe, piece.label, arm, swept.findings)
        hashes = key_hashes(batch, recipe.preparation.key) if task.keep_hashes or arm in task.unshared else None
        unshared = task.unshared[arm].find(hashes) != ABSENT if hashes is not None and arm in task.unshared else None
        cells = accumulators[arm].add(batch, unshared)
        if hashes is not None and task.keep_hashes:
            swept.hashes[arm].append(hashes if task.keep_hashes == "all" or cells.all() else hashes[cells != 0])
        if task.medians:
            scored = batch.filter(cells != 0)
            labels = recipe.cells.label(scored).select(*dict.fromkeys(["substation", *task.slices]))
            values = computed_values(scored, task.medians, recipe.in_points)
            swept.median_values.append(labels.hstack(values).with_columns(arm=pl.lit(arm)))
    for arm, accumulator in accumulators.items():
        swept.totals.append(accumulator.totals())
        swept.spans.append(accumulator.spans().with_columns(arm=pl.lit(arm), piece=index))
        swept.fingerprints[arm] += accumulator.fingerprint
        swept.origins += accumulator.origins
    return swept
