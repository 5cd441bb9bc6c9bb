"""All that a study finds, before it is audited or put into words."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from quantscore.errors import UsageError
from quantscore.inference.estimates import estimates
from quantscore.studies.judging.controls import Checked, leakage_control, run_controls
from quantscore.studies.judging.verdict import Decided, decide
from quantscore.studies.measuring.contrasts import Measured, levels_for, measure
from quantscore.studies.measuring.evidence import Evidence
from quantscore.studies.measuring.leakage import Leakage, check_leakage
from quantscore.studies.planning.design import Design
from quantscore.studies.planning.registration import Standing
from quantscore.studies.planning.rules import Rule
from quantscore.studies.planning.scopes import at


@dataclass(frozen=True)
class Predicted:
    name: str
    says: str | None
    rule: Rule | None  # None where what it read is gone from the plan
    held: bool | None
    standing: str  # "as registered" or "post hoc"


@dataclass(frozen=True)
class Findings:
    evidence: Evidence
    standing: Standing
    measured: Mapping[str, Measured]
    leakage: Leakage
    controls: Sequence[Checked]

    @property
    def design(self) -> Design:
        return self.evidence.design

    @cached_property
    def tables(self) -> dict[str, pl.DataFrame]:
        return {name: one.for_rules for name, one in self.measured.items()}

    @cached_property
    def decided(self) -> Decided:
        return decide(self.design.outcomes, self.design.decision.otherwise, self.tables)

    @property
    def verdict(self) -> str:
        return "invalid" if self.leakage.leaks else self.decided.verdict

    @property
    def failed_controls(self) -> list[str]:
        return [one.name for one in self.controls if one.passed is False]

    @property
    def post_hoc(self) -> bool:
        """Of the verdict."""
        return self.is_post_hoc(self.design.deciding, "decision")

    def is_post_hoc(self, contrasts: Iterable[str], *keys: str) -> bool:
        """An added arm counts where a pattern takes it in, or where it may have cost the others some rows."""
        design, contrasts = self.design, list(contrasts)
        used = [one for name in contrasts for arm in design.estimates[name].arms for one in design.behind(arm)]
        if self.standing.is_post_hoc(*keys, *(f"contrasts.{name}" for name in contrasts), *map(design.key_of, used)):
            return True
        if not (added := {change.key for change in self.standing.changes if change.section == "arms"}):
            return False
        counts = self.evidence.totals(design.main, []).checks["arms"]
        return all(counts[arm]["unshared"] for arm in design.arms if design.key_of(arm) not in added)

    @cached_property
    def stop(self) -> bool | None:
        return self.design.stop.holds(self.tables) if self.design.stop else None

    @cached_property
    def scores(self) -> pl.DataFrame:
        """Of every arm, those of grids and the members of blends too, on the study's own rows."""
        arms = [*self.design.tuned, *self.evidence.sources.arms]
        with at("study"):
            return estimates(self.evidence.question(self.design.main, arms, ["score"]).without_pairs())

    def _as_registered(self, text: str) -> Rule | None:
        try:
            rule = self.design.rule(text, "registration")
        except UsageError:
            return None
        changed = {change.key for change in self.standing.changes}
        return None if any(f"contrasts.{name}" in changed for name in rule.contrasts) else rule

    @cached_property
    def registered_verdict(self) -> str | None:
        """Where the decision was changed, and the contrasts that it read were not: what it would have given."""
        registered = self.standing.registered
        if not registered or all(change.section != "decision" for change in self.standing.changes):
            return None
        rules = {key: self._as_registered(registered[f"decision.{key}"]) for key in registered["decision.order"]}
        usable = {key: rule for key, rule in rules.items() if rule}
        otherwise = registered.get("decision.otherwise", "inconclusive")
        return decide(usable, otherwise, self.tables).verdict if len(usable) == len(rules) else None

    @cached_property
    def predictions(self) -> list[Predicted]:
        """A registered one is judged as it was written, even if it has been changed or removed."""
        found = []
        for change in (one for one in self.standing.changes if one.section == "predictions" and one.registered):
            old = change.registered if isinstance(change.registered, dict) else {"holds_if": change.registered}
            rule = self._as_registered(old["holds_if"])
            found.append(
                Predicted(
                    change.key.partition(".")[2],
                    old.get("says") or old["holds_if"],
                    rule,
                    rule.holds(self.tables) if rule else None,
                    "as registered",
                )
            )
        for name, rule in self.design.predictions.items():
            late = self.is_post_hoc(rule.contrasts, f"predictions.{name}")
            found.append(
                Predicted(
                    name,
                    self.design.plan.predictions[name].says,
                    rule,
                    rule.holds(self.tables),
                    "post hoc" if late else "as registered",
                )
            )
        return found


def find(evidence: Evidence, standing: Standing, stored: Mapping[str, float]) -> Findings:
    design = evidence.design
    with at("study"):
        evidence.totals(design.main, [])  # with no rows at all, there is no study
    for name in design.tuned:
        with at(f"tuning.{name}"):
            evidence.chosen(name)
    levels, leakage = levels_for(evidence), check_leakage(evidence.sources)
    measured = {name: measure(evidence, estimate, levels[name]) for name, estimate in design.estimates.items()}
    controls = run_controls(evidence, {name: one.for_rules for name, one in measured.items()}, stored)
    return Findings(evidence, standing, measured, leakage, [leakage_control(leakage), *controls])
