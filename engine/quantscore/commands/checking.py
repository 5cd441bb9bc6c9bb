"""`qs.check`, and the readers that give frames as the scorer sees them."""

from dataclasses import replace
from typing import Any

import polars as pl

from quantscore.commands.signatures import with_options
from quantscore.errors import DataError
from quantscore.forks import safe_after_fork
from quantscore.frames.emptiness import LEFT_OUT
from quantscore.frames.faults import Fault
from quantscore.frames.forecasts import as_given, name_sources, open_frames
from quantscore.frames.inputs import Inputs, has_capacity, open_inputs, require_actuals, require_columns_found
from quantscore.frames.lookups import Lookup
from quantscore.frames.sources import FILE, blaming, input_files
from quantscore.frames.survey import survey
from quantscore.frames.tables import Table, require_one_clock
from quantscore.frames.telemetry import open_telemetry
from quantscore.options import CHECK_OPTIONS, Printing, Reading, Selection, reject_unknown, take
from quantscore.output import protect, write_text
from quantscore.reporting.inspection import Inspection
from quantscore.scoring.accumulator import Recipe
from quantscore.scoring.cells import Cells
from quantscore.scoring.scorer import describe_files
from quantscore.scoring.sweep import Sweep
from quantscore.scoring.tally import tally


@safe_after_fork
@with_options(*CHECK_OPTIONS)
def check(*frames: Any, **options: Any) -> Inspection:
    """Take a first look at forecasts, or at `actuals` alone, and list every fault with its rows.

    Raises DataError only where a file cannot be opened as forecasts at all.
    """
    reject_unknown(options, CHECK_OPTIONS)
    reading, selection, printing = take(Reading, options), take(Selection, options), take(Printing, options)
    named = name_sources(frames) if frames or selection.actuals is None else []
    if printing.output:
        protect(printing.output, input_files([*(source for _, source, _ in named), *selection.tables]))
    if named:
        sources = as_given(named)
        inspection = _inspect(open_inputs(sources, reading, selection), selection)
    else:
        table = open_telemetry(
            selection.actuals,
            replace(reading, stamps=selection.actuals_stamps or reading.stamps),
            selection.actuals_where,
        )
        require_columns_found([table], reading)
        inspection = Inspection(pl.DataFrame([_look_at_readings(table)]), [], [], describe_files([table]))
    if printing.output:
        write_text(printing.output, inspection.render(printing.chosen_format))
    return inspection


def _inspect(inputs: Inputs, selection: Selection) -> Inspection:
    require_columns_found(inputs.tables, inputs.reading)
    faults, checked = [], inputs
    # With a stand-in for what is missing, the other checks can still run.
    for column, requirement in (("actual", require_actuals), ("capacity", has_capacity)):
        try:
            requirement(inputs)
        except DataError as error:
            faults.append(Fault(f"no_{column}", "", 0, pl.DataFrame(), "", str(error)))
            checked = checked.with_lookup(Lookup.of(pl.DataFrame({column: [1.0]})))
    task = Sweep(Recipe(checked.preparation, Cells({}, inputs.timezone, "month"), (), in_points=False))
    found = tally(checked, task, selection.rows == "common")
    rows, surveys = [], {}
    for arm, counts in found.counts.items():
        own = [frame for frame in inputs.frames if frame.arm in (arm, None)]
        keys = [
            (frame.table.rows if frame.arm else frame.table.rows.filter(arm=arm)).select(inputs.preparation.key)
            for frame in own
        ]
        whole = not any(counts[reason] for reason in LEFT_OUT) and not found.findings.faults.refusals()
        # Arms with the very same rows look the same.
        if (same := (found.fingerprints.get(arm, 0) % 2**64, counts["read"]) if whole else arm) not in surveys:
            with blaming(own[0].table.label):
                surveys[same] = survey(pl.concat(keys))
        rows.append({"arm": arm, **surveys[same], **counts, **({"scored": 0} if faults else {})})
    rows += [_look_at_readings(inputs.actuals)] if inputs.actuals else []
    table = pl.DataFrame(rows, infer_schema_length=None)
    return Inspection(
        table, [*faults, *found.findings.faults.found.values()], inputs.levels, describe_files(inputs.tables)
    )


def _look_at_readings(table: Table) -> dict[str, Any]:
    read, without = table.rows.select(pl.len(), pl.col("actual").null_count()).collect().row(0)
    return {"arm": table.label, **survey(table.rows), "read": read, "without_actual": without}


@with_options(Reading)
def read_forecasts(source: Any, **options: Any) -> pl.LazyFrame:
    """Any forecast file with our column names, a column per level, and times in UTC. Rows are not checked."""
    reject_unknown(options, (Reading,))
    reading = take(Reading, options)
    frames = open_frames([source], reading, None)
    require_one_clock([frame.original for frame in frames], reading.timezone)
    require_columns_found([frame.original for frame in frames], reading)
    several = len({frame.arm for frame in frames}) > 1
    parts = [
        frame.table.rows.with_columns(arm=pl.lit(frame.arm)) if several and frame.arm else frame.table.rows
        for frame in frames
    ]
    return pl.concat([_plain(part) for part in parts], how="diagonal_relaxed")


@with_options(Reading)
def read_telemetry(source: Any, where: str | None = None, **options: Any) -> pl.DataFrame:
    """Any file of readings as `substation` (if it has one), `valid_time` in UTC, and `actual`. `where` is SQL."""
    reject_unknown(options, (Reading,))
    reading = take(Reading, options)
    table = open_telemetry(source, reading, where)
    require_columns_found([table], reading)
    return _plain(table.rows).collect()


def _plain(rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.drop(FILE, strict=False).with_columns(pl.selectors.categorical().cast(pl.String))
