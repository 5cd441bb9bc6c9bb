"""Block totals: sums and counts per arm, substation, slice and block. All analysis starts from these."""

import io
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from quantscore.errors import DataError, UsageError, listing
from quantscore.frames.columns import number_rows
from quantscore.frames.sources import blaming
from quantscore.output import atomic
from quantscore.scoring.measures import Convention
from quantscore.version import __version__

FORMAT_VERSION = 1
_METADATA_KEY = "quantscore.totals"
SUM = "sum_"
COUNTS = ("rows", "fingerprint", "day_bits")


@dataclass(frozen=True)
class Totals:
    """`table` has a row per arm, substation, slice and block. docs/totals.md describes its columns."""

    table: pl.DataFrame
    convention: Convention
    arms: tuple[str, ...]
    metrics: tuple[str, ...]
    by: tuple[str, ...]
    block: str  # "month", "week", "day", "6mo" and the like, or a column
    meaning: dict[str, Any]  # the other settings that shaped the sums, which must match for totals to merge
    origins: tuple[int, int] | None = None  # the first and last origin, in microseconds
    checks: dict[str, Any] = field(default_factory=dict)
    medians: pl.DataFrame | None = None  # not sums, so neither saved nor merged

    @property
    def record(self) -> dict[str, Any]:
        """All but the table, as JSON can hold it."""
        names = ("arms", "metrics", "by", "block", "meaning", "origins", "checks")
        versions = {"format_version": FORMAT_VERSION, "quantscore": __version__}
        return {name: getattr(self, name) for name in names} | versions | {"convention": asdict(self.convention)}

    @classmethod
    def of(cls, table: pl.DataFrame, record: dict[str, Any]) -> "Totals":
        convention = Convention(**record["convention"] | {"levels": tuple(record["convention"]["levels"])})
        arms, metrics, by, origins = (tuple(record[name] or ()) for name in ("arms", "metrics", "by", "origins"))
        return cls(
            table, convention, arms, metrics, by, record["block"], record["meaning"], origins or None, record["checks"]
        )

    def save(self, path: str | Path) -> None:
        self.table.write_parquet(data := io.BytesIO(), metadata={_METADATA_KEY: json.dumps(self.record)})
        with atomic(path) as unfinished:
            unfinished.write_bytes(data.getvalue())


def cell_keys(table: pl.DataFrame) -> list[str]:
    return [name for name in table.columns if name not in COUNTS and not name.startswith(SUM)]


def add_up(parts: Sequence[pl.DataFrame], keys: Sequence[str] | None = None) -> pl.DataFrame:
    """Merge rows with the same keys. Unlike a group-by, this adds in row order, whatever the number of threads."""
    table = pl.concat(parts, how="vertical_relaxed")
    labels = table.select(pl.selectors.by_name(cell_keys(table) if keys is None else keys))
    codes, first_rows = number_rows(labels)
    merged = {}
    for name, operation in zip(COUNTS, (np.add, np.add, np.bitwise_or), strict=True):
        merged[name] = np.zeros(len(first_rows), table[name].to_numpy().dtype)
        operation.at(merged[name], codes, table[name].to_numpy())
    for name in (name for name in table.columns if name.startswith(SUM)):
        merged[name] = np.bincount(codes, table[name].to_numpy(), len(first_rows)).astype(np.float64)
    return labels[first_rows].hstack(pl.DataFrame(merged))


def unpaired(table: pl.DataFrame, arms: Sequence[str]) -> list[str]:
    """The substations in which the arms do not have the very same rows, actuals, capacities and slices."""
    codes, _ = number_rows(table.select(pl.selectors.by_name([*cell_keys(table), "rows", "fingerprint"])).drop("arm"))
    alone = np.bincount(codes)[codes] < len(arms)
    return table["substation"].filter(alone).unique(maintain_order=True).to_list()


def holds_totals(path: str) -> bool:
    try:
        return Path(path).is_file() and _METADATA_KEY in pl.read_parquet_metadata(path)
    except (pl.exceptions.PolarsError, OSError):
        return False


