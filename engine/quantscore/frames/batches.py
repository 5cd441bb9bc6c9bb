"""Frames cut into pieces, and a piece streamed as batches with everything joined on and filtered out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from quantscore.frames.columns import float_columns
from quantscore.frames.faults import KEY, Faults
from quantscore.frames.filters import Condition
from quantscore.frames.forecasts import Frame
from quantscore.frames.lookups import Lookup
from quantscore.frames.sources import FILE, blaming

# Fixed, so that sums are added in the same order on any machine.
_PIECE_ROWS = 2**22
_BATCH_ROWS = 2**18


@dataclass(frozen=True)
class Piece:
    """What one task reads."""

    frame: int
    label: str
    arm: str | None
    rows: pl.LazyFrame
    from_members: bool
    on_disk: bool


@dataclass(frozen=True)
class Preparation:
    """What is done to every batch, and which columns that takes."""

    levels: tuple[str, ...]
    key: tuple[str, ...]
    columns: tuple[str, ...] = ()  # to read, beyond the key and the levels
    lookups: tuple[Lookup, ...] = ()
    events: tuple[Lookup, ...] = ()
    where: Condition | None = None
    where_variables: Mapping[str, pl.Expr] = field(default_factory=dict)
    sort_quantiles: bool = False
    capacity_file: str = ""


@dataclass
class Findings:
    """What a pass saw beside the scores: faults, and counts by arm and reason."""

    faults: Faults = field(default_factory=Faults)
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    filtered_arms: list[str] = field(default_factory=list)  # those that --where left no row
    unobserved: list[str] = field(default_factory=list)  # substations without any actual

    def add(self, other: "Findings") -> None:
        self.faults.add(other.faults.found.values())
        self.counts.update(other.counts)

    def count(self, piece: Piece, reason: str, rows: pl.DataFrame, among: pl.Series | None = None) -> None:
        if piece.arm is not None:
            self.counts[piece.arm, reason] += rows.height if among is None else int(among.sum())
        else:
            arms = rows["arm"] if among is None else rows["arm"].filter(among)
            self.counts.update({(arm, reason): count for arm, count in arms.value_counts().iter_rows()})


def cut(frames: Sequence[Frame]) -> list[Piece]:
    pieces = []
    for index, frame in enumerate(frames):
        table, height = frame.table, frame.table.height or 0
        count = max(1, round(height / _PIECE_ROWS))
        size = -(-height // count)
        parts = [table.rows] if count == 1 else [table.rows.slice(start, size) for start in range(0, height, size)]
        pieces += [Piece(index, table.label, frame.arm, rows, bool(table.members), table.on_disk) for rows in parts]
    return pieces


def stream(
    piece: Piece, preparation: Preparation, findings: Findings, quantiles: bool = True
) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each batch's rows, arm by arm. Keys are never null, and without `quantiles` those need not be read."""
    schema = piece.rows.collect_schema()
    levels = preparation.levels if quantiles else preparation.levels[: int(piece.from_members)]
    wanted = (*(["arm"] if piece.arm is None else []), *KEY, *levels, *preparation.columns, FILE)
    rows = piece.rows.select(name for name in dict.fromkeys(wanted) if name in schema)
    with blaming(piece.label):
        for batch in (part for whole in _worthwhile(rows.collect_batches()) for part in whole.iter_slices(_BATCH_ROWS)):
            batch = _select(_with_sound_keys(batch, piece, findings), piece, preparation, findings)
            if preparation.sort_quantiles and quantiles and batch.height:
                batch = _sorted(batch, piece, preparation.levels, findings)
            if piece.arm is None:
                yield from ((str(arm), own) for (arm,), own in batch.partition_by("arm", as_dict=True).items())
            elif batch.height:
                yield piece.arm, batch


def _worthwhile(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Short batches are joined. To join long ones would cost more in copying than it saves in calls."""
    short: list[pl.DataFrame] = []
    rows = 0
    for batch in batches:
        if batch.height < _BATCH_ROWS // 16 or short:
            short.append(batch)
            rows += batch.height
        else:
            yield batch
        if rows >= _BATCH_ROWS // 4:
            yield pl.concat(short, rechunk=True)
            short, rows = [], 0
    if short:
        yield pl.concat(short, rechunk=True)


def _with_sound_keys(batch: pl.DataFrame, piece: Piece, findings: Findings) -> pl.DataFrame:
    key = [name for name in ("arm", *KEY) if name in batch]
    if any(batch[name].null_count() for name in key):
        findings.faults.note("null_key", piece.label, batch.filter(pl.any_horizontal(pl.col(key).is_null())))
        batch = batch.drop_nulls(key)
    if piece.arm is None:
        # Arms rank in the order in which they first appear.
        findings.counts.update({(arm, "read"): 0 for arm in batch["arm"].unique(maintain_order=True)})
    findings.count(piece, "read", batch)
    return batch


def _select(batch: pl.DataFrame, piece: Piece, preparation: Preparation, findings: Findings) -> pl.DataFrame:
    def without(dropped: pl.Series, reason: str) -> pl.DataFrame:
        if len(dropped) != batch.height:
            dropped = pl.repeat(dropped[0], batch.height, eager=True)
        findings.count(piece, reason, batch, dropped)
        return batch.filter(~dropped) if dropped.any() else batch

    for lookup in preparation.lookups:
        batch = lookup.attach(batch)
    if preparation.where and batch.height:
        batch = without(~preparation.where.holds(batch, preparation.where_variables), "filtered")
    for events in preparation.events:
        batch = without(pl.Series(events.find(batch) < events.edges[-1]), "excluded")
    if piece.from_members:
        batch = without(batch[preparation.levels[0]].is_nan(), "without_members")
    return batch


def _sorted(batch: pl.DataFrame, piece: Piece, levels: Sequence[str], findings: Findings) -> pl.DataFrame:
    values = np.stack(float_columns([batch[name] for name in levels]))
    crossing = np.asarray((values[1:] < values[:-1]).any(axis=0))
    findings.count(piece, "sorted", batch, pl.Series(crossing))
    values[:, crossing] = np.sort(values[:, crossing], axis=0)
    return batch.with_columns(map(pl.Series, levels, values))
