"""When there is nothing to score, say what there is instead."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from quantscore.errors import DataError, NoRows, listing
from quantscore.frames.batches import Findings, cut, stream
from quantscore.frames.faults import Fault
from quantscore.frames.inputs import Inputs

LEFT_OUT = ("filtered", "excluded", "without_members")


def require_rows(inputs: Inputs, findings: Findings, arms: Sequence[str]) -> None:
    if findings.faults.refusals():
        return
    for frame in inputs.frames:
        if frame.table.height is None and (frame.arm not in arms if frame.arm else not arms):
            raise DataError(f"{frame.table.label} has no rows. Check the step that made it.")
    counts, where = findings.counts, inputs.preparation.where
    left = {arm: counts[arm, "read"] - sum(counts[arm, reason] for reason in LEFT_OUT) for arm in arms}
    if not any(left.values()):
        causes = [f'--where "{where.sql}"' if where else "", "--exclude" if inputs.preparation.events else ""]
        cause = " and ".join(filter(None, causes)) or "dropping rows without ensemble members"
        raise NoRows(f"No rows are left after {cause}. {_ranges(inputs)}Loosen it.")
    for arm in arms:
        if left[arm] and left[arm] == counts[arm, "without_actual"]:
            hint = "Check its column of actuals."
            if inputs.actuals:
                hint = (
                    f"It has {_extent(inputs.frames[0].table.rows)}, and {inputs.actuals.label} has "
                    f"{_extent(inputs.actuals.rows)}. Make their names and times match."
                )
            findings.faults.add([Fault("no_actuals", arm, 0, pl.DataFrame(), "has no row with an actual", hint)])


def _extent(rows: pl.LazyFrame) -> str:
    start, end = rows.select(start=pl.col("valid_time").min(), end=pl.col("valid_time").max()).collect().row(0)
    named = "substation" in rows.collect_schema()
    names = (
        rows.select(pl.col("substation").unique(maintain_order=True)).collect().to_series() if named else pl.Series()
    )
    return f"{listing(names, 3) + ' ' if named else ''}from {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M}"


def _ranges(inputs: Inputs) -> str:
    """What the variables of --where do hold, in the first frame."""
    variables = inputs.preparation.where_variables
    if not variables:
        return ""
    unfiltered = replace(inputs.preparation, where=None, events=())
    batches = stream(cut(inputs.frames)[0], unfiltered, Findings(), quantiles=False)
    sample = [batch.select(**variables) for _, batch in batches]
    parts = []
    for column in pl.concat(sample) if sample else []:
        values = column.unique().drop_nulls().sort()
        parts.append(
            f"{column.name} has "
            + (
                listing(values, 12)
                if len(values) <= 12 or values.dtype in (pl.String, pl.Categorical)
                else f"{values[0]} to {values[-1]}"
            )
        )
    return f"In {inputs.frames[0].table.label}, {'; '.join(parts)}. "


def nothing_shared(table: pl.DataFrame, arms: Sequence[str]) -> Fault:
    block = pl.col("block_start")
    held = table.group_by("arm", maintain_order=True).agg(
        first_substation=pl.col("substation").min(),
        first_block=block.min(),
        last_block=block.max(),
        rows=pl.col("rows").sum(),
    )
    remedy = "Check that their substations, origins and valid times match, or score each on its own with --rows own."
    return Fault("nothing_shared", listing(arms, 5), 0, held, "have no row that all of them share", remedy)
