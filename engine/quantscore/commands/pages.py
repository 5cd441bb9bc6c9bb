"""`qs.report`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from quantscore.commands.scoring import side_tables
from quantscore.commands.signatures import with_options
from quantscore.errors import DataError, UsageError
from quantscore.forks import safe_after_fork
from quantscore.frames.forecasts import as_given, name_sources
from quantscore.frames.sources import input_files, is_path
from quantscore.inference.question import ask
from quantscore.options import (
    REPORT_OPTIONS,
    Comparing,
    Measuring,
    Publishing,
    Reading,
    Selection,
    reject_unknown,
    take,
)
from quantscore.output import protect
from quantscore.reporting.provenance import command_for
from quantscore.reporting.report import Report, build, default_variable, wider_measuring, with_classes
from quantscore.reporting.result import answer
from quantscore.scoring.metrics import default_names
from quantscore.scoring.scorer import make_totals, open_for_scoring, slice_keys
from quantscore.scoring.totals import Totals, holds_totals


@safe_after_fork
@with_options(*REPORT_OPTIONS)
def report(*frames: Any, **options: Any) -> Report:
    """Score forecasts as `qs.score` does, and show on one page where each wins, loses and is miscalibrated.

    The page is written to `output`, as HTML or, if that ends in .md, as Markdown with SVG files beside it. The
    returned report has the `result` and the Altair `charts`.
    """
    reject_unknown(options, REPORT_OPTIONS)
    reading, selection, measuring = take(Reading, options), take(Selection, options), take(Measuring, options)
    comparing, publishing = take(Comparing, options), take(Publishing, options)
    groups = measuring, selection, comparing, reading, publishing
    named, target = name_sources(frames), Path(publishing.output) if publishing.output else None
    sources = [source for _, source, _ in named]
    if any(isinstance(source, Totals) or (is_path(source) and holds_totals(str(source))) for source in sources):
        raise UsageError(
            "A report draws single forecasts, which totals do not hold. "
            "Give the frames, or use qs.score(totals).charts()."
        )
    if target and target.suffix.lower() not in (".html", ".htm", ".md"):
        raise UsageError(f"--output is {target}. Give a name that ends in .html or .md.")
    if any(name.lower().startswith("median_width") for name in measuring.metric):
        raise UsageError("A report is drawn from block totals, and a median has none. Use width, or `qs score`.")
    every_source = [*sources, *side_tables(selection, measuring)]
    for path in (target, publishing.save_totals):
        protect(path, input_files(every_source))

    by, chosen = slice_keys(measuring), publishing.against
    inputs = open_for_scoring(
        as_given(named), reading, selection, replace(measuring, by=(*by, *filter(None, [chosen])))
    )
    inputs, variable = with_classes(inputs, chosen or default_variable(inputs))
    try:
        totals = make_totals(inputs, selection, wider_measuring(inputs, measuring, by, variable))
    except DataError as error:
        if chosen or f"disagree about {variable}" not in str(error):
            raise
        variable = None  # each arm has a temperature of its own, and nobody asked for it
        totals = make_totals(inputs, selection, wider_measuring(inputs, measuring, by, None))
    asked = replace(measuring, metric=measuring.metric or tuple(default_names(inputs.levels)), by=by or ("none",))
    command = command_for(named, {name: value for group in groups for name, value in group.changed().items()})
    made = build(answer(ask(totals, asked, comparing)), inputs, variable, every_source, command)
    if publishing.save_totals:
        totals.save(publishing.save_totals)
    if target:
        made.page.write(target)
    return made
