"""From sources and options to block totals."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from quantscore.errors import UsageError
from quantscore.frames.inputs import (
    Inputs,
    has_capacity,
    open_inputs,
    require_actuals,
    require_columns_found,
    with_variables,
)
from quantscore.frames.sources import blaming
from quantscore.frames.tables import Table
from quantscore.options import Measuring, Reading, Selection
from quantscore.scoring.accumulator import Recipe
from quantscore.scoring.cells import Cells, block_column
from quantscore.scoring.measures import Convention, Metric
from quantscore.scoring.metrics import resolve
from quantscore.scoring.requirements import provide
from quantscore.scoring.sweep import Sweep
from quantscore.scoring.tally import tally
from quantscore.scoring.totals import COUNTS, SUM, Totals

_RESERVED = ("arm", "baseline", "metric", "value", "lower", "upper", "blocks", "days", "block_start", *COUNTS)


def slice_keys(options: Measuring) -> tuple[str, ...]:
    keys = tuple(dict.fromkeys(part.strip() for key in options.by for part in key.split(",")))
    keys = tuple("substation" if key.lower() == "substation" else key for key in keys if key != "none")
    for key in keys:
        if key in _RESERVED or key.startswith(SUM):
            raise UsageError(f"--by {key}: the result has a column of that name. Leave it out, or rename yours.")
    return keys


def _variables(options: Measuring) -> tuple[list[str], tuple[float, ...] | None]:
    """The keys beside the substation that totals are kept by, and the edges of the bands of lead."""
    keys = dict.fromkeys([*slice_keys(options), block_column(options.block or "month")])
    return [
        key for key in keys if key and key != "substation"
    ], None if options.lead_bands is None else options.numbers("lead_bands")


def open_for_scoring(sources: Iterable[Any], reading: Reading, selection: Selection, options: Measuring) -> Inputs:
    return open_inputs(sources, reading, selection, *_variables(options))


def make_totals(inputs: Inputs, selection: Selection, options: Measuring) -> Totals:
    by, block, common_rows = slice_keys(options), options.block or "month", selection.rows == "common"
    keys, lead_bands = _variables(options)
    inputs = with_variables(inputs, [key for key in keys if key not in inputs.variables], lead_bands)
    require_actuals(inputs)
    convention = _convention(inputs, options)
    metrics = resolve(options.metric, convention)
    measures, medians = (
        tuple(
            {
                measure.name: measure for metric in metrics if metric.median == median for measure in metric.measures
            }.values()
        )
        for median in (False, True)
    )
    inputs, meaning = provide(inputs, {need for measure in measures for need in measure.needs}, options, common_rows)
    require_columns_found(inputs.tables, inputs.reading)
    cells = Cells({key: inputs.variables[key] for key in keys}, inputs.timezone, block)
    recipe = Recipe(inputs.preparation, cells, measures, convention.units == "points")
    counted = tally(inputs, Sweep(recipe, by, medians), common_rows)
    counted.findings.faults.refuse()
    meaning |= {
        "timezone": inputs.timezone,
        "where": selection.where,
        "exclude": selection.exclude is not None,
        "sort_quantiles": selection.sort_quantiles,
        "lead_bands": list(lead_bands) if lead_bands and "lead" in by else None,
    }
    selecting = [*by, *(inputs.preparation.where.names if inputs.preparation.where else [])]
    checks = {
        "arms": counted.counts,
        "files": describe_files(inputs.tables),
        "substations_without_actuals": counted.findings.unobserved,
        "perfect_weather": _with_perfect_weather(inputs),
        "arms_filtered_out": counted.findings.filtered_arms,
        "selects_by_actual": any(
            inputs.variables[name].exact == ("actual",) for name in selecting if name in inputs.variables
        ),
    }
    names = tuple(metric.name for metric in metrics)
    return Totals(
        counted.table,
        convention,
        counted.arms,
        names,
        by,
        block,
        meaning,
        counted.origins,
        checks,
        _medians(counted.median_values, by, metrics),
    )


def describe_files(tables: Sequence[Table]) -> list[dict[str, Any]]:
    """Each table read, with the columns that were taken for something other than their name."""
    files = []
    for table in tables:
        mapping = {role: column for role, column in table.mapping.items() if role != column}
        members = f"{table.members[0]} ... {table.members[-1]} ({len(table.members)})" if table.members else None
        files.append({"file": table.label, "mapping": mapping | ({"members": members} if members else {})})
    return files


def _with_perfect_weather(inputs: Inputs) -> list[str]:
    """The arms that a backtest marked as made with observed weather in place of a forecast."""
    arms: list[str] = []
    for frame in (frame for frame in inputs.frames if "perfect_weather" in frame.original.schema):
        marked = frame.original.rows.filter(
            pl.col("perfect_weather").cast(pl.String).str.to_lowercase().is_in(["true", "1"])
        )
        with blaming(frame.table.label):
            if frame.arm is None:
                arms += marked.select("arm").unique(maintain_order=True).collect()["arm"]
            elif marked.select("perfect_weather").head(1).collect().height:
                arms.append(frame.arm)
    return list(dict.fromkeys(arms))


def _convention(inputs: Inputs, options: Measuring) -> Convention:
    in_points = has_capacity(inputs) if options.units != "load" else False
    if options.units == "points" and not in_points:
        raise UsageError("--units points needs a capacity. Add a column 'capacity', or give --capacity.")
    units, has_mean = "points" if in_points else "load", not inputs.lacking("mean")
    return Convention(inputs.levels, options.weights or "equal", units, has_mean, options.price, options.breach_ratio)


def _medians(values: Sequence[pl.DataFrame], by: Sequence[str], metrics: Sequence[Metric]) -> pl.DataFrame | None:
    names = [metric.name for metric in metrics if metric.median]
    return pl.concat(values, how="vertical_relaxed").group_by("arm", *by).agg(pl.col(names).median()) if names else None
