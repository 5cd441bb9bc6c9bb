"""A study with every name in it looked up and every rule parsed. This needs no data, and does no work."""

import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np

from quantscore.backtesting.arms import Arm, Stored, resolve_arms
from quantscore.errors import UsageError, unknown
from quantscore.inference.contrasts import Pair, Ratio, parse_contrast, parse_ratio
from quantscore.studies.planning.plan import About, Contrast, Control, Decision, Outcome, PlanFile, Scope, Tuning
from quantscore.studies.planning.rules import Rule, Shape, parse_rule
from quantscore.studies.planning.scopes import SCORED_PERIOD, Rows, at, conditions_of, rows_of

Term = str | Pair | Ratio
CLEAN, AGAIN = " (clean)", " (again)"  # no arm of a plan can end so
_FIELDS = ("value", "lower", "upper", "rows", "blocks", "days")
PAIR_FIELDS = ("bound", "least", "most", "months", "months_won", "substations", "substations_won")


@dataclass(frozen=True)
class Estimate:
    """A contrast of the plan: one term, or one for each arm that a pattern matches."""

    key: str
    written: Contrast
    terms: Mapping[str, Term]  # by the arm that each is about
    pattern: str | None
    rows: Rows

    @property
    def arms(self) -> list[str]:
        return list(dict.fromkeys(arm for term in self.terms.values() for arm in arms_in(term)))

    @property
    def is_difference(self) -> bool:
        return isinstance(next(iter(self.terms.values())), tuple)

    @property
    def scale(self) -> tuple[object, ...]:
        """Contrasts with the same scale can share an axis."""
        return (
            type(next(iter(self.terms.values()))),
            self.written.metric,
            self.written.units,
            bool(self.written.recovery),
        )

    @property
    def shape(self) -> Shape:
        fields = [*_FIELDS, *PAIR_FIELDS * self.is_difference, *["chance"] * (self.written.bar is not None)]
        fields += ["substations_non_inferior"] * (self.written.margin is not None)
        return Shape(fields, (*filter(None, [self.pattern]), *self.rows.by))


@dataclass(frozen=True)
class Tuned:
    key: str
    written: Tuning
    candidates: tuple[str, ...]
    rows: Rows  # that it is chosen on

    @property
    def cross_fit(self) -> bool:
        return not self.written.period and not self.written.sizes


def arms_in(term: Term) -> tuple[str, ...]:
    return (term,) if isinstance(term, str) else term if isinstance(term, tuple) else (*term.top, *term.bottom)


