"""A study's page: the verdict first, and then all that it rests on."""

import json
from collections.abc import Iterator, Mapping, Sequence

from quantscore.errors import listing
from quantscore.reporting.charts.style import Chart
from quantscore.reporting.layout import Grid, Heading, Part
from quantscore.reporting.notes import count_notes
from quantscore.reporting.page import Page, Section
from quantscore.reporting.provenance import CHECKS_PASSED, inputs_listed
from quantscore.studies.judging.audit import Trigger
from quantscore.studies.judging.findings import Findings
from quantscore.studies.judging.wording import readings, sentence
from quantscore.studies.writing.caveats import caveats
from quantscore.studies.writing.compared import compared
from quantscore.studies.writing.tables import Tabled, contrast_table
from quantscore.version import __version__

_MOST_SENTENCES = 4


def opening(findings: Findings, triggers: Sequence[Trigger]) -> str:
    design, failed = findings.design, findings.failed_controls
    verdict = f"Verdict: {findings.verdict}{' (post hoc)' * findings.post_hoc}."
    if leaks := findings.leakage.leaks:
        return (
            f"{verdict} The leakage control failed: {listing(leaks, 5)} can see the future, so no number below "
            f"can be trusted."
        )
    outcome = (
        getattr(design.decision, findings.decided.key) if findings.decided.held.get(findings.decided.key) else None
    )
    said = [verdict, *([outcome.means] if outcome and outcome.means else [])]
    said += [sentence(findings.measured[name]) for name in design.deciding[:_MOST_SENTENCES]]
    if findings.registered_verdict:
        said.append(f"By the rule as registered, the verdict is {findings.registered_verdict}.")
    if failed:
        said.append(f"The control{'s' * (len(failed) > 1)} {listing(failed)} failed.")
    if findings.stop and design.decision.stop:
        said.append(f"The stop rule holds. {design.decision.stop.means or ''}".strip())
    fired = sum(one.fired for one in triggers)
    return " ".join([*said, f"{fired or 'None'} of {len(triggers)} audit triggers fired."])


def build_page(
    findings: Findings,
    triggers: Sequence[Trigger],
    tables: Sequence[Tabled],
    charts: Mapping[str, Chart | None],
    command: str,
) -> Page:
    design = findings.design
    others = [name for name in design.estimates if name not in design.deciding]
    missing = [
        f"These rows hold nothing to draw for {name}."
        for name, chart in charts.items()
        if chart is None and design.plan.figures
    ]
    sections = [
        Section("Verdict", {}, list(_verdict(findings))),
        Section("What was compared", {}, list(compared(findings))),
        Section("Predictions", {}, list(_predictions(findings))),
        Section("Arms", {}, [part for table in tables for part in table.parts]),
        *([Section("Other contrasts", {}, contrast_table(findings, others))] if others else []),
        Section("Figures", {name: chart for name, chart in charts.items() if chart is not None}, missing),
        Section("Checks, controls and audit triggers", {}, list(_checks(findings, triggers))),
        Section("Caveats", {}, list(caveats(findings)) or ["None was found, and the plan names none."]),
        Section("Inputs", {}, list(_inputs(findings))),
    ]
    return Page(design.about.title or design.about.question, opening(findings, triggers), sections, command)


def _verdict(findings: Findings) -> Iterator[Part]:
    design, decided, answers = findings.design, findings.decided, {True: "yes", False: "no", None: "cannot be judged"}
    if design.about.title:
        yield f"The question: {design.about.question}"
    lines = [[key.replace("_", " "), rule.text, answers[decided.held[key]]] for key, rule in design.outcomes.items()]
    lines.append(
        [
            design.decision.otherwise.replace("_", " "),
            "none of the above",
            answers[all(held is False for held in decided.held.values())],
        ]
    )
    lines += [["stop", design.stop.text, answers[findings.stop]]] if design.stop else []
    yield Grid(["verdict", "condition; the first that holds decides", "holds"], lines, 3)
    yield from contrast_table(findings, design.deciding)
    if any(
        findings.measured[name].level > design.about.level and not design.estimates[name].written.level
        for name in design.deciding
    ):
        yield (
            f"Comparisons that are judged together share one chance of {100 - design.about.level:g}% to miss, so "
            f"each has a wider interval."
        )


def _predictions(findings: Findings) -> Iterator[Part]:
    standing, answers = findings.standing, {True: "held", False: "failed", None: "cannot be judged"}
    if standing.time:
        unchanged = "" if standing.changes or standing.void else " Nothing has changed since."
        yield (
            f"Registered on {standing.time.replace('T', ' at ').replace('Z', ' UTC')}, with the fingerprint "
            f"{str(standing.fingerprint)[:16]}.{unchanged}"
        )
    if standing.void:
        yield f"{standing.void} All of it is therefore post hoc."
    lines = [
        [
            one.name,
            f"{one.says} ({one.rule.text})"
            if one.says and one.rule and one.says != one.rule.text
            else str(one.says or (one.rule and one.rule.text)),
            one.standing,
            answers[one.held],
            readings(one.rule, findings.tables) if one.rule else "its contrasts have changed",
        ]
        for one in findings.predictions
    ]
    yield (
        Grid(["prediction", "says", "standing", "outcome", "because"], lines, 5)
        if lines
        else "The plan predicts nothing."
    )
    if standing.changes:
        changes = [
            [
                one.key,
                *(
                    "(absent)" if value is None else json.dumps(value, ensure_ascii=False)
                    for value in (one.registered, one.now)
                ),
            ]
            for one in standing.changes
        ]
        yield from (Heading("Post hoc: changed since registration"), Grid(["key", "registered", "now"], changes, 3))


def _checks(findings: Findings, triggers: Sequence[Trigger]) -> Iterator[Part]:
    standing, answers = findings.standing, {True: "passed", False: "FAILED", None: "not run"}
    yield CHECKS_PASSED
    counts = findings.evidence.totals(findings.design.main, []).checks["arms"]
    yield from (
        note.replace("--where", "the plan").replace("--exclude", "the plan's events") for note in count_notes(counts)
    )
    lines = [
        [
            one.name + " (post hoc)" * any(change.key == f"controls.{one.name}" for change in standing.changes),
            one.kind,
            answers[one.passed],
            one.finding,
        ]
        for one in findings.controls
    ]
    yield Grid(["control", "kind", "outcome", "finding"], lines, 4)
    yield Grid(
        ["audit trigger", "fired", "finding"],
        [[one.sign, "FIRED" if one.fired else "no", one.finding] for one in triggers],
        3,
    )


def _inputs(findings: Findings) -> Iterator[Part]:
    file, sources = findings.design.file, findings.evidence.sources
    simulated = file.plan.data.simulate
    yield (
        f"Made with quantscore {__version__}. totals.parquet holds the block totals of every arm, and totals/ "
        f"those of each contrast."
    )
    if simulated is not None:
        yield (
            f"The network is simulated with "
            f"{listing(f'{key} {value}' for key, value in simulated.items()) if simulated else 'the defaults'}."
        )
    yield from list(inputs_listed([*filter(None, [file.path]), *(sources.inputs if simulated is None else ())]))[1:]
