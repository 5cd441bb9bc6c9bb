"""Signs that a result needs a second look. Each is computed and listed, whether it fires or not."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from quantscore.backtesting.arms import Arm, Blend, Fitted
from quantscore.errors import counted
from quantscore.studies.judging.earlier import Number, Subject
from quantscore.studies.judging.findings import Findings
from quantscore.studies.judging.robustness import leave_each_out
from quantscore.studies.judging.wording import figure, label, slice_text
from quantscore.studies.measuring.contrasts import measure

FEW_DAYS = 28
_MOST_TOLD = 3


@dataclass(frozen=True)
class Trigger:
    name: str
    sign: str
    fired: bool
    finding: str


def audit(findings: Findings, earlier: Mapping[Subject, Number] | None) -> list[Trigger]:
    design, robustness, widths = findings.design, leave_each_out(findings), list(_widths(findings, earlier or {}))
    left_out = " and ".join(
        f"each of {counted(count, kind)}" if tried == count else f"{tried} of {counted(count, kind)}"
        for kind, (tried, count) in robustness.tried.items()
    )
    rivals, scores = (
        list(_rivals(findings.evidence.sources.arms)),
        dict(findings.scores.select("arm", "value").iter_rows()),
    )
    directions = list(_directions(findings))
    return [
        _trigger("control_failed", "A control failed", findings.failed_controls),
        _trigger(
            "prediction_failed",
            "A result contradicts its prediction",
            list(dict.fromkeys(one.name for one in findings.predictions if one.held is False)),
            "" if findings.predictions else "the plan predicts nothing",
        ),
        _trigger(
            "opposite_ways",
            "Score and median error point opposite ways",
            [text for opposed, text in directions if opposed],
            f"{counted(len(directions), 'difference')} compared",
        ),
        _trigger(
            "fragile",
            "Leaving out one month or substation flips the sign or the verdict, or halves the gain",
            robustness.upsets,
            f"{left_out or 'nothing'} left out in turn",
        ),
        _trigger(
            "worse_than_its_part",
            "A blend is worse than a member, or an arm worse than a copy with fewer inputs",
            [
                f"{whole} scores {figure(scores[whole] - scores[part])} more than {part}"
                for whole, part in sorted(rivals, key=lambda pair: scores[pair[1]] - scores[pair[0]])
                if scores[whole] > scores[part] * (1 + 1e-9)
            ],
            f"{counted(len(rivals), 'such pair')} compared",
        ),
        _trigger(
            "width_changed",
            "An interval is under half or over twice as wide as in the earlier result",
            [f"{name} is {figure(ratio)} times as wide" for name, ratio in widths if not 0.5 <= ratio <= 2],
            "the plan names no earlier result"
            if earlier is None
            else f"{counted(len(widths), 'interval')} in common with it",
        ),
        _trigger(
            "unreplicated",
            "Later work rests on this unreplicated result",
            ["the plan says so"] * design.about.later_work_rests_on_this,
        ),
        _trigger(
            "unresolvable_bound",
            "A bound is narrower than the data can resolve",
            list(dict.fromkeys(_unresolvable(findings))),
        ),
        _trigger("few_days", f"A slice rests on under {FEW_DAYS} days", list(_few_days(findings))),
    ]


def _trigger(name: str, sign: str, cases: Sequence[str], otherwise: str = "") -> Trigger:
    more = f"; and {len(cases) - _MOST_TOLD:,} more" if len(cases) > _MOST_TOLD else ""
    return Trigger(name, sign, bool(cases), "; ".join(cases[:_MOST_TOLD]) + more if cases else otherwise)


def _directions(findings: Findings) -> Iterator[tuple[bool, str]]:
    """Of the differences in score that decide, or else of all."""
    scored = {
        name: one
        for name, one in findings.measured.items()
        if one.estimate.is_difference and one.estimate.written.metric == "score" and one.table.height
    }
    for name in (
        ([name for name in scored if name in findings.design.deciding] or scored)
        if 0.5 in findings.evidence.levels
        else ()
    ):
        whole = scored[name]
        estimate = replace(whole.estimate, written=whole.estimate.written.model_copy(update={"metric": "mae"}))
        errors = measure(findings.evidence, estimate, whole.level, ["value"]).table["value"]
        for row, error in zip(whole.table.iter_rows(named=True), errors, strict=True):
            which = " ".join(filter(None, [name, label(whole, row)]))
            yield (
                (row["value"] or 0) * (error or 0) < 0,
                f"{which} is {figure(row['value'], True)} in score and {figure(error, True)} in mae",
            )


def _rivals(arms: Mapping[str, Arm]) -> Iterator[tuple[str, str]]:
    """Each arm with each that it should be no worse than."""
    return ((whole, part) for whole, part in itertools.permutations(arms, 2) if _is_part(arms[part], arms[whole]))


def _is_part(part: Arm, whole: Arm) -> bool:
    less, more = part.source, whole.source
    if isinstance(more, Blend):
        return part in more.members or (
            isinstance(less, Blend) and set(less.members) < set(more.members) and part.stages == whole.stages
        )
    if not (
        isinstance(less, Fitted)
        and isinstance(more, Fitted)
        and {*less.groups, *less.variables} < {*more.groups, *more.variables}
    ):
        return False
    inputs = {"added", "without", *([] if less.variables else ["ensemble"])}
    return part.stages == whole.stages and less.keys.model_dump(exclude=inputs) == more.keys.model_dump(exclude=inputs)


def _widths(findings: Findings, earlier: Mapping[Subject, Number]) -> Iterator[tuple[str, float]]:
    for name, one in findings.measured.items():
        rows = one.estimate.rows
        for row in one.table.drop_nulls(["lower", "upper"]).iter_rows(named=True):
            before = earlier.get(Subject(row["term"], one.estimate.written.metric, rows.text, slice_text(row, rows.by)))
            if before and before.width:
                yield " ".join(filter(None, [name, label(one, row)])), (row["upper"] - row["lower"]) / before.width


def _unresolvable(findings: Findings) -> Iterator[str]:
    """Even a difference of exactly zero would not pass such a bound."""
    design = findings.design
    rules = [*design.outcomes.values(), *design.predictions.values(), *filter(None, [design.stop])]
    bounds = [pair for rule in rules for pair in rule.thresholds]
    bounds += [(name, one.written.margin) for name, one in design.estimates.items() if one.written.margin]
    for name, bound in bounds:
        one = findings.measured[name]
        reach = one.table.select(((pl.col("upper") - pl.col("lower")) / 2).max()).item()
        if one.estimate.is_difference and bound and reach and reach > abs(bound):
            yield f"{name} is held to {bound:g}, but is known only to within {figure(reach)}"


def _few_days(findings: Findings) -> Iterator[str]:
    for name, one in findings.measured.items():
        if not one.table.height:
            yield f"{name} has no rows"
        elif (row := one.table.sort("days").row(0, named=True))["days"] < FEW_DAYS:
            yield (
                f"{' '.join(filter(None, [name, slice_text(row, one.estimate.rows.by)]))} rests on "
                f"{counted(row['days'], 'day')}"
            )