class Design:
    def __init__(self, file: PlanFile) -> None:
        self.file, self.plan, plan = file, file.plan, file.plan
        for section, content in (("study", plan.study), ("contrasts", plan.contrasts), ("decision", plan.decision)):
            if not content:
                raise UsageError(
                    f"{section}: a study needs this section. `qs study new` writes a plan with all of them."
                )
        assert plan.study and plan.decision
        self.about: About = plan.study
        self.decision: Decision = plan.decision
        self.arms: dict[str, Arm] = resolve_arms(plan.arms, file.folder, None)
        self._check_sources()
        for name in plan.rows:
            with at(f"rows.{name}"):
                conditions_of(plan, [name])
        with at("study"):
            self.main = rows_of(plan, Scope())
        self.tuned = {name: self._tuned(name, written) for name, written in plan.tuning.items()}
        self.names = [*self.tuned, *self.arms]
        candidates = {arm for tuned in self.tuned.values() for arm in tuned.candidates}
        self.shown = sorted((arm for arm in self.names if arm not in candidates), key=self._place)
        self.baseline = self.arm(self.about.baseline or self.shown[0], "study.baseline")
        self.references = {name: self._reference(name) for name in plan.injections}
        self.estimates = {name: self._estimate(f"contrasts.{name}", one) for name, one in plan.contrasts.items()}
        written = [key for key in file.document["decision"] if key not in ("otherwise", "stop")]
        self.outcomes = {key: self._outcome(key) for key in written if getattr(plan.decision, key)}
        if not self.outcomes:
            raise UsageError('decision: it has no condition. Add one, such as supported = "C1.upper < 0".')
        self.stop = self._outcome("stop") if plan.decision.stop else None
        self.predictions = {
            name: self.rule(one.holds_if, f"predictions.{name}") for name, one in plan.predictions.items()
        }
        self.controls = {name: self._control(f"controls.{name}", one) for name, one in plan.controls.items()}
        self.deciding = list(dict.fromkeys(name for rule in self.outcomes.values() for name in rule.contrasts))

    def _check_sources(self) -> None:
        plan = self.plan
        if plan.backtest:
            self.file.for_backtest  # noqa: B018 (checks it)
        elif made := [name for name, arm in self.arms.items() if arm.stages or not isinstance(arm.source, Stored)]:
            raise UsageError(f"backtest: this section is needed, with data.load, to make arms.{made[0]}. Add both.")
        elif plan.injections or plan.data.simulate is not None:
            raise UsageError("backtest: this section is needed to simulate or inject. Add it.")
        for name, period in plan.periods.items():
            if self.about.holdout and period.first >= self.about.holdout:
                raise UsageError(
                    f"periods.{name}: it lies after study.holdout, which bars all scoring. Move one of them."
                )

    def _place(self, arm: str) -> int:
        """A tuned arm stands where its first candidate does."""
        return list(self.arms).index(self.tuned[arm].candidates[0] if arm in self.tuned else arm)

    def arm(self, name: str, key: str) -> str:
        with at(key):
            if name not in self.names:
                raise unknown("arm", name, self.names)
        return name

    def behind(self, arm: str) -> tuple[str, ...]:
        """It, and its candidates if it is tuned."""
        arm = arm.removesuffix(CLEAN)
        return arm, *(self.tuned[arm].candidates if arm in self.tuned else ())

    def key_of(self, arm: str) -> str:
        """The entry of the plan that makes an arm."""
        if arm in self.tuned:
            return self.tuned[arm].key
        return "arms." + max((name for name in self.plan.arms if f"{arm}__".startswith(f"{name}__")), key=len)

    def matching(self, patterns: Iterable[str], among: Sequence[str]) -> list[str]:
        """A name stands for that arm, or else for the arms of its grid; * stands for any text."""
        found: list[str] = []
        for pattern in patterns:
            glob = pattern if pattern in among or "*" in pattern else f"{pattern}__*"
            if not (own := [name for name in among if fnmatch.fnmatchcase(name, glob)]):
                raise unknown("arm", pattern, dict.fromkeys(name.partition("__")[0] for name in among))
            found += own
        return list(dict.fromkeys(found))

    def rule(self, text: str, key: str) -> Rule:
        with at(key):
            return parse_rule(text, {name: estimate.shape for name, estimate in self.estimates.items()})

    def _outcome(self, key: str) -> Rule:
        outcome: Outcome = getattr(self.decision, key)
        return self.rule(outcome.when, f"decision.{key}")

    def _tuned(self, name: str, written: Tuning) -> Tuned:
        with at(key := f"tuning.{name}"):
            if name in self.arms:
                raise UsageError("an arm has this name. Give that arm a grid, or the tuned arm another name.")
            candidates = self.matching(written.among or [name], list(self.arms))
            if len(candidates) < 2:
                raise UsageError(f"there is only {candidates[0]} to choose from. Name a grid or several arms in among.")
            if written.period and (written.period == SCORED_PERIOD or SCORED_PERIOD not in self.plan.periods):
                raise UsageError(
                    "it would be scored on the rows that chose it. Tune on one period, and add periods.score."
                )
            injection = self._injection(written.injection) if written.injection or written.sizes else None
            rows = rows_of(self.plan, Scope(rows=written.rows, period=written.period, injection=injection))
            if injection:
                sizes = set(self.plan.injections[injection].sizes)
                if not set() < set(written.sizes) < sizes:
                    raise UsageError(f"sizes must be some of {sorted(sizes)}, and leave at least one to test on.")
                rows = rows.also(f"size IN ({_numbers(written.sizes)})", f"sizes {_numbers(written.sizes)}")
            return Tuned(key, written.model_copy(update={"injection": injection}), tuple(candidates), rows)

    def _injection(self, name: str | None) -> str:
        if name is None and len(self.plan.injections) != 1:
            raise UsageError(
                "say which injection this is about. Add one under [injections], and name it if there are several."
            )
        if name is not None and name not in self.plan.injections:
            raise unknown("injection", name, self.plan.injections)
        return name or next(iter(self.plan.injections))

    def _reference(self, injection: str) -> str:
        key = f"injections.{injection}.reference"
        name = self.arm(self.plan.injections[injection].reference or self.baseline, key)
        if name in self.tuned and self.tuned[name].written.sizes:
            raise UsageError(f"{key}: {name} is itself chosen on injected data. Name another arm.")
        return name

    def rows(self, scope: Scope, arms: Iterable[str]) -> Rows:
        """An arm that was chosen on some injected sizes is scored on the others only."""
        rows = rows_of(self.plan, scope)
        tuned = [self.tuned[arm].written for arm in arms if arm in self.tuned]
        if used := sorted({size for one in tuned if one.injection == rows.injection for size in one.sizes}):
            left = [size for size in self.plan.injections[str(rows.injection)].sizes if size not in used]
            return rows.also(f"size NOT IN ({_numbers(used)})", f"size {_numbers(left)}")
        return rows

    def _estimate(self, key: str, written: Contrast) -> Estimate:
        with at(key):
            text, scope = str(written.of or written.recovery or written.harm), written
            patterns = set(re.findall(r"[^\s()]*\*[^\s()]*", text))
            if len(patterns) > 1:
                raise UsageError("it has two different patterns. Keep one.")
            pattern = next(iter(patterns), None)
            texts = (
                {arm: text.replace(pattern, arm) for arm in self.matching([pattern], self.names)}
                if pattern
                else {"": text}
            )
            terms: dict[str, Term]
            if written.of is not None:
                terms = {arm: self._term(own) for arm, own in texts.items()}
            else:
                injection = self._injection(written.injection)
                reference, arms = self.references[injection], [self._own(own) for own in texts.values()]
                clean = reference + CLEAN
                terms = {
                    arm: (arm, reference) if written.harm else Ratio((arm, clean), (reference, clean), True)
                    for arm in arms
                }
                scope = written.model_copy(
                    update={"injection": None, "block": written.block or "day"}
                    if written.harm
                    else {"injection": injection}
                )
            terms = {
                arm or arms_in(term)[0]: term
                for arm, term in terms.items()
                if not pattern or isinstance(term, str) or len(set(arms_in(term)[:2])) > 1
            }
            if not terms:
                raise UsageError(f"'{pattern}' matches only the arm that it is set against. Widen it.")
            estimate = Estimate(key, written, terms, pattern, self.main)
            if written.margin is not None and not estimate.is_difference:
                raise UsageError("a margin is about a difference between two arms. Leave it out.")
            if written.bar is not None and isinstance(next(iter(terms.values())), Ratio):
                raise UsageError("a ratio has no chance of passing a bar. Leave bar out, and judge it by its bounds.")
            rows = self.rows(scope, estimate.arms)
            return replace(estimate, rows=self._quiet(rows, injection) if written.harm else rows)

    def _own(self, text: str) -> str:
        if text.strip() not in self.names:
            raise unknown("arm", text, self.names)
        return text.strip()

    def _term(self, text: str) -> Term:
        if "/" in text:
            return parse_ratio(text, self.names)
        if text.strip() in self.names or not re.search("[-−]", text):
            return self._own(text)
        for side in re.split(r"\s+[-−]\s+", text) if re.search(r"\s[-−]\s", text) else ():
            self._own(side)
        return parse_contrast(text, self.names)

    def scored_days(self) -> tuple[date, date]:
        """The first and last day on which a backtest's forecasts are scored."""
        plan, period = self.file.for_backtest, self.plan.periods.get(SCORED_PERIOD)
        first, last = (
            np.datetime64(time, "us").astype("M8[D]").item() for time in (plan.first_origin, plan.last_origin)
        )
        first += timedelta(1)
        return (max(first, period.first), min(last, period.last)) if period else (first, last)

    def _quiet(self, rows: Rows, injection: str) -> Rows:
        if not (count := self.plan.injections[injection].quiet_days):
            return replace(rows, words=(*rows.words, "undisturbed days"))
        first, last = self.scored_days()
        days = np.sort(np.random.default_rng(self.about.seed).permutation(max((last - first).days + 1, 1))[:count])
        dates = ", ".join(f"DATE '{first + timedelta(int(day))}'" for day in days)
        return rows.also(f"date IN ({dates})", f"{len(days)} quiet days")

    def _control(self, key: str, written: Control) -> Estimate | Rule:
        if key == "controls.leakage":
            raise UsageError(f"{key}: the leakage control always runs. Give this one another name.")
        if written.known_answer is not None:
            return self.rule(written.known_answer, f"{key}.known_answer")
        if written.placebo is not None:
            if not (estimate := self._estimate(key, Contrast(of=written.placebo, rows=written.rows))).is_difference:
                raise UsageError(f"{key}.placebo: give a difference that should be about zero, as 'A - B'.")
            return estimate
        arm = self.arm(str(written.reproduce), f"{key}.reproduce")
        estimate = self._estimate(key, Contrast(of=arm, rows=written.rows))
        if written.stored is not None:
            return estimate
        if arm in self.tuned or isinstance(self.arms[arm].source, Stored):
            raise UsageError(
                f"{key}: {arm} is not a model or a blend, so it cannot be made again. Give stored, its score."
            )
        return replace(estimate, terms={arm: (arm + AGAIN, arm)})

    @property
    def all_estimates(self) -> list[Estimate]:
        return [*self.estimates.values(), *(one for one in self.controls.values() if isinstance(one, Estimate))]


def _numbers(values: Iterable[float]) -> str:
    return ", ".join(map(repr, values))
