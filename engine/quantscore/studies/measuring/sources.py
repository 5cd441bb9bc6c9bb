"""A study's arms as frames: backtested, or stored by somebody else; and how the scorer is to read them."""

import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from quantscore.backtesting.arms import Arm, Blend, Fitted, Stored, file_safe
from quantscore.backtesting.cache import Cache, Entry, code_behind, digest, own_code
from quantscore.backtesting.data import Dataset, NoForecast
from quantscore.backtesting.parts import Need, with_members
from quantscore.backtesting.plan import FILE_KEYS, located
from quantscore.backtesting.runner import DETAILS, Backtest, open_data, run_backtest
from quantscore.backtesting.weather_files import open_weather
from quantscore.errors import UsageError, unknown
from quantscore.frames import names
from quantscore.frames.filters import Condition
from quantscore.frames.sources import file_digest, input_files
from quantscore.frames.telemetry import open_keyed, open_telemetry
from quantscore.frames.variables import local
from quantscore.options import Measuring, Reading, Selection
from quantscore.scoring.scorer import make_totals, open_for_scoring
from quantscore.scoring.totals import Totals
from quantscore.studies.planning.design import AGAIN, Design
from quantscore.studies.planning.scopes import Rows

_DAILY = re.compile(r"daily_(mean|min|max)_(\w+)")


def _members_alone(arms: Mapping[str, Arm]) -> dict[str, Arm]:
    """Those that are not arms already. The audit holds each blend against its members."""
    found = {arm: name for name, arm in arms.items()}
    for name, arm in arms.items():
        for label, member in (
            zip(arm.source.names, arm.source.members, strict=True) if isinstance(arm.source, Blend) else ()
        ):
            found.setdefault(member, f"{name}__only={file_safe(label)}")
    return {name: arm for arm, name in found.items() if name not in arms}


