"""Once hashes suggest a duplicate key or a disagreement, look at the rows themselves to confirm and explain it."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
import polars as pl

from quantscore.execution import run
from quantscore.frames.batches import Findings, Piece, stream
from quantscore.frames.faults import EXAMPLES, Fault, clock_change_hint, duplicate_remedy
from quantscore.frames.inputs import Inputs
from quantscore.frames.keys import key_hashes
from quantscore.frames.sources import FILE, blaming
from quantscore_kernels.native import Hashes

_MOST_CONFIRMED = 10_000
_FLOAT32_ROUNDING = 2.0**-22


def _rows(
    inputs: Inputs, pieces: Sequence[Piece], arm: str, choose: Callable[[pl.DataFrame], pl.DataFrame]
) -> pl.DataFrame:
    def of_piece(piece: Piece) -> list[pl.DataFrame]:
        batches = stream(piece, inputs.preparation, Findings(), quantiles=False)
        chosen = (choose(batch) for name, batch in batches if name == arm)
        return [rows.with_columns(pl.lit(piece.label).alias(FILE)) if FILE not in rows else rows for rows in chosen]

    own = [piece for piece in pieces if piece.arm in (arm, None)]
    parts = [part for parts in run(of_piece, own, "Looking at the rows") for part in parts]
    return pl.concat(parts, how="diagonal_relaxed")


def duplicate_fault(inputs: Inputs, pieces: Sequence[Piece], arm: str, repeated: Hashes) -> Fault | None:
    """`repeated` has a hash for every row beyond the first with that hash."""
    key, suspects = list(inputs.preparation.key), np.unique(repeated)[:_MOST_CONFIRMED]
    rows = _rows(inputs, pieces, arm, lambda batch: batch.filter(np.isin(key_hashes(batch, key), suspects)))
    twins = rows.filter(pl.struct(key).is_duplicated())
    if not twins.height:
        return None
    keys = twins.select(key).unique(maintain_order=True)
    count = twins.height - keys.height if len(repeated) <= _MOST_CONFIRMED else len(repeated)
    files = twins[FILE].unique(maintain_order=True)
    label = " and ".join(files[:2]) + (" and others" if len(files) > 2 else "")
    frames = [
        inputs.frames[index] for index in dict.fromkeys(piece.frame for piece in pieces if piece.arm in (arm, None))
    ]
    if any(frame.arm is None for frame in frames):
        label += f" (arm {arm})"

    originals = []
    for frame in frames:
        table = frame.original
        matching = table.rows.join(keys.head(EXAMPLES).lazy(), on=key, how="semi")
        matching = matching.filter(pl.col("arm") == arm) if frame.arm is None else matching
        with blaming(table.label):
            originals.append(
                (matching if FILE in table.schema else matching.with_columns(pl.lit(table.label).alias(FILE))).collect()
            )
    whole = pl.concat(originals, how="diagonal_relaxed")
    across = [name for name in ("level", "member") if name in frames[0].original.mapping]
    values = [*inputs.preparation.levels, *frames[0].original.members, "value", "actual", "mean", "capacity"]
    remedy = duplicate_remedy(whole, [*key, *across], values, "--where")
    if "origin" in whole and "origin" not in key:
        remedy += " The origin is not part of the key here, because another frame has none."
    elif not inputs.reading.timezone and not all(frames[0].original.zoned.values()):
        remedy += clock_change_hint(keys["valid_time"])
    return Fault.of("duplicate_key", label, count, keys, remedy)


def disagreement(
    inputs: Inputs, pieces: Sequence[Piece], arms: tuple[str, str], substations: Collection[str], keys: Sequence[str]
) -> Fault | None:
    """Whether two arms differ on a shared row's actual, capacity or slice by more than Float32 rounding."""
    key = list(inputs.preparation.key)
    facts = {name: pl.col(name) for name in ("actual", "capacity") if not inputs.lacking(name)}
    facts |= {name: inputs.variables[name].expression for name in keys if name not in (*key, *facts)}

    def choose(batch: pl.DataFrame) -> pl.DataFrame:
        rows = batch.filter(pl.col("substation").is_in(list(substations)), pl.col("actual").is_not_nan())
        return rows.select(*key, pl.selectors.by_name(FILE, require_all=False), **facts)

    first, second = (_rows(inputs, pieces, arm, choose) for arm in arms)
    both = first.join(second, on=key, suffix=" (other)", maintain_order="left")
    for name in facts:
        mine, theirs = pl.col(name), pl.col(f"{name} (other)")
        if name in keys:
            differs = mine.cast(pl.String).ne_missing(theirs.cast(pl.String))
            remedy = f"Slices must hold the same rows in every arm. Give '{name}' to all with --conditions."
        else:
            differs = ~mine.cast(pl.Float64).is_close(theirs.cast(pl.Float64), rel_tol=_FLOAT32_ROUNDING)
            remedy = f"Find which is right, or give all arms the same with --{'actuals' if name == 'actual' else name}."
        if (wrong := both.filter(differs)).height:
            examples = wrong.select(*key, mine.alias(f"{name} in {arms[0]}"), theirs.alias(f"in {arms[1]}")).head(
                EXAMPLES
            )
            label = " and ".join(dict.fromkeys([wrong[FILE][0], wrong[f"{FILE} (other)"][0]]))
            return Fault(
                "disagreement", label, wrong.height, examples, f"on which the arms disagree about {name}", remedy
            )
    return None
