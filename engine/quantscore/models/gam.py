"""Ridge-penalised additive splines of calendar, temperature and sun: a convex fit of the mean."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import polars as pl
from pydantic import PositiveFloat
from scipy.linalg import cho_solve

from quantscore.models.adapter import BuiltIn, Training
from quantscore.models.splines import Spline, Term, design, shapes
from quantscore_kernels.native import Floats, FloatTable
from quantscore_kernels.regression import Design, multiply, normal_equations

_CALENDAR = ("time_of_day", "weekday", "day_of_year", "holiday", "day_off", "near_holiday", "year_end", "summer_time")
_HUBER_BEND = 1.345 / 0.6745  # in median absolute residuals


def terms_for(inputs: pl.DataFrame) -> Iterator[Term]:
    """Main effects are free to be large; finer products only correct them."""

    def cyclic(column: str, count: int, cycle: float) -> Spline:
        return Spline(column, tuple(np.arange(count) * cycle / count), cycle)

    def spread(column: str, count: int) -> Spline:
        values = inputs[column].drop_nans().to_numpy()
        knots = np.quantile(values, [0.002, *np.linspace(0.04, 0.96, count - 2), 0.998])
        return Spline(column, tuple(knots[np.append(True, np.diff(knots) > 0.01 * np.ptp(knots))]))

    def hours(count: int) -> tuple[Spline, ...]:
        return (cyclic("time_of_day", count, 24),) if "time_of_day" in inputs else ()

    def flag(column: str) -> Spline:
        return Spline(column, (1.0,), steps=True)

    usable = [column.name for column in inputs if (column.drop_nans().max() or 0) != (column.drop_nans().min() or 0)]
    if "time_of_day" in inputs:
        weekday = Spline("weekday", tuple(range(1, 8)), steps=True)
        yield Term(hours(48), 3)
        yield Term((flag("day_off"), *hours(48)), 1)
        yield Term((weekday, *hours(24)), 0.4)
        yield Term((flag("holiday"), *hours(12)), 0.4)
        yield Term((flag("near_holiday"), *hours(4)), 0.3)
        yield Term((Spline("year_end", tuple(range(1, 16)), steps=True), *hours(3)), 0.4)
        yield Term((flag("summer_time"), *hours(24)), 0.4)
        yield Term((cyclic("day_of_year", 12, 366),), 0.2)
        yield Term((cyclic("day_of_year", 8, 366), *hours(24)), 0.3)
        yield Term((flag("day_off"), cyclic("day_of_year", 4, 366), *hours(12)), 0.2)
    for column in (name for name in usable if name not in (*_CALENDAR, "solar_azimuth")):
        if column == "solar_elevation":
            yield Term((Spline(column, (-90, -18, -9, -4, 0, 4, 10, 20, 40, 90)), *hours(4)), 0.5)
            continue
        yield Term((spread(column, 8),), 1)
        if hours(1) and column.startswith(("temperature", "irradiance", "radiation")):
            yield Term((spread(column, 5), *hours(8)), 0.4)
    if "temperature" in usable and hours(1):
        yield Term((flag("day_off"), spread("temperature", 4), *hours(6)), 0.2)


class Gam(BuiltIn):
    inputs: ClassVar = ("calendar", "solar", "weather")
    gives: ClassVar = "mean"
    ridge: PositiveFloat = 1.0
    robust: bool = False  # Huber's loss in place of squares
    _training: Training
    _terms: tuple[Term, ...]
    _equations: tuple[FloatTable, Floats]
    _coefficients: Floats

    def fit(self, training: Training) -> None:
        self._training = training
        self._terms = terms = training.shared("terms", lambda: tuple(terms_for(training.inputs)), weighted=False)
        rows = training.shared("design", lambda: design(terms, training.inputs), weighted=False)
        self._equations, self._coefficients = training.shared(
            ("fit", self.ridge, self.robust), lambda: self._fit(rows), weighted=True
        )

    def _fit(self, rows: Design) -> tuple[tuple[FloatTable, Floats], Floats]:
        training, every = self._training, np.ones(rows.width, bool)
        self._equations = training.shared(
            "equations", lambda: normal_equations(rows, training.target, training.weights), weighted=True
        )
        for _ in range(3 if self.robust else 0):
            miss = np.abs(training.target - multiply(rows, self._solve(every)))
            bend = max(_HUBER_BEND * np.median(miss), 1e-30)
            self._equations = normal_equations(rows, training.target, training.weights * bend / np.maximum(miss, bend))
        return self._equations, self._solve(every)

    def _solve(self, used: np.ndarray) -> Floats:
        gram, moments = self._equations
        system = gram.copy() if used.all() else gram[np.ix_(used, used)]
        penalised = np.arange(1, len(system))
        system[penalised, penalised] += self.ridge
        coefficients = np.zeros(len(used))
        # NumPy's factorisation lets other threads run, which SciPy's does not.
        coefficients[used] = cho_solve((np.linalg.cholesky(system.T).T, False), moments[used], check_finite=False)
        return coefficients

    def predict(self, inputs: pl.DataFrame) -> Floats:
        """A row that lacks some inputs gets the fit that never had them, which the same equations give."""

        def prepare() -> tuple[pl.DataFrame, Design, np.ndarray]:
            return inputs, design(self._terms, inputs), np.isnan(inputs.to_numpy())

        # Kept with its design, the table stays alive, so its id stays its own.
        _, table, lacking = self._training.shared(id(inputs), prepare, weighted=False)
        mean = multiply(table, self._coefficients)
        for pattern in np.unique(lacking[lacking.any(axis=1)], axis=0) if lacking.any() else ():
            absent, rows = set(np.array(inputs.columns)[pattern]), (lacking == pattern).all(axis=1)
            kept = [not any(spline.column in absent for spline in term.splines) for term in self._terms]
            used = np.repeat([True, *kept], [1, *(term.width for term in self._terms)])
            mean[rows] = multiply(table, self._solve(used))[rows]
        return mean

    def explain(self) -> pl.DataFrame:
        return shapes(self._terms, self._coefficients)
