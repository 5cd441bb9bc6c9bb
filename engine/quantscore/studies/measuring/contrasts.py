"""The numbers of a plan's contrasts: values, intervals, and what each rests on."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import polars as pl

from quantscore.errors import NoRows, Undefined
from quantscore.frames.filters import Condition
from quantscore.frames.variables import natural_order
from quantscore.inference.blocks import with_slices
from quantscore.inference.contrasts import Ratio
from quantscore.inference.estimates import estimates
from quantscore.inference.influence import influence, non_inferiority
from quantscore.inference.question import Question
from quantscore.studies.measuring.evidence import Evidence
from quantscore.studies.planning.design import PAIR_FIELDS, Estimate, Term
from quantscore.studies.planning.rules import BOUNDS
from quantscore.studies.planning.scopes import at


@dataclass(frozen=True)
class Measured:
    """`table` has a row for each term and slice, and none if there was nothing to measure."""

    estimate: Estimate
    level: float
    table: pl.DataFrame
    question: Question | None = None
    influence: pl.DataFrame | None = None
    problem: str = ""

    @property
    def for_rules(self) -> pl.DataFrame:
        pattern = self.estimate.pattern
        return self.table.with_columns(pl.col("arm").alias(pattern)) if pattern else self.table


def term_text(term: Term) -> str:
    return " - ".join(term) if isinstance(term, tuple) else str(term)


def levels_for(evidence: Evidence) -> dict[str, float]:
    """Intervals that the decision reads share its chance of a miss, as do the comparisons that one pattern makes.

    The same comparison in another period is a replication, and not one more chance.
    """
    design, family = evidence.design, {}
    read = {name for rule in design.outcomes.values() for name, field in rule.reads if field in BOUNDS}
    for estimate in (design.estimates[name] for name in read):
        rows, slices = estimate.rows, 1
        if rows.by:
            try:
                slices = with_slices(evidence.totals(rows, [estimate.written.metric]), rows.by).n_unique(list(rows.by))
            except NoRows:
                continue
        for term in estimate.terms.values():
            family[term, estimate.written.metric, estimate.written.rows, rows.injection, rows.by] = slices

    def sharing(name: str, estimate: Estimate) -> int:
        compares = not isinstance(next(iter(estimate.terms.values())), str)
        return max(sum(family.values()), 1) if name in read else len(estimate.terms) if compares else 1

    return {
        name: estimate.written.level or 100 - (100 - design.about.level) / sharing(name, estimate)
        for name, estimate in design.estimates.items()
    }


def measure(evidence: Evidence, estimate: Estimate, level: float, fields: Collection[str] | None = None) -> Measured:
    """With `fields`, only as much as those need."""
    written, by = estimate.written, list(estimate.rows.by)
    fields = estimate.shape.fields if fields is None else fields
    terms = list(estimate.terms.values())
    pairs, ratios = [one for one in terms if isinstance(one, tuple)], [one for one in terms if isinstance(one, Ratio)]
    baseline = pairs[0][1] if pairs else evidence.design.baseline
    arms = list(dict.fromkeys([*estimate.arms, *[baseline] * (written.metric == "skill")]))
    try:
        with at(estimate.key):
            question = evidence.question(
                estimate.rows, arms, [written.metric], level=level, baseline=baseline if baseline in arms else None
            )
            margin = (written.margin or 0.0) if "bound" in fields or "substations_non_inferior" in fields else None
            options = replace(question.options, bar=written.bar if "chance" in fields else None, margin=margin)
            question = replace(question, pairs=pairs, ratios=ratios, options=options, metrics=question.metrics[:1])
            if margin is None and {*BOUNDS, "chance"}.isdisjoint(fields):
                question = question.without_intervals()
            found = estimates(question, own_values=not pairs and not ratios)
    except Undefined as error:
        schema = dict.fromkeys(["arm", "term", *by], pl.String) | dict.fromkeys(estimate.shape.fields, pl.Float64)
        return Measured(estimate, level, pl.DataFrame(schema=schema), problem=str(error))
    about = {term_text(term): arm for arm, term in estimate.terms.items()}
    found = found.with_columns(term=pl.concat_str("arm", "baseline", separator=" - ", ignore_nulls=True))
    table = found.filter(pl.col("term").is_in(list(about))).rename({"one_sided_bound": "bound"}, strict=False)
    left_out = influence(question, by) if pairs and set(fields) & set(PAIR_FIELDS[1:]) else None
    extras = [] if left_out is None else [_tallies(left_out, by)]
    if written.margin is not None and "substations_non_inferior" in fields:
        passed = pl.col("non_inferior").sum().alias("substations_non_inferior")
        extras.append(non_inferiority(question).group_by("arm", "baseline", *by).agg(passed))
    for extra in extras:
        table = table.join(extra, on=["arm", "baseline", *by], how="left", nulls_equal=True, maintain_order="left")
    table = _with_empty_slices(table, estimate, evidence)
    order = [pl.col("term").cast(pl.Enum(list(about))), *(natural_order(key, table[key].dtype) for key in by)]
    table = table.sort(*order, maintain_order=True).with_columns(arm=pl.col("term").replace_strict(about))
    kept = [name for name in estimate.shape.fields if name in table]
    return Measured(estimate, level, table.select(pl.selectors.by_name("arm", "term", *by, *kept)), question, left_out)


def _with_empty_slices(table: pl.DataFrame, estimate: Estimate, evidence: Evidence) -> pl.DataFrame:
    """An injected size or length without rows stays, undefined: a rule about all of them must not pass over it."""
    rows, planned = estimate.rows, {"size", "length_hours"}
    if not rows.injection or not rows.by or not set(rows.by) <= planned:
        return table
    where = tuple(sql for sql in rows.where if set(Condition(sql, "rows", "UTC").names) <= planned)
    slices = evidence.totals(replace(rows, where=where), []).table.select(rows.by).unique()
    every = table.select("term").unique().join(slices, how="cross")
    return every.join(table, on=every.columns, how="left").with_columns(pl.col("rows", "blocks", "days").fill_null(0))


def _tallies(left_out: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    place = pl.col("kind") == "substation"
    return left_out.group_by("arm", "baseline", *by).agg(
        least=pl.col("without").filter(~place).min(),
        most=pl.col("without").filter(~place).max(),
        months=(~place).sum(),
        months_won=pl.when(pl.col("won").count() > 0).then(pl.col("won").filter(~place).sum()),
        substations=place.sum(),
        substations_won=pl.when(pl.col("won").count() > 0).then(pl.col("won").filter(place).sum()),
    )
