"""The whole plan file: a backtest's sections, and those that ask a question of its arms. docs/plans.md lists them."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    model_validator,
)

from quantscore.backtesting.plan import Backtest, Data, Plan, Section, at_key, in_plan, read_toml
from quantscore.backtesting.simulated import with_defaults
from quantscore.frames.durations import DAY, Duration, Span
from quantscore.options import MAX_RESAMPLES

MAX_EPISODES = 2000  # at one substation
Verdict = Literal["supported", "partly_supported", "small_gain", "not_supported", "refuted", "inconclusive"]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
Percent = Annotated[float, Field(gt=50, lt=100)]
Draws = Annotated[int, Field(ge=1, le=MAX_RESAMPLES)]
Day = Annotated[date, Field(ge=date(1900, 1, 1), le=date(2199, 12, 31))]


def _short_for(key: str) -> BeforeValidator:
    """A table of which only one key is needed may be written as that key's text."""
    return BeforeValidator(lambda given: {key: given} if isinstance(given, str) else given)


def _identifier(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("a name here is made of letters, digits and _, and starts with a letter")
    return name


Name = Annotated[str, AfterValidator(_identifier)]


class About(Section):
    question: Annotated[str, Field(min_length=1)]
    title: str | None = None
    baseline: str | None = None
    holdout: Day | None = None
    rows: Names = ()
    conditions: str | None = None
    block: str = "month"
    weights: Literal["equal", "mass"] = "equal"
    interval: Literal["calibrated", "percentile"] = "calibrated"
    level: Percent = 95.0
    resamples: Draws = 20_000
    seed: NonNegativeInt = 0
    earlier: str | None = None
    later_work_rests_on_this: bool = False
    caveats: Names = ()


class Period(Section):
    first: Day = Field(alias="from")
    last: Day = Field(alias="to")
    months: Literal["all", "odd", "even"] = "all"

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.last < self.first:
            raise ValueError("it ends before it starts. Swap from and to")
        return self

    @property
    def sql(self) -> str:
        parity = "" if self.months == "all" else f" AND month_of_year % 2 = {int(self.months == 'odd')}"
        return f"valid_time >= '{self.first}' AND valid_time < '{self.last + timedelta(1)}'{parity}"

    @property
    def text(self) -> str:
        return f"{'' if self.months == 'all' else f'the {self.months} months of '}{self.first} to {self.last}"


class Scope(Section):
    """Which rows a number is about, and how they are sliced and resampled."""

    rows: Names = ()
    period: str | None = None
    injection: str | None = None
    by: Names = ()
    block: str | None = None
    units: Literal["points", "load"] | None = None
    limit: float | None = None
    limit_fraction: PositiveFloat = 0.9
    tail_threshold: float | None = None


class Contrast(Scope):
    of: str | None = None
    recovery: str | None = None
    harm: str | None = None
    metric: str = "score"
    level: Percent | None = None
    bar: float | None = None
    margin: float | None = None
    says: str | None = None

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if sum(subject is not None for subject in (self.of, self.recovery, self.harm)) != 1:
            raise ValueError('give exactly one of of, recovery and harm, such as of = "new - old"')
        return self


class Tuning(Section):
    among: Names = ()
    metric: str = "score"
    rows: Names = ()
    period: str | None = None
    injection: str | None = None
    sizes: tuple[PositiveFloat, ...] = ()


class Injection(Section):
    kind: Literal["offset", "step"] = "offset"
    sizes: Annotated[tuple[Annotated[float, Field(gt=0, le=10)], ...], Field(min_length=1)]
    lengths: Annotated[tuple[Duration, ...], Field(min_length=1)]
    episodes: Annotated[int, Field(ge=1)] = 8
    gap: Duration = Span(fixed=14 * DAY)
    reference: str | None = None
    quiet_days: Annotated[int, Field(ge=1)] | None = None
    resamples: Draws | None = None

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if self.episodes * len(self.sizes) * len(self.lengths) > MAX_EPISODES:
            raise ValueError(f"it makes over {MAX_EPISODES:,} episodes at each substation, the limit. Ask for fewer")
        return self


class Prediction(Section):
    holds_if: str
    says: str | None = None


class Outcome(Section):
    when: str
    means: str | None = None


Conditional = Annotated[Outcome, _short_for("when")] | None


class Decision(Section):
    """Its conditions are tried in the order in which they are written."""

    supported: Conditional = None
    partly_supported: Conditional = None
    small_gain: Conditional = None
    not_supported: Conditional = None
    refuted: Conditional = None
    inconclusive: Conditional = None
    otherwise: Annotated[Verdict, BeforeValidator(lambda given: str(given).replace(" ", "_"))] = "inconclusive"
    stop: Conditional = None


class Control(Section):
    reproduce: str | None = None
    stored: float | str | None = None
    placebo: str | None = None
    known_answer: str | None = None
    within: NonNegativeFloat | None = None
    rows: Names = ()

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.reproduce, self.placebo, self.known_answer)) != 1:
            raise ValueError("give exactly one of reproduce, placebo and known_answer")
        if (self.within is None) != (self.known_answer is not None):
            raise ValueError("reproduce and placebo need a tolerance, such as within = 0.01, and known_answer has none")
        if (self.stored is not None and self.reproduce is None) or (self.rows and self.known_answer is not None):
            raise ValueError("stored goes only with reproduce, and rows only with reproduce or placebo")
        return self


class ArmTable(Scope):
    title: str | None = None
    arms: Names = ()
    metrics: Names = ()
    baseline: str | None = None
    across: str | None = None


class Figure(Scope):
    chart: str
    arms: Names = ()
    baseline: str | None = None
    contrasts: Names = ()


class StudyPlan(Section):
    format_version: Literal[1] = 1
    study: About | None = None
    data: Data = Data()
    backtest: Backtest | None = None
    input_groups: dict[str, tuple[str, ...]] = {}
    arms: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]
    rows: dict[Name, str] = {}
    periods: dict[Name, Period] = {}
    tuning: dict[Name, Tuning] = {}
    injections: dict[Name, Injection] = {}
    contrasts: dict[Name, Annotated[Contrast, _short_for("of")]] = {}
    predictions: dict[Name, Annotated[Prediction, _short_for("holds_if")]] = {}
    decision: Decision | None = None
    controls: dict[Name, Control] = {}
    tables: tuple[ArmTable, ...] = ()
    figures: tuple[Figure, ...] = ()


@dataclass(frozen=True)
class PlanFile:
    path: Path | None
    document: Mapping[str, Any]  # as it was written
    plan: StudyPlan

    @property
    def label(self) -> str:
        return str(self.path or "The plan")

    @property
    def folder(self) -> Path:
        return self.path.parent if self.path else Path()

    @property
    def for_backtest(self) -> Plan:
        plan = self.plan
        sections = {
            name: value for name in ("data", "backtest", "input_groups", "arms") if (value := getattr(plan, name))
        }
        with at_key("", Plan):
            return Plan(**sections, holdout=plan.study.holdout if plan.study else None)


def read_plan(given: str | Path | Mapping[str, Any]) -> PlanFile:
    path = None if isinstance(given, Mapping) else Path(given)
    with in_plan(str(path or "The plan")), at_key("", StudyPlan):
        document = given if isinstance(given, Mapping) else read_toml(Path(given))
        plan = StudyPlan.model_validate(document)
        if plan.data.simulate is not None:
            plan = plan.model_copy(update={"data": with_defaults(plan.data)})
        return PlanFile(path, document, plan)
