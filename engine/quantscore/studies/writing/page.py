"""A study's page: the verdict first, and then all that it rests on."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from quantscore.backtesting.arms import Arm, Blend, Fitted, Fitting
from quantscore.errors import counted, listing
from quantscore.frames.durations import Span
from quantscore.reporting.charts.style import Chart
from quantscore.reporting.layout import Grid, Heading, Part
from quantscore.reporting.notes import count_notes
from quantscore.reporting.page import Page, Section
from quantscore.reporting.provenance import inputs_listed
from quantscore.studies.judging.audit import Trigger
from quantscore.studies.judging.findings import Findings
from quantscore.studies.judging.wording import readings, sentence
from quantscore.studies.writing.caveats import caveats, choice_text, dates_of, extent
from quantscore.studies.writing.tables import Tabled, contrast_table
from quantscore.version import __version__

_MOST_SENTENCES = 4
_MOST_ARMS = 40


def opening(findings: Findings, triggers: Sequence[Trigger]) -> str:
    design, failed = findings.design, [one.name for one in findings.controls if one.passed is False]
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
        Section("What was compared", {}, list(_compared(findings))),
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


def _compared(findings: Findings) -> Iterator[Part]:
    design, evidence, plan, about = findings.design, findings.evidence, findings.design.plan, findings.design.about
    totals, dates, own = (
        evidence.totals(design.main, []),
        dates_of(evidence, design.main),
        findings.scores.row(0, named=True),
    )
    where = f", where {' and '.join(plan.rows.get(name, name) for name in about.rows)}" if about.rows else ""
    yield (
        f"Every arm is scored on the same {counted(own['rows'], 'row')}: "
        f"{counted(totals.table['substation'].n_unique(), 'substation')} and {counted(len(dates), 'day')}, "
        f"from {dates[0]} to {dates[-1]}{where}."
    )
    if plan.backtest:
        yield (
            f"A forecast is made every {plan.backtest.every.text} and reaches {plan.backtest.horizon.text} ahead. "
            f"A reading is visible {plan.data.telemetry_delay.text} after its period ends."
        )
    unit = "points, which are percent of capacity" if totals.convention.units == "points" else "the data's own units"
    yield (
        f"The score is twice the mean pinball loss over {counted(len(evidence.levels), 'level')} with "
        f"{about.weights} weights, in {unit}; lower is better. Intervals are {about.interval}, from "
        f"{about.resamples:,} resamples of whole blocks ({about.block}) with seed {about.seed}."
    )
    if about.holdout:
        yield f"Nothing from {about.holdout} on is scored: that is held out."
    yield Grid(["arm", "what it is"], [[name, _arm_text(findings, name)] for name in design.shown[:_MOST_ARMS]], 2)
    named = {
        one.rows.text: one.rows
        for one in design.all_estimates
        if not one.rows.injection and not one.written.harm and set(one.written.rows) & set(plan.rows)
    }
    definitions = [[name, sql] for name, sql in plan.rows.items()] + [
        [f"period {name}", one.text] for name, one in plan.periods.items()
    ]
    if definitions:
        yield Grid(["rows", "are"], definitions, 2)
    for text, rows in named.items():
        if len(found := dates_of(evidence, rows)) < len(dates) * 0.9:
            yield f"The rows of {text} come from {extent(found)}."
    for name, one in plan.injections.items():
        sizes, lengths = (
            listing(f"{100 * size:g}%" for size in one.sizes),
            listing(length.text for length in one.lengths),
        )
        yield (
            f"The injection {name} puts {one.kind}s of {sizes} of the day's median load, "
            f"{'scored for' if one.kind == 'step' else 'lasting'} {lengths}, into seeded copies of the data: "
            f"{one.episodes} at each substation for each size and length. Recovery is the share of the extra "
            f"loss of {design.references[name]} that an arm avoids; its intervals resample whole episodes."
        )


def _arm_text(findings: Findings, name: str) -> str:
    if not (tuned := findings.design.tuned.get(name)):
        return _described(findings.evidence.sources.arms[name])
    chosen = list(map(choice_text, findings.evidence.chosen(name).arms))
    among = f"The best by {tuned.written.metric} of {counted(len(tuned.candidates), 'setting')}"
    if tuned.cross_fit:
        return f"{among}, cross-fitted. " + (
            f"Both halves chose {chosen[0]}."
            if chosen[0] == chosen[1]
            else f"Even months get {chosen[0]}; odd months get {chosen[1]}."
        )
    return f"{among} on {tuned.rows.text}: {chosen[0]}."


def _described(arm: Arm) -> str:
    def setting(key: str, value: Any) -> str:
        shown = value.text if isinstance(value, Span) else listing(value) if isinstance(value, tuple) else value
        return key if value is True else f"{key} {'never' if value is None else shown}"

    def settings(given: Mapping[str, Any]) -> str:
        return f" ({listing(itertools.starmap(setting, given.items()))})" if given else ""

    source = arm.source
    if isinstance(source, Fitted):
        changed = {
            field.alias or key: value
            for key, field in Fitting.model_fields.items()
            if key not in ("model", "settings") and (value := getattr(source.keys, key)) != field.default
        }
        text = source.keys.model + settings(changed | source.keys.settings)
    else:
        text = (
            f"a blend of {listing(source.names)}" if isinstance(source, Blend) else f"the stored frame {source.frame}"
        )
    return ", then ".join(
        [
            text,
            *(
                stage.name + settings({key: value for key, value in stage if key in stage.model_fields_set})
                for stage in arm.stages
            ),
        ]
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
    yield "Keys are unique and complete, quantiles are finite, and the arms agree on actuals and capacities."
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
