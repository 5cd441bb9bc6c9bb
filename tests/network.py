"""A tiny simulated network as tables, to be changed and then written beside a plan."""

import functools
from datetime import UTC, datetime, timedelta

import polars as pl

import quantscore as qs
from quantscore.simulation.network import Network

FIRST = datetime(2022, 3, 1, 12, tzinfo=UTC)
QUICK_XGBOOST = {"model": "xgboost", "settings": {"rounds": 8}}


@functools.cache
def _tables(minutes, substations):
    network = Network(substations=substations, days=100, minutes=minutes, members=3, horizon_days=2, seed=1)
    parts = [network.substation(index) for index in range(substations)]
    found = {name: pl.concat(part[name] for part in parts) for name in ("load", "weather", "weather_forecast", "sites")}
    return {name: table.drop("humidity", "pressure", "rain", "cloud", strict=False) for name, table in found.items()}


def tables(minutes=60, substations=2):
    return dict(_tables(minutes, substations))


def plan(folder, arms, given=None, days=10, first=FIRST, backtest=None, **data):
    folder.mkdir(exist_ok=True, parents=True)
    given = tables() if given is None else given
    for name, table in given.items():
        table.write_parquet(folder / f"{name}.parquet")
    return {
        "data": {name: str(folder / f"{name}.parquet") for name in given}
        | {"timezone": "Europe/London", "holidays": "GB-ENG", "telemetry_delay": "3h30m"}
        | data,
        "backtest": {"first_origin": first, "last_origin": first + timedelta(days - 1), "horizon": "48h"}
        | (backtest or {}),
        "arms": arms,
    }


def run(folder, arms, given=None, **options):
    result = qs.backtest(plan(folder, arms, given, **options), folder / "out")
    return result, {name: pl.read_parquet(path) for name, path in result.frames.items()}
