"""The tidy table: every arm's value and every contrast, with intervals, for each metric and slice."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from quantscore.errors import Undefined
from quantscore.frames.variables import natural_order
from quantscore.inference.best import best_set_p_values
from quantscore.inference.blocks import Array, Blocks
from quantscore.inference.quantities import Quantity, difference
from quantscore.inference.question import Question
from quantscore.scoring.measures import Metric

Columns = dict[str, Array]


@dataclass(frozen=True)
class _Row:
    """One row of the table, for each slice of a group."""

    arm: str
    baseline: str | None
    metric: str
    columns: Columns


def estimates(question: Question, own_values: bool = True) -> pl.DataFrame:
    """Without `own_values`, only the differences and ratios."""
    parts = [
        _tidy(list(_rows(question, blocks, own_values)), blocks)
        for layout in question.layouts(question.by)
        for blocks in layout.groups()
    ]
    table = pl.concat(parts, how="diagonal_relaxed")
    if question.options.best:
        table = table.with_columns(among_best=pl.col("best_p_value") > 1 - question.options.level / 100)
    if question.options.margin is not None:
        table = table.with_columns(non_inferior=question.worse * pl.col("one_sided_bound") < question.options.margin)
    if question.ratios:
        table = table.with_columns(unbounded=pl.col("lower").is_infinite() | pl.col("upper").is_infinite())
    order = [key for name in question.by for key in (natural_order(name, table[name].dtype), pl.col(name))]
    metric = pl.col("metric").cast(pl.Enum([metric.name for metric in question.metrics]))
    return (
        table.sort(metric, *order, nulls_last=True, maintain_order=True)
        if len(parts) > 1 or order
        else table.sort(metric, maintain_order=True)
    )


def _rows(question: Question, blocks: Blocks, own_values: bool) -> Iterator[_Row]:
    arms, method, options = blocks.layout.arms, question.method, question.options
    summed = [metric for metric in question.metrics if not metric.median]
    own = {(arm, None, metric.name): question.value(blocks, metric, arm) for metric in summed for arm in arms}
    gaps = {
        (arm, base, metric.name): difference(own[arm, None, metric.name], own[base, None, metric.name])
        for metric in summed
        for arm, base in question.pairs
    }
    first, rows = question.metrics[0].name, {}
    for quantities, level in ((own if own_values else {}, options.level), (gaps, question.contrast_level)):
        bounds = method.bounds(list(quantities.values()), blocks, level)
        for (key, quantity), (lower, upper) in zip(quantities.items(), bounds.transpose(0, 2, 1), strict=True):
            rows[key] = _Row(*key, {"value": quantity.value, "lower": lower, "upper": upper})
            if options.bar is not None and key[2] == first:
                rows[key].columns["chance"] = method.chance(quantity, options.bar)
    if options.margin is not None:
        keys = [(arm, base, first) for arm, base in question.pairs]
        for key, bound in zip(keys, one_sided_bounds(question, [gaps[key] for key in keys], blocks), strict=True):
            rows[key].columns["one_sided_bound"] = bound
    if options.best:
        p_values = best_set_p_values(
            [own[arm, None, first] for arm in arms], question.worse, blocks, method, options.level
        )
        for arm, p_value in zip(arms, p_values, strict=True):
            rows[arm, None, first].columns["best_p_value"] = p_value
    yield from rows.values()
    yield from _ratio_rows(question, blocks)
    for metric in question.metrics:
        yield from _median_rows(question, metric, blocks) if metric.median else ()


def one_sided_bounds(question: Question, gaps: list[Quantity], blocks: Blocks) -> Array:
    """The bound on the worse side: that of a two-sided interval which misses twice as often."""
    bounds = question.method.bounds(gaps, blocks, max(2 * question.contrast_level - 100, 0))
    return bounds[..., 1 if question.worse > 0 else 0]


def contrast(question: Question, blocks: Blocks, pair: tuple[str, str]) -> Quantity:
    """Of the first metric."""
    return difference(*(question.value(blocks, question.metrics[0], arm) for arm in pair))


def _ratio_rows(question: Question, blocks: Blocks) -> Iterator[_Row]:
    for ratio in question.ratios:
        top, bottom = contrast(question, blocks, ratio.top), contrast(question, blocks, ratio.bottom)
        if not bottom.value.any() and not question.by:
            raise Undefined(
                f"{ratio} is a ratio over zero: {' and '.join(ratio.bottom)} have the same {question.metrics[0].name}. "
                f"Divide by a gap between two others of: {', '.join(question.totals.arms)}."
            )
        value = top.value / np.where(bottom.value == 0, np.nan, bottom.value)
        lower, upper = question.method.ratio_bounds(top, bottom, blocks, question.contrast_level).T
        if ratio.complement:
            value, lower, upper = 1 - value, 1 - upper, 1 - lower
        yield _Row(str(ratio), None, question.metrics[0].name, {"value": value, "lower": lower, "upper": upper})


def _median_rows(question: Question, metric: Metric, blocks: Blocks) -> Iterator[_Row]:
    assert question.totals.medians is not None
    values = {}
    for arm in blocks.layout.arms:
        own = question.totals.medians.filter(arm=arm)
        if question.by:
            own = blocks.layout.slices[blocks.slices].join(
                own, on=question.by, how="left", nulls_equal=True, maintain_order="left"
            )
        values[arm] = own[metric.name].to_numpy()
        yield _Row(arm, None, metric.name, {"value": values[arm]})
    for arm, base in question.pairs:
        yield _Row(arm, base, metric.name, {"value": values[arm] - values[base]})


def _tidy(rows: list[_Row], blocks: Blocks) -> pl.DataFrame:
    slices, count = blocks.rows.shape
    row, place = np.repeat(np.arange(len(rows)), slices), np.tile(np.arange(slices), len(rows))
    missing = np.full(slices, np.nan)

    def numbers(name: str) -> pl.Series:
        return pl.Series(np.concatenate([one.columns.get(name, missing) for one in rows]) + 0.0, nan_to_null=True)

    def texts(name: str) -> pl.Series:
        return pl.Series([getattr(one, name) for one in rows], dtype=pl.String).gather(row)

    standard = ("value", "lower", "upper")
    columns: dict[str, Any] = {
        "arm": texts("arm"),
        "baseline": texts("baseline"),
        **{labels.name: labels.gather(blocks.slices[place]) for labels in blocks.layout.slices},
        "metric": texts("metric"),
        **{name: numbers(name) for name in standard},
        "rows": blocks.rows.sum(axis=1).astype(np.int64)[place],
        "blocks": np.full(len(row), count),
        "days": blocks.layout.days[blocks.slices][place],
    }
    extras = dict.fromkeys(name for one in rows for name in one.columns if name not in standard)
    return pl.DataFrame(columns | {name: numbers(name) for name in extras})
