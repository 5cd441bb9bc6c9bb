"""What is asked of a set of totals, checked against what they hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from quantscore.errors import Undefined, UsageError, listing, unknown
from quantscore.inference.blocks import Blocks, Layout, block_labels, with_slices
from quantscore.inference.choices import Choice
from quantscore.inference.contrasts import Pair, Ratio, parse_contrast, parse_ratio
from quantscore.inference.intervals import Method
from quantscore.inference.quantities import Quantity, arm_value
from quantscore.inference.resamples import Resamples
from quantscore.options import Comparing, Measuring
from quantscore.scoring.measures import Metric
from quantscore.scoring.metrics import resolve
from quantscore.scoring.scorer import slice_keys
from quantscore.scoring.totals import SUM, Totals, unpaired


@dataclass(frozen=True)
class Question:
    totals: Totals
    table: pl.DataFrame
    options: Comparing
    method: Method
    metrics: Sequence[Metric]  # margins, bars, ratios, influence and the best set are about the first
    by: tuple[str, ...]
    block: str
    baseline: str
    pairs: Sequence[Pair]
    ratios: Sequence[Ratio]
    paired: bool  # whether all arms have the same rows
    choices: Mapping[str, Choice] = field(default_factory=dict)  # the arms that were chosen from others

    def value(self, blocks: Blocks, metric: Metric, arm: str) -> Quantity:
        quantity = arm_value(blocks, metric, arm, self.baseline)
        return self.choices[arm].repeated(quantity, metric, blocks, self.block) if arm in self.choices else quantity

    def without_intervals(self) -> "Question":
        return replace(self, method=replace(self.method, name="none"))

    def without_pairs(self) -> "Question":
        return replace(self, pairs=[])

    def pooled(self) -> "Question":
        return replace(self, by=(), totals=replace(self.totals, by=()))

    @property
    def contrast_level(self) -> float:
        """Planned contrasts share the chance of a miss."""
        return 100 - (100 - self.options.level) / (len(self.pairs) if self.options.contrast else 1)

    @property
    def worse(self) -> int:
        """1 where a higher value of the first metric is worse, −1 where a lower one is, and 0 where neither."""
        metric = self.metrics[0]
        return (
            0
            if metric.median or metric.best is None
            else int(metric.best == metric.bounds[0]) - int(metric.best == metric.bounds[1])
        )

    def layouts(self, by: Sequence[str], units: pl.Series | None = None) -> list[Layout]:
        """One for all arms if they have the same rows, else one for each."""
        units = block_labels(self.table, self.totals.block, self.block) if units is None else units
        apart = self.options.pool == "substations"
        if self.paired:
            return [Layout(self.table, self.totals.arms, by, units, apart)]
        masks = {arm: self.table["arm"] == arm for arm in self.totals.arms}
        return [
            Layout(self.table.filter(own), [arm], by, units.filter(own), apart)
            for arm, own in masks.items()
            if own.any()
        ]


def ask(totals: Totals, measuring: Measuring, options: Comparing) -> Question:
    arms, baseline = totals.arms, options.baseline or totals.arms[0]
    if baseline not in arms:
        raise unknown("arm", baseline, arms)
    by = slice_keys(measuring) if measuring.by else totals.by
    storable = [
        metric
        for metric in resolve(totals.metrics, totals.convention)
        if not metric.median or totals.medians is not None
    ]
    metrics = resolve(measuring.metric, totals.convention) if measuring.metric else storable
    for metric in metrics or resolve(totals.metrics, totals.convention):
        at_hand = totals.medians is not None and metric.name in totals.medians and by == totals.by
        if not (at_hand if metric.median else all(SUM + measure.name in totals.table for measure in metric.measures)):
            raise UsageError(
                f"These totals cannot give {metric.name}. They hold: {listing(one.name for one in storable)}. "
                f"Score the frames for it."
            )
    paired = not unpaired(totals.table, arms)
    pairs = list(dict.fromkeys(parse_contrast(text, arms) for text in options.contrast)) or [
        (arm, baseline) for arm in arms if arm != baseline
    ]
    ratios = [parse_ratio(text, arms) for text in options.ratio]
    method = Method(options.interval, Resamples(options.resamples, options.seed))
    block = measuring.block or totals.block
    question = Question(
        totals,
        with_slices(totals, by),
        options,
        method,
        metrics,
        by,
        block,
        baseline,
        pairs if paired else [],
        ratios,
        paired,
    )
    _require_answerable(question)
    return question


def _require_answerable(question: Question) -> None:
    options, first = question.options, question.metrics[0]
    ranking = {"--margin": options.margin is not None, "--best": options.best}
    of_pairs = ranking | {
        "--contrast": bool(options.contrast),
        "--ratio": bool(options.ratio),
        "--influence": options.influence,
    }
    of_pairs |= {metric.name: True for metric in question.metrics if metric.against_baseline}
    for name in (name for name, asked in of_pairs.items() if asked):
        if not question.paired:
            raise UsageError(
                f"{name} compares arms on the same rows, and these have different rows. "
                f"Score them together with --rows common."
            )
        if name in ("--margin", "--influence") and not question.pairs:
            raise UsageError(f"{name} is about a difference between arms. Give at least two.")
        if name in ranking and not question.worse:
            raise UsageError(
                f"{name} needs a metric that is better the lower or the higher it is, which {first.name} is not. "
                f"Put one such as score first."
            )
    relative = next((metric for metric in question.metrics if metric.against_baseline), None)
    if relative and not question.table.filter(arm=question.baseline)[SUM + relative.measures[0].name].sum():
        raise Undefined(
            f"{relative.name} is a ratio over zero: {question.baseline} scores 0. "
            f"Choose another --baseline from: {listing(question.totals.arms)}."
        )
    if first.median and (options.ratio or options.influence or options.bar is not None):
        raise UsageError(f"{first.name} has no block totals to resample or leave out. Put another --metric first.")
