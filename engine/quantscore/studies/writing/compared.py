"""In words: which arms a study compared, and on which rows."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from quantscore.backtesting.arms import Arm, Blend, Fitted, Fitting
from quantscore.errors import counted, listing
from quantscore.frames.durations import Span
from quantscore.reporting.layout import Grid, Part
from quantscore.studies.judging.findings import Findings
from quantscore.studies.writing.caveats import choice_text, dates_of, extent

_MOST_ARMS = 40


def compared(findings: Findings) -> Iterator[Part]:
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
