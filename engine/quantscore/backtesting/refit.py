"""One refit of one substation or pool: train each model on what is visible, and forecast its segment's origins."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from quantscore.backtesting import features
from quantscore.backtesting.arms import Fitted
from quantscore.backtesting.data import NoForecast
from quantscore.backtesting.features import Pairs
from quantscore.backtesting.plan import Plan
from quantscore.backtesting.schedule import Segment, effective_winters, row_weights
from quantscore.backtesting.site import Site
from quantscore.backtesting.weather import Columns
from quantscore.frames.columns import microseconds
from quantscore.frames.durations import DAY
from quantscore.frames.levels import level_name, level_weights
from quantscore.frames.visibility import as_times
from quantscore.models.adapter import Training
from quantscore_kernels.grouping import scramble
from quantscore_kernels.native import FloatTable, Ints

LEAST_HISTORY_DAYS = 7
_FULL_SITES_IN_POOL = 4  # a larger pool trains on as many rows as this many substations have


@dataclass(frozen=True)
class Fit:
    forecasts: Sequence[pl.DataFrame]  # for each site, a row for each of the segment's pairs
    facts: dict[str, Any]
    explanation: pl.DataFrame | None


class Refit:
    """Tables are built once for all models that want the same."""

    def __init__(self, plan: Plan, sites: Sequence[Site], segment: Segment) -> None:
        self.plan, self.sites, self.segment = plan, sites, segment
        self.is_last = segment.last + segment.every > plan.last_origin  # only the last fit is explained
        self._done: dict[Any, Any] = {}

    @cached_property
    def pairs(self) -> list[Pairs]:
        return [
            features.forecast_pairs(site, self.segment.origins, self.plan.backtest.horizon.length)
            for site in self.sites
        ]

    def fit(self, fitted: Fitted) -> Fit:
        model = fitted.make()
        origin = self._first_with_history(1 if getattr(model, "learns", True) is False else None)
        training = self.training(fitted, model, origin)
        model.fit(training)
        forecasts = [self._forecast(fitted, model, index, origin) for index in range(len(self.sites))]
        winters = training.shared(
            "winters", lambda: effective_winters(microseconds(training.keys["valid_time"]), training.weights), True
        )
        facts = {
            "origin": origin,
            "training_rows": len(training.target),
            "effective_winters": winters,
            "explained": self.is_last,
        }
        return Fit(forecasts, facts, model.explain() if self.is_last and hasattr(model, "explain") else None)

    def last_to_read(self, fitted: Fitted) -> int:
        """The last origin whose visible readings can change the forecasts. Without lags, that of the fit."""
        if features.FROM_READINGS & set(fitted.groups):
            return self.segment.last
        try:
            return int(self._once("first with history", lambda: self._first_with_history(None)))
        except NoForecast:
            return self.segment.last

    def _once(self, key: Any, compute: Any) -> Any:
        if key not in self._done:
            self._done[key] = compute()
        return self._done[key]

    def _first_with_history(self, least_readings: int | None) -> int:
        origins = self.segment.origins
        read = sum(site.readings_before[site.visible(origins)] for site in self.sites)
        enough = np.asarray(read >= (least_readings or LEAST_HISTORY_DAYS * DAY // self.sites[0].timing.period))
        if not enough.any():
            raise NoForecast(f"under {LEAST_HISTORY_DAYS} days of readings were visible")
        return int(origins[enough.argmax()])

    def training(self, fitted: Fitted, model: Any, origin: int) -> Training:
        keys, from_origin = (
            fitted.keys,
            bool(features.FROM_ORIGIN & set(fitted.groups)) or fitted.keys.train_on == "forecasts",
        )
        per_reading = getattr(model, "pairs_per_reading", None) if from_origin else 1
        window = keys.window.length if keys.window else None
        if getattr(model, "learns", True) is False:
            per_reading, window = 1, -1
        member = None if keys.ensemble == "mean" else 0
        rows = fitted.groups, fitted.variables, keys.pooled, keys.train_on, member, window, per_reading, origin

        def unweighted() -> Training:
            parts = [
                self._site_rows(fitted, index, origin, window, per_reading, member) for index in range(len(self.sites))
            ]
            inputs, target, labels = (list(column) for column in zip(*parts, strict=True))
            if not sum(map(len, target)):
                raise NoForecast("no reading was visible within its window")
            return Training(
                pl.concat(inputs, how="diagonal").fill_null(np.nan),
                np.concatenate(target),
                np.empty(0),
                pl.concat(labels),
                self.plan.levels,
            )

        def weighted() -> Training:
            training: Training = self._once(rows, unweighted)
            weights = row_weights(keys, microseconds(training.keys["valid_time"]), origin, self.segment.middle)
            return replace(training, weights=weights, _of_weights={})

        training = self._once((rows, keys.half_life, keys.seasonal_bonus, fitted.copy), weighted)
        # A model of the user's could write into its arrays, which other arms share.
        return (
            training
            if getattr(model, "row_wise", False)
            else replace(training, target=training.target.copy(), weights=training.weights.copy())
        )

    def _site_rows(
        self, fitted: Fitted, place: int, origin: int, window: int | None, per_reading: int | None, member: int | None
    ) -> tuple[pl.DataFrame, np.ndarray, pl.DataFrame]:
        site = self.sites[place]
        index = np.flatnonzero(~np.isnan(site.load[: site.visible(origin)]))
        if window is not None:
            index = index[-1:] if window < 0 else index[site.times[index] >= origin - window]
        if len(self.sites) > _FULL_SITES_IN_POOL:
            index = index[
                scramble((site.times[index] + place).astype(np.uint64)) % np.uint64(len(self.sites))
                < _FULL_SITES_IN_POOL
            ]
        pairs = self._training_pairs(site, index, per_reading)
        if fitted.keys.train_on == "forecasts":
            weather = features.forecast_weather(site, pairs, member)
        else:
            weather = features.observed_weather(site, pairs, origin) if fitted.variables else {}
        labels = pl.DataFrame(
            {
                "substation": site.place.name,
                "origin": as_times(pairs.origin),
                "valid_time": as_times(site.times[pairs.index]),
            }
        )
        return self._inputs(fitted, place, pairs, weather), site.load[pairs.index] / self._unit(fitted, site), labels

    def _training_pairs(self, site: Site, index: Ints, per_reading: int | None) -> Pairs:
        """Each reading with the scheduled origins that would have forecast it: all, or a few picked by its time."""
        horizon, times = self.plan.backtest.horizon.length, site.times[index]
        step = min(self.segment.every, horizon)
        latest = times - 1 - (times - 1 - self.plan.first_origin) % step
        choices = (latest - (times - horizon)) // step + 1
        counts = np.minimum(choices, per_reading or choices)
        row = np.repeat(np.arange(len(index)), counts)
        nth = np.arange(len(row)) - np.repeat(np.cumsum(counts) - counts, counts)
        start = (scramble(times.astype(np.uint64)) % choices.astype(np.uint64)).astype(np.int64)
        return Pairs(latest[row] - step * ((start[row] + nth * choices[row] // counts[row]) % choices[row]), index[row])

    def _unit(self, fitted: Fitted, site: Site) -> float:
        return site.capacity if fitted.keys.pooled else 1.0

    def _inputs(self, fitted: Fitted, place: int, pairs: Pairs, weather: Columns) -> pl.DataFrame:
        site = self.sites[place]
        table = features.inputs(site, pairs, fitted.groups, fitted.variables, weather)
        if not fitted.keys.pooled:
            return table
        if "solar" in fitted.groups and not site.solar and any(other.solar for other in self.sites):
            table = table.with_columns(
                pl.lit(np.nan, pl.Float32).alias(name) for name in ("solar_elevation", "solar_azimuth")
            )
        table = table.with_columns(pl.col(features.IN_LOAD_UNITS) / site.capacity, substation=pl.lit(place, pl.Float32))
        return table.select(sorted(table.columns))

    def _forecast(self, fitted: Fitted, model: Any, place: int, origin: int) -> pl.DataFrame:
        site, pairs, levels = self.sites[place], self.pairs[place], self.plan.levels
        members = {"control": [0], "mean": [None], "members": range(site.weather.members)}[fitted.keys.ensemble]
        skipped = int(np.searchsorted(pairs.origin, origin))
        if skipped == len(pairs.origin):
            return pl.DataFrame({"mean": np.full(skipped, np.nan, np.float32)})
        each = np.stack([self._predict(fitted, model, place, pairs[skipped:], member) for member in members])  # type: ignore[attr-defined]
        if each.ndim == 2:
            values, names = each.mean(axis=0)[:, None], ["mean"]
        else:
            values, names = (
                np.sort(each[0], axis=1) if len(each) == 1 else _pooled(each, levels),
                list(map(level_name, levels)),
            )
        values = np.pad(values * self._unit(fitted, site), ((skipped, 0), (0, 0)), constant_values=np.nan)
        return pl.DataFrame(dict(zip(names, values.T.astype(np.float32), strict=True)))

    def _predict(self, fitted: Fitted, model: Any, place: int, pairs: Pairs, member: int | None) -> np.ndarray:
        site, row_wise = self.sites[place], getattr(model, "row_wise", False)
        alike = (
            row_wise
            and not features.FROM_ORIGIN & set(fitted.groups)
            and (site.weather.perfect or not fitted.variables)
        )

        def prepare() -> tuple[pl.DataFrame, np.ndarray]:
            # Where inputs do not depend on the origin, each valid time is forecast once.
            _, first, spread = np.unique(
                pairs.index if alike else np.arange(len(pairs.index)), return_index=True, return_inverse=True
            )
            weather = features.forecast_weather(site, pairs[first], member) if fitted.variables else {}
            return self._inputs(fitted, place, pairs[first], weather), spread

        inputs, spread = self._once(
            (place, fitted.groups, fitted.variables, fitted.keys.pooled, member, alike, len(pairs.index)), prepare
        )
        # Later origins' rows hold readings that earlier origins must not see, so a model gets one origin at a time.
        edges = [0, *([] if row_wise else np.flatnonzero(np.diff(pairs.origin)) + 1), inputs.height]
        parts = []
        for start, end in itertools.pairwise(edges):
            parts.append(np.asarray(model.predict(inputs if row_wise else inputs[start:end]), np.float64))
            if parts[-1].shape not in ((end - start,), (end - start, len(self.plan.levels))):
                raise ValueError(
                    f"predict gave shape {parts[-1].shape} for {end - start} rows; give a mean per row, or "
                    f"{len(self.plan.levels)} quantiles"
                )
        return np.concatenate(parts)[spread]


def _pooled(each: np.ndarray, levels: Sequence[float]) -> FloatTable:
    """Quantiles of the mixture of members × rows × levels, each quantile standing for the probability around it."""
    values = each.transpose(1, 0, 2).reshape(each.shape[1], -1)
    order = np.argsort(values, axis=1)
    mass = np.cumsum(np.tile(level_weights(levels, "mass"), len(each))[order], axis=1) / len(each)
    places = np.stack([(mass < level).sum(axis=1) for level in levels], axis=1).clip(max=values.shape[1] - 1)
    return np.take_along_axis(values, np.take_along_axis(order, places, axis=1), axis=1)
