"""`qs.score`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from quantscore.commands.signatures import with_options
from quantscore.errors import UsageError
from quantscore.execution import running_on
from quantscore.forks import safe_after_fork
from quantscore.frames.forecasts import as_given, name_sources
from quantscore.frames.sources import input_files, is_path
from quantscore.inference.question import ask
from quantscore.options import (
    SCORE_OPTIONS,
    Comparing,
    Measuring,
    Reading,
    Running,
    Selection,
    Writing,
    flag,
    reject_unknown,
    take,
)
from quantscore.output import protect, write_text
from quantscore.reporting.result import Result, answer
from quantscore.scoring.scorer import make_totals, open_for_scoring
from quantscore.scoring.totals import Totals, holds_totals, merge_totals


@safe_after_fork
@with_options(*SCORE_OPTIONS)
def score(*frames: Any, client: Any = None, **options: Any) -> Result:
    """Score forecasts and compare them, with intervals.

    Each of `frames` is a path, folder, glob or URL; a Polars, pandas or Arrow table; a list of these; or a dict of
    arms' names to these. Block totals, saved or from `Result.totals`, can stand in place of all frames. `client`
    is a Dask client to run on, in place of the address in `cluster`.

    Raises DataError where the data is refused, and UsageError where the options are wrong.
    """
    reject_unknown(options, SCORE_OPTIONS)
    reading, selection, measuring = take(Reading, options), take(Selection, options), take(Measuring, options)
    comparing, writing = take(Comparing, options), take(Writing, options)
    named = name_sources(frames)
    sources = [source for _, source, _ in named]
    for target in filter(None, (writing.output, writing.save_totals)):
        protect(target, input_files([*sources, *side_tables(selection, measuring)]))
    if writing.output and writing.save_totals and Path(writing.output).resolve() == Path(writing.save_totals).resolve():
        raise UsageError("--output and --save-totals name the same file. Give each its own.")

    stored = [isinstance(source, Totals) or (is_path(source) and holds_totals(str(source))) for source in sources]
    if any(stored):
        totals = _stored_totals(sources, stored, reading.changed() | selection.changed() | measuring.changed())
    else:
        with running_on(take(Running, options).cluster, client):
            totals = make_totals(open_for_scoring(as_given(named), reading, selection, measuring), selection, measuring)
    result = answer(ask(totals, measuring, comparing))
    if writing.save_totals:
        totals.save(writing.save_totals)
    if writing.output:
        write_text(writing.output, result.render(writing.chosen_format))
    return result


def side_tables(selection: Selection, measuring: Measuring) -> list[Any]:
    return [*selection.tables, measuring.limit, measuring.tail_threshold]


def _stored_totals(sources: Sequence[Any], stored: Sequence[bool], changed: Mapping[str, Any]) -> Totals:
    if not all(stored):
        raise UsageError(
            "Totals and frames cannot be mixed. Save the frames' totals with --save-totals, and give those."
        )
    totals = merge_totals(*sources)
    made_with = vars(totals.convention) | totals.meaning
    for name, value in changed.items():
        if name not in ("metric", "by", "block") and (
            not isinstance(value, str | int | float) or made_with.get(name) != value
        ):
            raise UsageError(
                f"{flag(name)} changes the sums themselves, and totals are already summed. Score the frames with it."
            )
    return totals
