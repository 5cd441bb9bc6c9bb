"""Frames to totals on unique keys and shared rows. Where order and fingerprints prove both, it takes one pass."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from quantscore.execution import on_cluster
from quantscore.frames.batches import Findings, cut
from quantscore.frames.emptiness import nothing_shared, require_rows
from quantscore.frames.inputs import Inputs
from quantscore.frames.keys import unshared_keys
from quantscore.scoring import exact_keys
from quantscore.scoring.sweep import Sweep, sweep
from quantscore.scoring.totals import cell_keys, unpaired

REASONS = (
    *("read", "filtered", "excluded", "without_members", "without_actual"),
    *("unshared", "scored", "crossing", "sorted"),
)


@dataclass(frozen=True)
class Tally:
    """The totals mean nothing if the findings hold a refusal."""

    table: pl.DataFrame
    findings: Findings
    arms: tuple[str, ...]
    median_values: list[pl.DataFrame]
    origins: tuple[int, int] | None
    fingerprints: Mapping[str, int]  # of all of each arm's rows that no filter left out

    @property
    def counts(self) -> dict[str, dict[str, int]]:
        return {arm: {reason: self.findings.counts[arm, reason] for reason in REASONS} for arm in self.arms}


def tally(inputs: Inputs, task: Sweep, common_rows: bool) -> Tally:
    pieces = dict(enumerate(cut(inputs.frames)))
    keys_first = common_rows and bool(task.recipe.measures) and _heights_differ(inputs) and not on_cluster()
    first = sweep(task.keys_only("scored") if keys_first else task, pieces, "Scoring")
    arms = tuple(dict.fromkeys(arm for arm, _ in first.findings.counts))
    require_rows(inputs, first.findings, arms)
    # Of the arms that share a file, a filter may keep only some.
    named, counts = {frame.arm for frame in inputs.frames}, first.findings.counts
    first.findings.filtered_arms = [
        arm for arm in arms if arm not in named and 0 < counts[arm, "read"] == counts[arm, "filtered"]
    ]
    arms = tuple(arm for arm in arms if arm not in first.findings.filtered_arms)
    origins = (min(first.origins), max(first.origins)) if first.origins else None
    whole = Tally(
        first.totals[0] if first.totals else pl.DataFrame(),
        first.findings,
        arms,
        first.median_values,
        origins,
        first.fingerprints,
    )
    if not first.spans:
        return whole
    exact = exact_keys.ExactKeys(inputs, task, pieces, pl.concat(first.spans), arms)
    first.findings.faults.add(exact.duplicates(first.fingerprints))
    if first.findings.faults.refusals():
        return whole

    shared = whole
    if keys_first:
        unshared = unshared_keys({arm: first.hashes.pop(arm, []) for arm in arms})
        again = sweep(replace(task, unshared=unshared), pieces, "Scoring")
        shared = replace(whole, table=again.totals[0], findings=again.findings, median_values=again.median_values)
    elif disputed := unpaired(whole.table, arms):
        again = exact.on_shared_rows(task if common_rows else task.keys_only(), disputed)
        settled = ~pl.col("substation").is_in(disputed)
        tables = [whole.table.filter(settled).select(again.totals[0].columns), *again.totals]
        medians = [values.filter(settled) for values in whole.median_values] + again.median_values
        shared = replace(whole, table=pl.concat(tables, how="vertical_relaxed"), median_values=medians)

    findings, observed, kept = shared.findings, _rows_by_arm(whole.table), _rows_by_arm(shared.table)
    findings.unobserved = sorted(set(exact.spans["substation"].unique()) - set(whole.table["substation"].unique()))
    for arm in arms:
        findings.counts[arm, "unshared"] = observed.get(arm, 0) - kept.get(arm, 0)
        findings.counts[arm, "scored"] = (kept if common_rows else observed).get(arm, 0)
    if common_rows and not kept:
        findings.faults.add([nothing_shared(whole.table, arms)])
    result = shared if common_rows else whole
    if shared is not whole and unpaired(shared.table, arms):
        findings.faults.add(exact.disagreements(shared.table))
        if common_rows or kept == observed:
            # What still differs is rounding: the rows are the same, so let the totals say so.
            cell = [key for key in cell_keys(result.table) if key != "arm"]
            result = replace(result, table=result.table.with_columns(pl.col("fingerprint").min().over(cell)))
    return result


def _heights_differ(inputs: Inputs) -> bool:
    """Then the arms cannot be paired as they are, and scoring them before pairing would be wasted."""
    heights: dict[str, int] = {}
    for frame in inputs.frames:
        if frame.arm is None or frame.table.height is None:
            return False
        heights[frame.arm] = heights.get(frame.arm, 0) + frame.table.height
    return len(set(heights.values())) > 1 and sum(heights.values()) <= exact_keys.SHARD_HASHES


def _rows_by_arm(table: pl.DataFrame) -> dict[str, int]:
    return dict(table.group_by("arm").agg(pl.col("rows").sum()).iter_rows())
