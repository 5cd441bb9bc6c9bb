"""An arm that is whichever of its candidates did best on other rows. Each resample makes that choice anew."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from quantscore.inference.blocks import Array, Blocks, block_labels, with_slices
from quantscore.inference.quantities import Quantity
from quantscore.inference.resamples import Resamples
from quantscore.scoring.measures import Metric
from quantscore.scoring.totals import SUM, Totals

FOLD = "__fold"


@dataclass(frozen=True)
class Choice:
    """Each fold of the scored rows has a choice of its own. The tables' FOLD is the fold that a row counts for."""

    candidates: Sequence[str]
    folds: int
    loss: str  # the column that is least for the best candidate
    choosing: Totals
    outcomes: Totals  # of the candidates, on the rows that are scored
    same_blocks: bool  # whether a block means the same in both

    def repeated(self, quantity: Quantity, metric: Metric, blocks: Blocks, block: str) -> Quantity:
        @functools.cache
        def redrawn(resamples: Resamples, row: int) -> Array:
            units = blocks.layout.units.gather(blocks.units[row])
            picks = self._picks(resamples, units, block)
            table, labels = self._of_slice(blocks, row, block)
            sums = resamples.values(quantity.sums[:, row], np.asarray)
            for place, measure in enumerate(metric.measures):  # a quantity's first sums are those of its measures
                own, sums[place] = self._by_block(table, labels, units, SUM + measure.name), 0
                for fold, picked in enumerate(picks):
                    used, index = np.unique(picked, return_inverse=True)
                    sums[place] += resamples.values(own[fold, used], np.asarray)[index, np.arange(len(index))]
            return quantity.of(sums)

        return replace(quantity, redrawn=redrawn)

    def _labels(self, totals: Totals, table: pl.DataFrame, block: str) -> pl.Series:
        return block_labels(table, totals.block, block, self.outcomes.table["block_start"].min())  # type: ignore[arg-type]

    def _of_slice(self, blocks: Blocks, row: int, block: str) -> tuple[pl.DataFrame, pl.Series]:
        slices = blocks.layout.slices
        table = with_slices(self.outcomes, slices.columns)
        if slices.width:
            table = table.join(slices[int(blocks.slices[row])], on=slices.columns, how="semi", nulls_equal=True)
        return table, self._labels(self.outcomes, table, block)

    def _by_block(self, table: pl.DataFrame, labels: pl.Series, units: pl.Series, column: str) -> Array:
        """Folds × candidates × units."""
        candidate, unit = _places(table["arm"], pl.Series(self.candidates)), _places(labels, units)
        sums, inside = np.zeros((self.folds, len(self.candidates), len(units))), unit >= 0
        np.add.at(
            sums, (table[FOLD].to_numpy()[inside], candidate[inside], unit[inside]), table[column].to_numpy()[inside]
        )
        return sums

    def _picks(self, resamples: Resamples, scored: pl.Series, block: str) -> Array:
        """Folds × resamples. Blocks that are scored too are drawn as for the score, and the others on their own."""
        table = self.choosing.table
        labels = self._labels(self.choosing, table, block if self.same_blocks else self.choosing.block)
        others = labels.unique().sort()
        others = others.filter(_places(others, scored) < 0) if self.same_blocks else others
        strata = [(resamples, scored)] * self.same_blocks + [(Resamples(resamples.size, resamples.seed + 1), others)]
        losses = np.zeros((self.folds, len(self.candidates), resamples.size))
        for draws, units in strata:
            if (own := self._by_block(table, labels, units, self.loss)).any():
                # A resample that drew none of a fold's blocks keeps the choice that all of them make.
                losses += 1e-9 * own.sum(axis=-1, keepdims=True)
                losses += draws.values(own.reshape(-1, len(units)), np.asarray).reshape(losses.shape)
        return losses.argmin(axis=1)


def _places(values: pl.Series, among: pl.Series) -> Array:
    """−1 for a value that is not among them."""
    return values.replace_strict(among, np.arange(len(among)), default=-1, return_dtype=pl.Int64).to_numpy()
