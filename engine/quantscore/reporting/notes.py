"""What a reader should know beside the numbers: rows left out, names assumed, intervals withheld."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from quantscore.errors import counted, listing
from quantscore.inference.intervals import LEAST_BLOCKS
from quantscore.inference.question import Question

_COUNT_NOTES = {
    "filtered": "Rows left out by --where",
    "excluded": "Rows left out by --exclude",
    "without_members": "Rows without any ensemble member, not scored",
    "without_actual": "Rows without an actual, not scored",
    "unshared": "Rows that some other arm lacks, not scored",
    "crossing": "Rows with crossing quantiles, scored as given",
    "sorted": "Rows with crossing quantiles, sorted",
}


def notes_on(question: Question, table: pl.DataFrame) -> list[str]:
    checks = question.totals.checks
    notes = [*mapping_notes(checks.get("files", [])), *count_notes(checks.get("arms", {}), question.paired)]
    if checks.get("perfect_weather"):
        notes.append("With perfect weather, scores are better than a live forecast would get.")
    if filtered := checks.get("arms_filtered_out"):
        notes.append(f"Arms that --where leaves no row: {listing(filtered, 8)}.")
    if unobserved := checks.get("substations_without_actuals"):
        notes.append(f"Substations without any actual: {listing(unobserved, 8)}. Check that their names match.")
    if not question.paired:
        notes.append(
            "The arms have different rows, so no differences are given. "
            "For those, score them together with --rows common."
        )
    if checks.get("selects_by_actual"):
        notes.append(
            "Choosing rows by their actual rewards alarmist forecasts. "
            "To judge high loads fairly, use --metric tail_score."
        )
    if (fewest := table["blocks"].min()) is not None and int(fewest) < LEAST_BLOCKS:  # type: ignore[arg-type]
        shorter = {"day": "Score more days", "week": "Try --block day"}.get(
            question.block, "Try --block week or --block day"
        )
        which = "Some slices have" if (table["blocks"] >= LEAST_BLOCKS).any() else "There are"
        notes.append(
            f"{which} under {LEAST_BLOCKS} blocks, too few for an interval. "
            f"{shorter}{', or fewer slices' if question.by else ''}."
        )
    if "unbounded" in table and table["unbounded"].any():
        notes.append("A ratio's interval is unbounded where its denominator may be zero.")
    if any(metric.name == "avoidable_cost" for metric in question.metrics):
        notes.append("avoidable_cost is a proxy for ranking forecasts, not a saving.")
    return notes


def mapping_notes(files: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    by_mapping: dict[str, list[str]] = {}
    for file in files:
        if file["mapping"]:
            by_mapping.setdefault(", ".join(f"{role} = {name}" for role, name in file["mapping"].items()), []).append(
                file["file"]
            )
    for mapping, labels in by_mapping.items():
        yield f"Columns of {listing(dict.fromkeys(labels), 2)}: {mapping}."


def count_notes(arms: Mapping[str, Mapping[str, int]], paired: bool = True) -> Iterator[str]:
    for reason, text in _COUNT_NOTES.items():
        counts = {arm: own[reason] for arm, own in arms.items() if own.get(reason)}
        if counts and (paired or reason != "unshared"):
            same = len(counts) == len(arms) > 1 and len(set(counts.values())) == 1
            each = f"{max(counts.values()):,} in each of {counted(len(arms), 'arm')}"
            yield f"{text}: {each if same else listing((f'{count:,} in {arm}' for arm, count in counts.items()), 12)}."
