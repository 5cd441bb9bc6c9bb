"""How much each contrast owes to single months and substations."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from quantscore.inference.blocks import Array, Blocks, grain
from quantscore.inference.calibration import lag_one_correlation
from quantscore.inference.estimates import contrast, one_sided_bounds
from quantscore.inference.question import Question


def influence(question: Question, by: Sequence[str]) -> pl.DataFrame:
    """A row per contrast, slice and unit left out: the contrast `without` it, `within` it, and its `contribution`."""
    weekly = grain(question.totals.block) == "week"  # a week can lie in two months
    times = question.table["block_start"].dt.strftime("%Y-%m-%d" if weekly else "%Y-%m")
    units = {"week" if weekly else "month": times, "substation": question.table["substation"]}
    parts = [
        _leave_out(question, blocks, kind)
        for kind, labels in units.items()
        for blocks in question.layouts(by, labels)[0].groups()
    ]
    return pl.concat(parts)


def _leave_out(question: Question, blocks: Blocks, kind: str) -> pl.DataFrame:
    """Arrays here are contrasts × slices × units."""
    gaps, count = [contrast(question, blocks, pair) for pair in question.pairs], blocks.rows.shape[1]
    value, within = np.stack([gap.value for gap in gaps])[..., None], np.stack([gap.of(gap.sums) for gap in gaps])
    without = np.stack([gap.without_each() for gap in gaps]) if count > 1 else np.full(within.shape, np.nan)
    equal = blocks.layout.apart and kind == "substation"
    share = 1 / count if equal else blocks.rows / blocks.rows.sum(axis=1, keepdims=True)
    in_time = kind != "substation" and count > 2
    correlation = lag_one_correlation((within - value) * share)[..., None] if in_time else np.array(np.nan)
    numbers = {"value": value, "without": without, "within": within, "contribution": within * share}
    if question.metrics[0].summed:  # plain sums, not rates times all rows
        numbers |= {"within": within * share, "without": without * (1 - share)}

    def column(values: Array) -> Array:
        return np.broadcast_to(values, within.shape).ravel()

    pair, place = column(np.arange(len(gaps))[:, None, None]), column(blocks.slices[:, None])
    table = pl.DataFrame(
        {
            "arm": pl.Series([arm for arm, _ in question.pairs]).gather(pair),
            "baseline": pl.Series([base for _, base in question.pairs]).gather(pair),
            **{labels.name: labels.gather(place) for labels in blocks.layout.slices},
            "kind": kind,
            "unit": blocks.layout.units.gather(column(blocks.units)),
            "rows": column(blocks.rows).astype(np.int64),
            **{name: column(values) + 0.0 for name, values in numbers.items()},
            "lag_one_correlation": column(correlation),
        },
        nan_to_null=True,
    )
    return table.with_columns(won=question.worse * pl.col("within") < 0 if question.worse else pl.lit(None, pl.Boolean))


def fragile(left_out: pl.DataFrame) -> pl.DataFrame:
    """For each contrast that loses over half its size, or its sign, without one unit: that unit's row."""
    kept = pl.col("without") / pl.col("value")
    weakest = left_out.filter(pl.col("value") != 0, kept < 0.5).sort(kept, maintain_order=True)
    return weakest.unique(["arm", "baseline"], keep="first", maintain_order=True)


def non_inferiority(question: Question) -> pl.DataFrame:
    """The one-sided test of each contrast at each substation."""
    parts = []
    for blocks in question.layouts(list(dict.fromkeys([*question.by, "substation"])))[0].groups():
        gaps = [contrast(question, blocks, pair) for pair in question.pairs]
        for (arm, base), gap, bound in zip(question.pairs, gaps, one_sided_bounds(question, gaps, blocks), strict=True):
            labels = blocks.layout.slices[blocks.slices].select(
                pl.lit(arm).alias("arm"), pl.lit(base).alias("baseline"), pl.all()
            )
            parts.append(labels.with_columns(value=gap.value, one_sided_bound=pl.Series(bound, nan_to_null=True)))
    return pl.concat(parts).with_columns(
        non_inferior=question.worse * pl.col("one_sided_bound") < question.options.margin
    )