def load_totals(path: str | Path) -> Totals:
    """Open totals that `--save-totals` or `Totals.save` wrote."""
    if not holds_totals(str(path)):
        raise DataError(f"{path} holds no block totals. Make them with `qs score --save-totals FILE`.")
    with blaming(str(path)):
        text, table = pl.read_parquet_metadata(path)[_METADATA_KEY], pl.read_parquet(path, glob=False)
    try:
        record = json.loads(text)
        if record["format_version"] > FORMAT_VERSION:
            raise DataError(
                f"{path} has format version {record['format_version']}, from a later release. Upgrade quantscore."
            )
        return Totals.of(table, record)
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise DataError(f"{path} has a damaged description of its totals. Make it again from the frames.") from error


def merge_totals(*parts: Totals | str | Path) -> Totals:
    """Join totals of other arms, substations or times. Refuses totals that are not comparable, or that overlap."""
    if not parts:
        raise UsageError("No totals were given. Name at least one.")
    labels = [f"totals {index + 1}" if isinstance(part, Totals) else str(part) for index, part in enumerate(parts)]
    loaded = [part if isinstance(part, Totals) else load_totals(part) for part in parts]
    if len(loaded) == 1:
        return loaded[0]
    for index, (label, part) in enumerate(zip(labels, loaded, strict=True)):
        _require_comparable(loaded[0], part, f"{labels[0]} and {label}")
        for earlier_label, earlier in zip(labels[:index], loaded, strict=False):
            _require_apart(earlier, part, f"{earlier_label} and {label}")
    first, spans = loaded[0], [part.origins for part in loaded if part.origins]
    counts: dict[str, dict[str, int]] = {}
    for arm, own in (item for part in loaded for item in part.checks.get("arms", {}).items()):
        counts[arm] = {reason: counts.get(arm, {}).get(reason, 0) + count for reason, count in own.items()}
    checks: dict[str, Any] = {}
    for name, value in (item for part in loaded for item in part.checks.items() if item[0] != "arms"):
        checks[name] = [*checks.get(name, []), *value] if isinstance(value, list) else checks.get(name) or value
    return replace(
        first,
        table=add_up([part.table.select(first.table.columns) for part in loaded]),
        arms=tuple(dict.fromkeys(arm for part in loaded for arm in part.arms)),
        origins=(min(start for start, _ in spans), max(end for _, end in spans)) if len(spans) == len(loaded) else None,
        meaning={
            name: {key: item for part in loaded for key, item in part.meaning[name].items()}
            if isinstance(value, dict)
            else value
            for name, value in first.meaning.items()
        },
        checks=checks | {"arms": counts},
        medians=None,
    )


def _require_comparable(first: Totals, second: Totals, label: str) -> None:
    def facts(totals: Totals) -> dict[str, Any]:
        shape = {"metrics": sorted(totals.metrics), "slices": sorted(totals.by), "block": totals.block}
        return asdict(totals.convention) | {"has_mean": None} | shape | totals.meaning

    one, other = facts(first), facts(second)
    for name in one | other:
        if isinstance(one.get(name), dict) and isinstance(other.get(name), dict):  # by substation
            one[name], other[name] = other[name] | one[name], one[name] | other[name]
        if one.get(name) != other.get(name):
            raise DataError(
                f"{label} are not comparable: they differ in {name} ({one.get(name)} against {other.get(name)}). "
                "Make both with the same settings."
            )


def _require_apart(first: Totals, second: Totals, label: str) -> None:
    """Totals that meet on a day may hold the same rows, unless they come from different origins."""
    if (
        first.origins
        and second.origins
        and (first.origins[1] < second.origins[0] or second.origins[1] < first.origins[0])
    ):
        return
    both = first.table.join(second.table, on=cell_keys(first.table), nulls_equal=True)
    if (shared := both.filter(pl.col("day_bits") & pl.col("day_bits_right") != 0)).height:
        raise DataError(
            f"{label} overlap: both hold {listing(shared['arm'].unique(maintain_order=True), 3)} at "
            f"{shared['substation'][0]} in the block from {shared['block_start'][0]}, so rows would count twice. "
            "Merge totals of different arms, substations, days or origins."
        )
