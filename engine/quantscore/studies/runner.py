"""A plan to a verdict."""

import logging
import shlex
from pathlib import Path

from quantscore.backtesting.cache import Cache
from quantscore.backtesting.plan import located
from quantscore.errors import UsageError
from quantscore.frames.sources import input_files
from quantscore.output import sole_writer
from quantscore.studies.judging.audit import audit
from quantscore.studies.judging.controls import stored_scores
from quantscore.studies.judging.earlier import read_earlier
from quantscore.studies.judging.findings import find
from quantscore.studies.measuring.evidence import Evidence
from quantscore.studies.measuring.rehearsal import rehearse
from quantscore.studies.measuring.sources import Sources
from quantscore.studies.planning.design import Design
from quantscore.studies.planning.exhibits import exhibits_of, injected_arms
from quantscore.studies.planning.plan import PlanFile
from quantscore.studies.planning.registration import note_run, now, standing
from quantscore.studies.writing.figures import draw
from quantscore.studies.writing.page import build_page
from quantscore.studies.writing.result import Study, first_result_in, result_files
from quantscore.studies.writing.tables import arm_table


def run_study(file: PlanFile, folder: Path, cache: Cache, write: bool) -> Study:
    """Frames go into `folder`, and with `write` the result too."""
    design = Design(file)
    exhibits, stored, about = exhibits_of(design), stored_scores(design), design.about
    earlier = read_earlier(located(file.folder, about.earlier)) if about.earlier else None
    with sole_writer(folder):
        first_result = first_result_in(folder, file)
        registration, sources = standing(file, first_result), Sources(design, cache)
        named = (about.earlier, *(one.stored for one in design.plan.controls.values()))
        _protect(folder, [*sources.inputs, *(sources.path(name) for name in named if isinstance(name, str))])
        evidence = Evidence(sources, injected_arms(design, exhibits))
        rehearse(evidence, exhibits)
        sources.make(folder / "frames")
        findings = find(evidence, registration, stored)
        note_run(file)
        triggers, tables = audit(findings, earlier), [arm_table(evidence, one) for one in exhibits.tables]
        charts = {f"{index + 1}_{one.written.chart}": draw(findings, one) for index, one in enumerate(exhibits.figures)}  # type: ignore[union-attr]
        command = (
            shlex.join(["qs", "study", "run", str(file.path), "--output", str(folder) if write else "out"])
            if file.path
            else "qs.study(plan)  # with the plan that result.json holds"
        )
        study = Study(
            findings,
            triggers,
            tables,
            build_page(findings, triggers, tables, charts, command),
            time := now(),
            first_result or time,
        )
        if write and (kept := study.write(folder)):
            logging.getLogger("quantscore").info("The earlier result is now in %s.", kept)
        return study


def _protect(folder: Path, inputs: list[str]) -> None:
    taken = [path.resolve() for path in result_files(folder)]
    for file in input_files(inputs):
        if any(Path(file).resolve().is_relative_to(path) for path in taken):
            raise UsageError(
                f"{file} is one of the inputs, and the result would take its place. Choose another --output."
            )
