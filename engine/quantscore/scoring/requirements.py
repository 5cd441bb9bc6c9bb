"""The columns that some measures need beside the frame: tail thresholds, limits, and the forecast that is acted on."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import Any

import polars as pl

from quantscore.errors import DataError, UsageError, listing
from quantscore.execution import run
from quantscore.frames.batches import Findings, Piece, cut, stream
from quantscore.frames.inputs import Inputs
from quantscore.frames.lookups import Lookup
from quantscore.frames.side_tables import per_substation
from quantscore.frames.variables import HOUR
from quantscore.options import Measuring


def provide(
    inputs: Inputs, needs: Collection[str], options: Measuring, common_rows: bool
) -> tuple[Inputs, dict[str, Any]]:
    """Inputs whose batches have these columns, and the settings that went into them."""
    settings: dict[str, Any] = {}
    if "mean" in needs:
        inputs = replace(inputs, preparation=replace(inputs.preparation, columns=(*inputs.preparation.columns, "mean")))
    if "threshold" in needs:
        if options.tail_threshold is None:
            raise UsageError("tail_score needs a threshold fixed beforehand. Give --tail-threshold NUMBER or FILE.")
        inputs, settings["tail_threshold"] = _with_numbers(inputs, options.tail_threshold, "threshold")
    if "limit" in needs:
        acted_on, start = _acted_on(inputs, options, common_rows)
        limits = _limits_from_history(inputs, options, start) if options.limit is None else options.limit
        inputs, settings["limit"] = _with_numbers(inputs, limits, "limit")
        for export, level in ((False, 0.95), (True, 0.05)):
            if ((inputs.preparation.lookups[-1].values["limit"] < 0) == export).any() and level not in inputs.levels:
                raise UsageError(
                    f"avoidable_cost needs the level q{level * 100:02.0f} for this limit. The frames have: "
                    f"{listing(inputs.preparation.levels)}."
                )
        inputs = inputs.with_lookup(acted_on)
        settings["cost_leads"] = list(options.numbers("cost_leads"))
    return inputs, settings


def _with_numbers(inputs: Inputs, given: Any, role: str) -> tuple[Inputs, Any]:
    lookup, table = per_substation(given, role, inputs.reading)
    if table is None or "substation" not in table.schema:
        return inputs.with_lookup(lookup), lookup.values[role][0]
    numbers = dict(
        table.rows.filter(pl.col(role).is_finite())
        .select(pl.col("substation").cast(pl.String), role)
        .collect()
        .iter_rows()
    )
    present = pl.concat(frame.table.rows.select("substation").unique() for frame in inputs.frames).collect().to_series()
    if lacking := sorted(set(present.drop_nulls()) - numbers.keys()):
        raise DataError(f"{table.label} has no {role} for {listing(lacking, 5)}. Give every substation one.")
    return replace(inputs, tables=[*inputs.tables, table]).with_lookup(lookup), numbers


def _acted_on(inputs: Inputs, options: Measuring, common_rows: bool) -> tuple[Lookup, datetime]:
    """For each valid time, the latest origin in the window of leads; and when the scored period starts."""
    window, period = options.numbers("cost_leads"), inputs.period(whole=True)
    if len(window) != 2:
        raise UsageError(f"--cost-leads is '{options.cost_leads}'. Give two leads in hours, such as 12,36.")
    if period is None:
        raise DataError("avoidable_cost needs the length of a period, but the valid times are not regular. Mend them.")
    if 0 < len(lacking := inputs.lacking("origin")) < len(inputs.frames):
        raise DataError(f"avoidable_cost picks forecasts by lead, but {lacking[0].table.label} has no origin. Add one.")
    time, origin = ["substation", "valid_time"], pl.col("valid_time" if lacking else "origin")
    lead = (pl.col("valid_time") - origin).dt.total_microseconds() / HOUR

    def of_piece(piece: Piece) -> list[tuple[pl.DataFrame, Any]]:
        found = []
        for arm, batch in stream(piece, inputs.preparation, Findings(), quantiles=False):
            usable = batch.filter(pl.col("actual").is_finite(), pl.lit(bool(lacking)) | lead.is_between(*window))
            found.append((usable.select(*time, acted_origin=origin, arm=pl.lit(arm)), batch["valid_time"].min()))
        return found

    parts = [part for parts in run(of_piece, cut(inputs.frames), "Choosing forecasts") for part in parts]
    if not any(rows.height for rows, _ in parts):
        raise DataError(f"No scored forecast has a lead of {window[0]:g} to {window[1]:g} hours. Change --cost-leads.")
    rows = pl.concat(rows for rows, _ in parts)
    if common_rows:
        rows = rows.filter(pl.len().over(*time, "acted_origin") >= rows["arm"].n_unique())
    latest = rows.group_by("arm", *time).agg(pl.col("acted_origin").max()).drop("arm").unique()
    if latest.select(time).is_duplicated().any():
        raise UsageError("avoidable_cost needs the same origins in every arm. Use --rows common, or one arm at a time.")
    return Lookup.of(latest.with_columns(period_hours=period.total_seconds() / 3600)), min(start for _, start in parts)


def _limits_from_history(inputs: Inputs, options: Measuring, start: datetime) -> pl.DataFrame:
    tables = [inputs.actuals] if inputs.actuals else [frame.table for frame in inputs.frames]
    series = ["substation"] if "substation" in tables[0].schema else []
    earlier = pl.concat(table.rows.select(*series, "valid_time", pl.col("actual").cast(pl.Float64)) for table in tables)
    earlier = earlier.filter(pl.col("valid_time") < start, pl.col("actual").is_finite())
    limit = (options.limit_fraction * pl.col("actual").max()).alias("limit")
    limits = (
        (earlier.group_by(series).agg(limit) if series else earlier.select(limit)).filter(pl.col("limit") > 0).collect()
    )
    if not limits.height:
        raise UsageError(
            f"avoidable_cost needs a limit, and there is no reading above zero before {start:%Y-%m-%d %H:%M} to take "
            "one from. Give --limit NUMBER or FILE, or --actuals that start earlier."
        )
    return limits
