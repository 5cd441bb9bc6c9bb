"""Files of observed and forecast weather. Every numeric column beside the key is a variable."""

import re
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from quantscore.errors import DataError
from quantscore.frames import names
from quantscore.frames.faults import Fault
from quantscore.frames.forecasts import with_times
from quantscore.frames.sources import FILE, blaming
from quantscore.frames.substations import BySubstation
from quantscore.frames.tables import LIKE_A_NUMBER, Table, joined, open_tables, original_columns
from quantscore.frames.telemetry import open_keyed
from quantscore.options import Reading


@dataclass(frozen=True)
class WeatherFile:
    table: Table
    variables: tuple[str, ...]
    parted: BySubstation | None  # none where one weather serves all
    members: tuple[Any, ...] = ()

    @property
    def substations(self) -> list[str]:
        return self.parted.names if self.parted else []

    def of(self, substation: str) -> pl.DataFrame:
        """With members numbered from 0."""
        with blaming(self.table.label):
            found = (self.parted.of(substation) if self.parted else self.table.rows.collect()).drop(FILE, strict=False)
        if not self.members:
            return found
        key = ["origin", "valid_time", "member"]
        if any(found[name].null_count() for name in key):
            raise DataError(f"{self.table.label} has rows without an origin, valid time or member. Remove them.")
        if (twins := found.filter(pl.struct(key).is_duplicated())).height:
            raise DataError(
                str(
                    Fault.of(
                        "duplicate_key", self.table.label, twins.height, twins.select(key).unique(maintain_order=True)
                    )
                )
            )
        return found.with_columns(
            pl.col("member").replace_strict(self.members, range(len(self.members)), return_dtype=pl.Int64)
        )


def _opened(table: Table) -> WeatherFile:
    key = (*names.SUBSTATION, *names.ORIGIN, *names.TIME, *names.MEMBER)
    variables = tuple(
        name
        for name, dtype in table.schema.items()
        if name not in key and dtype.is_numeric() and not name.startswith("unnamed_")
    )
    for name in (
        name
        for name, dtype in table.schema.items()
        if name not in (*key, FILE) and dtype == pl.String and not table.on_disk
    ):
        cells = table.rows.select(pl.selectors.by_name(name)).collect().to_series().drop_nulls()
        words = cells.filter(~cells.str.contains(LIKE_A_NUMBER))
        if 0 < 2 * len(words) < len(cells):
            raise DataError(
                f"{table.label}: '{words[0]}' in {name} is not a number. Correct it, or leave the cell empty."
            )
    if not variables:
        raise names.missing_role("temperature", table.label, original_columns(table))
    parted = BySubstation(table.label, table.rows) if "substation" in table.schema else None
    return WeatherFile(table, variables, parted if parted and parted.names else None)


def open_weather(source: str, reading: Reading) -> WeatherFile:
    table = open_keyed(source, "the weather", names.WEATHER, reading, (), lazy=True)
    if "valid_time" not in table.schema:
        raise names.missing_role("valid_time", table.label, original_columns(table))
    return _opened(table)


def open_weather_forecast(source: str, reading: Reading) -> WeatherFile:
    table = with_times(
        joined(open_tables(source, "the weather forecast", names.WEATHER_FORECAST, reading), reading), reading
    )
    if "origin" not in table.schema:
        raise names.missing_role("origin", table.label, original_columns(table))
    if "member" not in table.schema:
        table = replace(table, rows=table.rows.with_columns(member=0))
    with blaming(table.label):
        members = (
            table.rows.select(pl.col("member").unique().drop_nulls().sort())
            .collect(engine="streaming")
            .to_series()
            .to_list()
        )
    # The control comes first: by its name, or as the lowest number.
    members.sort(key=lambda member: not re.fullmatch("ctrl|control|cf", str(member).lower()))
    return replace(_opened(table), members=tuple(members))
