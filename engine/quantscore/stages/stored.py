"""Anybody's stored forecasts, in memory and checked, for stages and blends to work on."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from quantscore.errors import DataError
from quantscore.frames import names
from quantscore.frames.clocks import period_of
from quantscore.frames.durations import Span
from quantscore.frames.faults import KEY, Fault, Faults
from quantscore.frames.forecasts import Frame, open_frames
from quantscore.frames.inputs import require_columns_found
from quantscore.frames.keys import rising
from quantscore.frames.levels import level_name
from quantscore.frames.sources import FILE, blaming
from quantscore.frames.tables import original_columns, require_one_clock
from quantscore.frames.visibility import Timing
from quantscore.options import Reading

_SAMPLE_ROWS = 50_000


def load_arms(sources: Iterable[Any], reading: Reading) -> dict[str, pl.DataFrame]:
    """Each arm's rows. A frame may have a mean in place of quantiles."""
    frames = open_frames(sources, reading, None, mean_suffices=True)
    require_one_clock([frame.original for frame in frames], reading.timezone)
    require_columns_found([frame.original for frame in frames], reading)
    parts: dict[str, list[pl.DataFrame]] = {}
    for frame in frames:
        rows = _checked(frame)
        for (arm,), own in (
            rows.partition_by("arm", as_dict=True) if frame.arm is None else {(frame.arm,): rows}
        ).items():
            parts.setdefault(str(arm), []).append(own.drop("arm", FILE, strict=False))
    arms = {arm: pl.concat(own, how="diagonal_relaxed") for arm, own in parts.items()}
    cleared: pl.DataFrame | None = None
    for arm, rows in arms.items():
        keys = rows.select(KEY)
        if cleared is None or not keys.equals(cleared):
            if not rising(keys) and (twins := keys.filter(keys.is_duplicated())).height:
                distinct = twins.unique(maintain_order=True)
                raise DataError(str(Fault.of("duplicate_key", arm, twins.height - distinct.height, distinct)))
            cleared = keys
    return arms


def _checked(frame: Frame) -> pl.DataFrame:
    table, faults = frame.table, Faults()
    if "origin" not in table.schema:
        raise names.missing_role(
            "origin", table.label, original_columns(frame.original), ", to tell what was visible when"
        )
    with blaming(table.label):
        rows = table.rows.collect()
    values = list(map(level_name, frame.levels)) or ["mean"]
    tests = {
        "null_key": pl.any_horizontal(pl.col(KEY).is_null()),
        "valid_before_origin": pl.col("valid_time") < pl.col("origin"),
    }
    if "actual" in rows:
        finite = pl.all_horizontal(pl.col(values).is_finite()).fill_null(False)
        tests |= {
            "bad_quantile": ~finite & pl.col("actual").is_not_nan(),
            "infinite_actual": pl.col("actual").is_infinite(),
        }
    if "capacity" in rows:
        tests["bad_capacity"] = ~(pl.col("capacity").is_finite() & (pl.col("capacity") > 0)).fill_null(False)
    for wrong in rows.select(**tests):
        if wrong.any():
            faults.note(wrong.name, table.label, rows, among=wrong)
    faults.refuse()
    return rows


def timing_of(rows: pl.DataFrame, delay: Span, label: str) -> Timing:
    period = period_of(rows.head(_SAMPLE_ROWS).lazy())
    if period is None:
        raise DataError(
            f"{label} has no regular period, so it is not known when a reading became visible. Mend its valid times."
        )
    return Timing(round(period.total_seconds() * 10**6), delay.length)
