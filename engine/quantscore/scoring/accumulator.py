"""One arm's rows of one piece, added up by cell as they stream by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from quantscore.frames.batches import Findings, Preparation
from quantscore.frames.clocks import UTC
from quantscore.frames.columns import float_columns, microseconds, name_hashes, row_hashes, substation_codes
from quantscore.frames.faults import EARLIEST, LATEST
from quantscore.frames.keys import SPAN_COLUMNS
from quantscore.scoring.cells import Cells
from quantscore.scoring.measures import Measure
from quantscore.scoring.totals import SUM, add_up
from quantscore_kernels import losses, placing
from quantscore_kernels.grouping import Numbering
from quantscore_kernels.native import Codes

Mask = NDArray[np.bool_]
_NO_EXTRA = np.empty(0, np.uint64)
_RANGE = tuple(int(moment.timestamp()) * 10**6 for moment in (EARLIEST, LATEST))


@dataclass(frozen=True)
class Recipe:
    """What is added up, and into which cells."""

    preparation: Preparation
    cells: Cells
    measures: tuple[Measure, ...]
    in_points: bool
    quantiles: bool = True  # without them, only keys, actuals and capacities are read


class Accumulator:
    def __init__(self, recipe: Recipe, label: str, arm: str, findings: Findings) -> None:
        self.recipe, self.label, self.arm, self.findings = recipe, label, arm, findings
        self._native = [measure for measure in recipe.measures if measure.terms]
        self._computed = [measure for measure in recipe.measures if not measure.terms]
        self._sums = losses.CellSums([measure.terms for measure in self._native], len(self._computed), recipe.in_points)
        self._numbering = Numbering(2**13)
        self._numbering.add(np.zeros(1, np.uint64))  # cell 0, for the rows that are not scored
        self._cells = np.zeros((len(self._numbering.known), placing.CELL_FIELDS), np.int64)
        self._spans = np.zeros((0, placing.SPAN_FIELDS), np.int64)
        self._state = np.array([1, 0, _RANGE[1], _RANGE[0]])
        self._names, self._name_hashes, self._named = pl.Series(dtype=pl.String), _NO_EXTRA, 0
        self._times, self._time_edges = _RANGE[::-1], np.zeros(1, np.int64)
        self._codes, self._zeros, self._ones = np.empty(0, np.uint32), np.empty(0, np.int64), np.empty(0, np.float32)
        self._exact_values: list[pl.DataFrame] = []

    def add(self, rows: pl.DataFrame, unshared: Mask | None) -> Codes:
        """Returns each row's cell, which is 0 for a row that is not scored."""
        if rows.height > len(self._codes):
            size = rows.height
            self._codes, self._zeros = np.empty(size, np.uint32), np.zeros(size, np.int64)
            self._ones = np.ones(0 if "capacity" in rows else size, np.float32)
        actual = rows["actual"].to_numpy()
        capacity = rows["capacity"].to_numpy() if "capacity" in rows else self._ones[: rows.height]
        unscored_before = int(self._cells[0, placing.ROWS])
        codes = self._place(
            rows, actual if unshared is None else np.where(unshared, np.float32("nan"), actual), capacity
        )
        if self._cells[0, placing.ROWS] > unscored_before:
            self.findings.counts[self.arm, "without_actual"] += int(np.count_nonzero(np.isnan(actual)))
        if self.recipe.quantiles:
            self._add_values(rows, actual, capacity, codes)
        return codes

    def _place(self, rows: pl.DataFrame, actual: NDArray[Any], capacity: NDArray[Any]) -> Codes:
        cells, numbering, state, codes = self.recipe.cells, self._numbering, self._state, self._codes[: rows.height]
        substations = rows["substation"].to_physical().to_numpy()
        if substations.max() >= self._named:
            names = substation_codes(rows["substation"])[1]
            self._spans = np.pad(self._spans, ((0, len(names) - len(self._names)), (0, 0)))
            self._names, self._name_hashes = (
                names,
                np.append(self._name_hashes[: self._named], name_hashes(names[self._named :])),
            )
            self._named = next(iter((names == "").arg_true()), len(names))
        keyed_by_origin, valid = "origin" in self.recipe.preparation.key, microseconds(rows["valid_time"])
        origin = microseconds(rows["origin"]) if keyed_by_origin else self._zeros[: rows.height]
        with np.errstate(over="ignore"):
            actual_bits, capacity_bits = [
                column.astype(np.float32, copy=False).view(np.uint32) for column in (actual, capacity)
            ]
        extra = row_hashes(rows.select(cells.exact)) if cells.exact else _NO_EXTRA
        row, cells_before, state[placing.EARLY_ROWS] = 0, numbering.count, 0
        while row < rows.height:
            if not _RANGE[0] <= valid[row] < _RANGE[1]:
                codes[row:] = 0
                break
            self._make_room(int(valid[row]))
            columns = (
                substations,
                self._name_hashes,
                origin,
                valid,
                actual_bits,
                capacity_bits,
                extra,
                self._time_edges,
                cells.lead_edges,
            )
            row = placing.place_rows(
                row, *columns, numbering.slots, numbering.known, self._cells, self._spans, state, codes
            )
            numbering.count = int(state[placing.CELL_COUNT])
        if cells.other_columns:
            first_rows = self._cells[cells_before : numbering.count, placing.FIRST_ROW]
            self._exact_values.append(rows.select(cells.other_columns)[first_rows])

        if row < rows.height or not (
            _RANGE[0] <= state[placing.LEAST_ORIGIN] and state[placing.MOST_ORIGIN] < _RANGE[1]
        ):
            times = [name for name in ("origin", "valid_time") if name in rows]
            inside = pl.all_horizontal(pl.col(times).is_between(EARLIEST, LATEST, closed="left"))
            self.findings.faults.note("time_out_of_range", self.label, rows.remove(inside))
        elif "origin" in rows and (state[placing.EARLY_ROWS] or not keyed_by_origin):
            self._fault("valid_before_origin", rows, valid < microseconds(rows["origin"]))
        return codes

    def _make_room(self, time: int) -> None:
        """For one more cell, and for a row at this time."""
        if self._numbering.count == len(self._cells):
            self._numbering.grow()
            self._cells = np.pad(self._cells, ((0, len(self._numbering.known) - len(self._cells)), (0, 0)))
        if not self._time_edges[0] <= time < self._time_edges[-1]:
            self._times = min(self._times[0], time), max(self._times[1], time)
            self._time_edges = self.recipe.cells.time_edges(*self._times)

    def _add_values(self, rows: pl.DataFrame, actual: NDArray[Any], capacity: NDArray[Any], codes: Codes) -> None:
        levels, needs = self.recipe.preparation.levels, {need for one in self.recipe.measures for need in one.needs}
        floor = rows["threshold"].cast(pl.Float64).to_numpy() if "threshold" in needs else np.empty(0)
        if "mean" in needs and "mean" in rows:
            self._fault("bad_mean", rows, ~np.isnan(actual) & ~np.isfinite(rows["mean"].to_numpy()), "mean")
        given = (
            computed_values(rows, self._computed, self.recipe.in_points).to_numpy().T
            if self._computed
            else np.empty((0, rows.height))
        )
        quantiles = float_columns([rows[name] for name in levels])
        flags = self._sums.add(
            quantiles, actual, capacity, floor, np.ascontiguousarray(given), codes, self._numbering.count
        )
        if flags is None:
            return
        self._fault("infinite_actual", rows, flags & losses.INFINITE_ACTUAL != 0, "actual")
        if (unscaled := flags & losses.BAD_CAPACITY != 0).any():
            label = " with ".join(filter(None, [self.label, self.recipe.preparation.capacity_file]))
            self.findings.faults.note("bad_capacity", label, rows, ["capacity"], unscaled)
        if (broken := (flags & losses.NOT_FINITE != 0) & ~np.isnan(actual)).any():
            first = np.array([column[broken.argmax()] for column in quantiles])
            self._fault(
                "bad_quantile", rows, broken, *(levels[index] for index in np.flatnonzero(~np.isfinite(first))[:3])
            )
        if (crossing := flags & losses.CROSSING != 0).any():
            first = np.array([column[crossing.argmax()] for column in quantiles])
            place = int((first[1:] < first[:-1]).argmax())
            self.findings.counts[self.arm, "crossing"] += int(np.count_nonzero(crossing))
            self._fault("crossing", rows, crossing, *levels[place : place + 2])

    def _fault(self, kind: str, rows: pl.DataFrame, wrong: Mask, *shown: str) -> None:
        if wrong.any():
            self.findings.faults.note(kind, self.label, rows, shown, wrong)

    def totals(self) -> pl.DataFrame:
        """Labels are worked out for one row of each cell, and cells with the same labels are merged."""
        count = self._numbering.count
        cells = self._cells[1:count].T
        firsts = pl.DataFrame(
            {
                "substation": self._names.gather(cells[placing.SUBSTATION]),
                "origin": pl.Series(cells[placing.ORIGIN]).cast(UTC),
                "valid_time": pl.Series(cells[placing.VALID]).cast(UTC),
            }
        )
        firsts = firsts.hstack(pl.concat(self._exact_values)) if self._exact_values else firsts
        columns = {"rows": cells[placing.ROWS], "fingerprint": cells[placing.FINGERPRINT].view(np.uint64)}
        if self.recipe.measures:
            names = (SUM + measure.name for measure in (*self._native, *self._computed))
            columns |= dict(zip(names, self._sums.result(count)[1:].T, strict=True))
        totals = add_up([self.recipe.cells.label(firsts).hstack(pl.DataFrame(columns))])
        return totals.insert_column(0, pl.Series("arm", [self.arm]).new_from_index(0, totals.height))

    def spans(self) -> pl.DataFrame:
        """Per substation: its rows, its first and last key, and the orders in which its keys rose."""
        seen = np.flatnonzero(self._spans[:, placing.SPAN_ROWS])
        return pl.DataFrame(
            {"substation": self._names.gather(seen), **dict(zip(SPAN_COLUMNS, self._spans[seen].T, strict=True))}
        )

    @property
    def fingerprint(self) -> int:
        """Of all rows, scored or not."""
        return int(self._cells[: self._numbering.count, placing.FINGERPRINT].sum())

    @property
    def origins(self) -> list[int]:
        keyed_by_origin = "origin" in self.recipe.preparation.key
        return self._state[[placing.LEAST_ORIGIN, placing.MOST_ORIGIN]].tolist() if keyed_by_origin else []


def computed_values(rows: pl.DataFrame, measures: Sequence[Measure], in_points: bool) -> pl.DataFrame:
    """The measures that are Polars expressions."""
    scale = 100 / pl.col("capacity").cast(pl.Float64) if in_points else pl.lit(1.0)
    mean = {"mean": "q50"} if "mean" not in rows and "q50" in rows else {}
    return rows.with_columns(__scale=scale, **mean).select(**{measure.name: measure.expression for measure in measures})