class Sources:
    def __init__(self, design: Design, cache: Cache) -> None:
        self.design, self.cache, self.folder = design, cache, design.file.folder
        self.data: Dataset | None = None
        self.arms: dict[str, Arm] = design.arms
        if design.plan.backtest:
            self.data, self.arms = open_data(design.file.for_backtest, self.folder, cache)
        self.arms = self.arms | _members_alone(self.arms)
        again = [arm for one in design.all_estimates for arm in one.arms if arm.endswith(AGAIN)]
        self.twins = {name: self.arms[name.removesuffix(AGAIN)].again() for name in again}
        self.written = self.data.plan.data if self.data else design.plan.data
        self.timezone = self.written.timezone or "UTC"
        self.parts = [need.arm.source for need in with_members(map(Need, self.arms.values()))]
        self.backtest: Backtest | None = None
        self.frames: Mapping[str, Any] = {
            name: self.path(arm.source.frame) for name, arm in self.arms.items() if isinstance(arm.source, Stored)
        }

    def path(self, name: str) -> str:
        return located(self.folder, name)

    @property
    def inputs(self) -> list[str]:
        given = [getattr(self.written, key) for key in FILE_KEYS] + [self.design.about.conditions]
        given += [source.frame for source in self.parts if isinstance(source, Stored)]
        return [self.path(name) for name in dict.fromkeys(given) if name]

    @cached_property
    def key(self) -> str:
        """Of all that the frames, and totals of them, depend on. A remote file may change unseen."""
        plan, models = self.design.plan, dict.fromkeys(one.model for one in self.parts if isinstance(one, Fitted))
        files = [uuid.uuid4() if "://" in file else (file, file_digest(file)) for file in input_files(self.inputs)]
        code = own_code("scoring/*.py", "simulation/*.py", "studies/measuring/*.py")
        about = self.design.about.holdout, self.design.about.weights
        return digest(
            code, plan.data, plan.backtest, about, self.arms, self.twins, files, list(map(code_behind, models))
        )

    def make(self, folder: Path) -> None:
        """Frames that this very plan wrote, and nobody has touched since, are not gone through again."""
        if not self.data:
            return
        frames = {name: folder / f"{name}.parquet" for name in (*self.arms, *self.twins)}

        def stamps() -> list[list[int]]:
            return [[(stat := path.stat()).st_size, stat.st_mtime_ns] for path in frames.values() if path.is_file()]

        key = digest(self.key, str(folder.resolve()))
        if (entry := self.cache.get(key, DETAILS)) and entry.facts["stamps"] == stamps():
            made = Backtest(frames, entry.facts["rows"], **entry.tables, perfect_weather=self.written.perfect_weather)
        else:
            made = run_backtest(self.data, self.arms | self.twins, folder, self.cache)
            tables = {name: getattr(made, name) for name in DETAILS}
            self.cache.put(key, Entry({"stamps": stamps(), "rows": made.rows}, tables))
        self.backtest, self.frames = made, made.frames

    @cached_property
    def _reading(self) -> tuple[Reading, Selection]:
        data, reading = self.written, self.written.reading
        if self.data:
            return replace(reading, timezone=self.timezone, column=()), Selection()
        actuals = data.load and open_telemetry(
            self.path(data.load), replace(reading, stamps=data.stamps), data.where, data.missing
        )
        sites = data.sites and open_keyed(self.path(data.sites), "the sites", names.SITES, reading, ())
        selection = Selection(
            actuals=actuals.rows.collect() if actuals else None,
            capacity=sites.rows.collect() if sites and "capacity" in sites.schema else None,
            exclude=data.exclude and self.path(data.exclude),
        )
        return replace(reading, column=()) if actuals else replace(reading, stamps=data.stamps), selection

    def levels_and_columns(self) -> tuple[tuple[float, ...], set[str]]:
        if self.data and not any(isinstance(source, Stored) for source in self.parts):
            return self.data.plan.levels, set()
        inputs = open_for_scoring([self.frames], self._reading[0], Selection(), Measuring())
        return inputs.levels, {names.squeeze(name) for frame in inputs.frames for name in frame.original.schema}

    def score(self, frames: Mapping[str, Any], rows: Rows, metrics: Sequence[str]) -> Totals:
        """One pass of the scorer."""
        about, (reading, selection) = self.design.about, self._reading
        where = [*rows.where, *([f"valid_time < '{about.holdout}'"] if about.holdout else [])]
        sql = " AND ".join(f"({one}\n)" if "--" in one else f"({one})" for one in where) or None
        asked = [*(key.partition(":")[0] for key in rows.by), *(Condition(sql, "rows", "UTC").names if sql else ())]
        conditions: list[Any] = [self.path(about.conditions)] if about.conditions else []
        conditions += (
            [self._daily(daily)] if (daily := set(filter(_DAILY.fullmatch, asked))) and self.written.weather else []
        )
        options = dict(rows.measuring)
        if self.data and options["limit"] is None and {"avoidable_cost", "periods_over_limit"} & set(metrics):
            options["limit"] = self._limits(self.data, rows, options["limit_fraction"])
        measuring = Measuring(metric=tuple(metrics), by=rows.by, block=rows.block, weights=about.weights, **options)
        selection = replace(selection, where=sql, conditions=conditions)
        return make_totals(open_for_scoring([frames], reading, selection, measuring), selection, measuring)

    def _daily(self, asked: set[str]) -> pl.DataFrame:
        """Each local day's mean, least or greatest observed weather."""
        weather = (self.data and self.data.observed) or open_weather(
            self.path(str(self.written.weather)), self.written.reading
        )
        known = {
            f"daily_{how}_{name}": getattr(pl.col(name).fill_nan(None), how)()
            for name in weather.variables
            for how in ("mean", "min", "max")
        }
        for name in asked - known.keys():
            raise unknown("variable", name, known)
        days = weather.table.rows.group_by(
            *["substation"] * bool(weather.substations), date=local("valid_time", self.timezone).dt.date()
        )
        return days.agg(**{name: known[name] for name in asked}).collect()

    def _limits(self, data: Dataset, rows: Rows, fraction: float) -> dict[str, float]:
        start = data.plan.instant(self.design.plan.periods[rows.period].first) if rows.period else 0
        limits: dict[str, float] = {}
        for name in data.places:
            try:
                site = data.site(name)
            except NoForecast:
                continue
            limits[name] = fraction * np.nanmax(site.load[site.times < max(start, data.plan.first_origin)], initial=0)
            if not limits[name]:
                raise UsageError(
                    f"{name} has no reading above zero before the scored period to take a limit from. Give limit."
                )
        return limits
