"""Keys without joins: proof that sorted keys are unique, and the keys that arms do not share."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from quantscore.execution import run
from quantscore.frames.columns import microseconds, name_hashes, substation_codes
from quantscore_kernels import keys as kernels
from quantscore_kernels.grouping import Numbering
from quantscore_kernels.native import Hashes
from quantscore_kernels.placing import BY_ORIGIN, BY_VALID

SPAN_COLUMNS = ("first_origin", "first_valid", "last_origin", "last_valid", "orders", "rows")


def key_hashes(batch: pl.DataFrame, key: Sequence[str]) -> Hashes:
    (substations, names), hashes = substation_codes(batch["substation"]), np.empty(batch.height, np.uint64)
    origin = microseconds(batch["origin"]) if "origin" in key else np.zeros(batch.height, np.int64)
    kernels.hash_keys(substations, name_hashes(names), origin, microseconds(batch["valid_time"]), hashes)
    return hashes


def rising(keys: pl.DataFrame) -> bool:
    """Whether keys are unique because each substation's rows lie together, in the order of the other columns."""
    if "substation" not in keys:
        return False
    turns, later = pl.col("substation").to_physical().diff().ne_missing(0), pl.lit(False)
    for column in map(pl.col, reversed(keys.drop("substation").columns)):
        later = (column > column.shift()) | ((column == column.shift()) & later)
    return bool(keys.select((turns | later).all() & (turns.sum() == pl.col("substation").n_unique())).item())


def unproven(spans: pl.DataFrame) -> pl.DataFrame:
    """Each arm and substation that may repeat a key: its keys do not rise within pieces, or its pieces overlap."""
    series = ["arm", "substation"]
    for order, major, minor in ((BY_ORIGIN, "origin", "valid"), (BY_VALID, "valid", "origin")):
        if not spans.height:
            break
        first, last = (
            (pl.col(f"first_{major}"), pl.col(f"first_{minor}")),
            (pl.col(f"last_{major}"), pl.col(f"last_{minor}")),
        )
        spans = spans.sort(*series, *first)
        new_series = pl.any_horizontal(pl.col(series).ne_missing(pl.col(series).shift()))
        after = (first[0] > last[0].shift()) | ((first[0] == last[0].shift()) & (first[1] > last[1].shift()))
        sound = (pl.col("orders") & order != 0) & (new_series | after)
        spans = spans.with_columns(sound=sound).remove(pl.col("sound").all().over(series))
    return spans.select(series).unique(maintain_order=True)


def shards(spans: pl.DataFrame, most_rows: int) -> Iterator[list[str]]:
    """Substations in groups whose keys fit in memory together."""
    sizes = spans.group_by("substation", maintain_order=True).agg(pl.col("rows").sum())
    for group in sizes.with_columns(shard=(pl.col("rows").cum_sum() - pl.col("rows")) // most_rows).partition_by(
        "shard"
    ):
        yield group["substation"].to_list()


def sorted_hashes(parts: Sequence[Hashes]) -> Hashes:
    hashes = np.concatenate([np.empty(0, np.uint64), *parts])
    hashes.sort()
    return hashes


def unshared_keys(parts: Mapping[str, Sequence[Hashes]]) -> dict[str, Numbering]:
    """For each arm that has any, the hashes of its keys that some other arm lacks."""
    keys = list(run(sorted_hashes, list(parts.values()), "Pairing rows"))
    shared = min(keys, key=len)
    for other in keys:
        shared = _split(shared, other)[0] if other is not shared else shared

    def beyond_shared(own: Hashes) -> Numbering:
        unshared = Numbering(len(own) - len(shared))
        unshared.add(_split(own, shared)[1])
        return unshared

    longer = {arm: own for arm, own in zip(parts, keys, strict=True) if len(own) > len(shared)}
    return dict(zip(longer, run(beyond_shared, list(longer.values()), "Pairing rows"), strict=True))


def _split(keys: Hashes, other: Hashes) -> tuple[Hashes, Hashes]:
    shared, unshared = np.empty_like(keys), np.empty_like(keys)
    count = kernels.split_shared(keys, other, shared, unshared)
    return shared[:count], unshared[: len(keys) - count]
