"""Whether the machinery gives the answers that are known beforehand."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from quantscore.backtesting.plan import located
from quantscore.errors import UsageError, counted, listing
from quantscore.studies.judging.earlier import Subject, read_earlier
from quantscore.studies.judging.wording import figure, readings
from quantscore.studies.measuring.contrasts import measure
from quantscore.studies.measuring.evidence import Evidence
from quantscore.studies.measuring.leakage import Leakage
from quantscore.studies.planning.design import Design
from quantscore.studies.planning.plan import Scope
from quantscore.studies.planning.rules import Rule
from quantscore.studies.planning.scopes import rows_of


@dataclass(frozen=True)
class Checked:
    name: str
    kind: str
    passed: bool | None  # None where it could not be run
    finding: str


def stored_scores(design: Design) -> dict[str, float]:
    """The score that each control of reproduction is to match, where the plan gives or names one."""
    scores = {}
    for name, control in design.plan.controls.items():
        if isinstance(stored := control.stored, str):
            subject = Subject(str(control.reproduce), "score", rows_of(design.plan, Scope(rows=control.rows)).text)
            if not (number := read_earlier(located(design.file.folder, stored)).get(subject)) or number.value is None:
                raise UsageError(
                    f"controls.{name}.stored: {stored} has no score of {subject.term} on {subject.rows}. Give "
                    f"the number itself."
                )
            stored = number.value
        if stored is not None:
            scores[name] = stored
    return scores


def leakage_control(leakage: Leakage) -> Checked:
    if leakage.leaks:
        finding = listing((f"{arm} sees the future: {sign}" for arm, sign in leakage.leaks.items()), 5) + "."
    elif leakage.rows:
        finding = (
            f"With all that was not visible at {leakage.origin} scrambled at {listing(leakage.substations)}, none "
            f"of {counted(leakage.rows, 'forecast')} changed."
        )
    else:
        return Checked("leakage", "leakage", None, "No forecast could be made again, so none could be checked.")
    unchecked = f" Not checked: {listing(leakage.unchecked, 5)}." if leakage.unchecked else ""
    return Checked("leakage", "leakage", not leakage.leaks, finding + unchecked)


def run_controls(
    evidence: Evidence, tables: Mapping[str, pl.DataFrame], stored: Mapping[str, float]
) -> Iterator[Checked]:
    """A control of the plan that has nothing to go by has failed."""
    design = evidence.design
    for name, control in design.controls.items():
        written = design.plan.controls[name]
        if isinstance(control, Rule):
            yield Checked(
                name, "known answer", bool(control.holds(tables)), f"{control.text}: {readings(control, tables)}."
            )
            continue
        kind, measured = (
            "placebo" if written.placebo else "reproduction",
            measure(evidence, control, design.about.level, ["value"]),
        )
        if not measured.table["value"].count():
            yield Checked(name, kind, False, measured.problem)
            continue
        worst = measured.table.sort(pl.col("value").abs()).row(-1, named=True)
        gap, where = worst["value"] - stored.get(name, 0), f" on {control.rows.text}" if written.rows else ""
        if name in stored:
            finding = (
                f"{written.reproduce} scores {figure(worst['value'])}{where} against the stored "
                f"{figure(stored[name])}, a gap of {figure(gap, True)}"
            )
        elif written.placebo:
            finding = f"{worst['term']} is {figure(gap, True)}{where}"
        else:
            finding = f"Fitted again, {written.reproduce} moves by {figure(gap, True)}{where}"
        yield Checked(name, kind, abs(gap) <= (written.within or 0), f"{finding}; {written.within:g} is allowed.")
