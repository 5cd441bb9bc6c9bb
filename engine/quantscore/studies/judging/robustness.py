"""The decision, made again without each month and each substation."""

from dataclasses import dataclass

import polars as pl

from quantscore.execution import run
from quantscore.studies.judging.findings import Findings
from quantscore.studies.judging.verdict import decide
from quantscore.studies.judging.wording import amount, label
from quantscore.studies.measuring.contrasts import measure

_MOST_UNITS = 60  # of each kind; beyond it, those that move the contrasts most


@dataclass(frozen=True)
class Robustness:
    tried: dict[str, tuple[int, int]]  # for each kind of unit: how many were left out, and how many there are
    upsets: list[str]


def leave_each_out(findings: Findings) -> Robustness:
    evidence, design = findings.evidence, findings.design
    table, tried, units = evidence.totals(design.main, []).table, {}, []
    for kind, labels in (("month", table["block_start"].dt.strftime("%Y-%m")), ("substation", table["substation"])):
        every = labels.cast(pl.String).unique().sort().to_list()
        if len(every) > 1:
            own = (
                every
                if len(every) <= _MOST_UNITS
                else list(dict.fromkeys([*_weightiest(findings, kind), *every]))[:_MOST_UNITS]
            )
            tried[kind] = len(own), len(every)
            units += [(kind, unit) for unit in own]
    found = [upset for own in run(lambda unit: _upsets(findings, *unit), units, "Leaving out") for upset in own]
    return Robustness(tried, [text for _, text in sorted(found, key=lambda upset: upset[0])])


def _weightiest(findings: Findings, kind: str) -> list[str]:
    tables = [
        table.select("kind", "unit", "value", "without")
        for name in findings.design.deciding
        if (table := findings.measured[name].influence) is not None
    ]
    moved = (pl.col("without") / pl.col("value") - 1).abs()
    return (
        pl.concat(tables).filter(kind=kind).sort(moved, descending=True, nulls_last=True)["unit"].to_list()
        if tables
        else []
    )


def _upsets(findings: Findings, kind: str, unit: str) -> list[tuple[int, str]]:
    """Each with its rank: a changed verdict comes first."""
    design, evidence, tables, found = findings.design, findings.evidence.without(kind, unit), {}, []
    reads = [read for rule in design.outcomes.values() for read in rule.reads]
    for name in design.deciding:
        whole = findings.measured[name]
        part = measure(
            evidence, whole.estimate, whole.level, {"value", *(field for own, field in reads if own == name)}
        )
        # A contrast that is about this very unit has nothing to say without it.
        tables[name] = (part if part.table.height else whole).for_rules
        if whole.estimate.is_difference and part.table.height:
            keys = ["arm", *whole.estimate.rows.by]
            both = whole.table.join(
                part.table.select(*keys, without="value"), on=keys, nulls_equal=True, maintain_order="left"
            )
            for row in both.filter(pl.col("value") != 0, pl.col("without") / pl.col("value") < 0.5).iter_rows(
                named=True
            ):
                which = f"{name} ({own})" if (own := label(whole, row)) else name
                found.append(
                    (
                        1,
                        f"without {unit}, {which} goes from {amount(whole, row['value'])} to "
                        f"{amount(whole, row['without'])}",
                    )
                )
    if (verdict := decide(design.outcomes, design.decision.otherwise, tables).verdict) != findings.decided.verdict:
        found.append((0, f"without {unit}, the verdict is {verdict}"))
    return found
