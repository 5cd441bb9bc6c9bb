"""`qs.apply_stages` and `qs.blend`: new forecasts from stored ones, without any refit."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from threadpoolctl import threadpool_limits

from quantscore.backtesting.arms import file_safe, make_stage
from quantscore.backtesting.plan import at_key
from quantscore.commands.scoring import score
from quantscore.commands.signatures import with_options
from quantscore.errors import DataError, UsageError, counted, listing
from quantscore.execution import run
from quantscore.forks import safe_after_fork
from quantscore.frames.durations import Span, parse_span
from quantscore.frames.forecasts import as_given, name_sources
from quantscore.frames.levels import tidy_level
from quantscore.frames.sources import input_files
from quantscore.frames.writing import recorded, write_frame
from quantscore.options import BLEND_OPTIONS, DEFAULT_LEVELS, Blending, Reading, reject_unknown, take
from quantscore.output import protect, write_text
from quantscore.reporting.exports import as_csv
from quantscore.reporting.result import Result
from quantscore.stages import blends
from quantscore.stages.forecasts import Forecasts
from quantscore.stages.registry import run_chains
from quantscore.stages.stored import load_arms, timing_of


@dataclass(frozen=True, repr=False)
class Blend:
    frames: dict[str, pl.DataFrame]  # the blend, and each drop-one blend
    weights: pl.DataFrame
    scores: Result  # of these and of each member alone, against the blend

    def __repr__(self) -> str:
        return repr(self.scores)


def _delay(given: Any, sources: Sequence[Any]) -> Span:
    """Unless given, the longest that the frames' own backtests had, so that the default sees no more than they."""
    records = (recorded(file) for file in input_files(sources) if Path(file).is_file())
    texts = [record.get("telemetry_delay", "0m") for record in records] if given is None else [given]
    with at_key("--telemetry-delay"):
        return max(map(parse_span, texts), key=lambda span: span.length, default=Span())


@safe_after_fork
@with_options(*BLEND_OPTIONS)
def blend(*frames: Any, output: str | Path | None = None, **options: Any) -> Blend:
    """Blend forecasts with weights chosen each month from earlier rows, and score the blend beside its members.

    With `output`, that folder gets blend.parquet, each without_<member>.parquet, and details/weights.csv.
    """
    reject_unknown(options, BLEND_OPTIONS)
    reading, blending, named = take(Reading, options), take(Blending, options), name_sources(frames)
    delay, members = (
        _delay(blending.telemetry_delay, [source for _, source, _ in named]),
        load_arms(as_given(named), reading),
    )
    subsets = {"blend": list(members)}
    subsets |= {
        "without_" + file_safe(name): [other for other in members if other != name]
        for name in members
        if blending.drop_one
    }
    if len(members) < 2 or subsets.keys() & members.keys() or len(subsets) <= len(members) * blending.drop_one:
        raise UsageError(
            f"A blend needs two or more members with names of their own, none named 'blend'. These are: "
            f"{listing(members)}."
        )
    targets = {name: Path(output) / f"{name}.parquet" for name in subsets} if output else {}
    for target in targets.values():
        protect(target, input_files([source for _, source, _ in named]))
    first = next(iter(members))
    with threadpool_limits(1):
        blended = blends.blend(members, subsets, timing_of(members[first], delay, first), blending.per_substation)
    result = Blend(blended.frames, blended.weights, score(blended.frames | members, timezone=reading.timezone))
    if output:
        list(
            run(
                lambda name: write_frame(
                    targets[name], [blended.frames[name]], {"members": subsets[name], "telemetry_delay": delay.text}
                ),
                list(targets),
                "Writing",
            )
        )
        write_text(Path(output) / "details" / "weights.csv", as_csv(blended.weights))
    return result


@safe_after_fork
@with_options(Reading)
def apply_stages(
    frame: Any, stages: Sequence[str | Mapping[str, Any]], telemetry_delay: Any = None, **options: Any
) -> pl.DataFrame:
    """Pass a forecast frame through stages, each a name or a dict with `stage` and its settings.

    The frame needs origins and actuals. One with only a `mean` gets quantiles at `levels`. Rows from before a
    spread table has any errors to go by are left out.
    """
    reject_unknown(options, (Reading,))
    reading, delay, chain = take(Reading, options), _delay(telemetry_delay, [frame]), []
    for index, written in enumerate([stages] if isinstance(stages, str | Mapping) else stages):
        chain.append(make_stage(written, f"stages.{index}"))
    levels = DEFAULT_LEVELS if reading.levels is None else list(map(tidy_level, reading.numbers("levels")))
    arms = load_arms([frame], reading)

    def staged(task: tuple[str, pl.DataFrame]) -> pl.DataFrame:
        arm, rows = task
        forecasts = Forecasts.of(rows, levels, timing_of(rows, delay, arm), reading.timezone or "UTC")
        result = (
            next(run_chains([tuple(chain)], forecasts))[1].frame().with_columns(pl.col("substation").cast(pl.String))
        )
        if not result.height:
            raise DataError(
                f"{arm} has too little history at {rows['substation'][0]} to make quantiles from its errors. "
                f"Give it at least a week of origins with actuals."
            )
        if result.height < rows.height:
            logging.getLogger("quantscore").warning(
                "%s: %s left out, from before there were errors to go by.",
                rows["substation"][0],
                counted(rows.height - result.height, "row"),
            )
        return result.with_columns(arm=pl.lit(arm)) if len(arms) > 1 else result

    with threadpool_limits(1):
        return pl.concat(
            run(
                staged,
                [(arm, own) for arm, rows in arms.items() for own in rows.partition_by("substation")],
                "Applying stages",
            )
        )
