"""A made-up network as files, with a plan that runs on them."""

from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import polars as pl
import pyarrow.parquet

from quantscore.errors import UsageError
from quantscore.execution import run
from quantscore.output import atomic, write_text
from quantscore.simulation.network import ZONE, Network

_SMALL = ("sites", "events", "disturbances")
_LARGE = ("load", "weather", "weather_forecast", "truth")
DATA_KEYS = {"timezone": ZONE, "holidays": "GB-ENG", "telemetry_delay": "3h30m", "weather_delay": "6h"}
_MARK = "# A made-up network"
_PLAN = """{mark}: {network.substations} substations, {network.days} days, seed {network.seed}.
format_version = 1

[data]
load = "load.parquet"
weather = "weather.parquet"
{forecast}
sites = "sites.csv"
exclude = "events.csv"
timezone = "{timezone}"
holidays = "{holidays}"
telemetry_delay = "{telemetry_delay}"

[backtest]
first_origin = {first}T12:00:00Z
last_origin = {last}T12:00:00Z
every = "1d"
horizon = "{network.horizon_days}d"

[arms.heuristic]
model = "manual_heuristic"

[arms.climatology]
model = "climatology"
refit = "3mo"

[arms.xgboost]
model = "xgboost"
refit = "never"
settings = {{ rounds = 100 }}

[arms.gam_stack]
preset = "gam_stack"
refit = "3mo"
"""


def plan_text(network: Network) -> str:
    first, last = (
        network.start + timedelta(days)
        for days in (max(network.days - 365, network.days * 2 // 3), network.days - network.horizon_days - 1)
    )
    forecast = (
        f'weather_forecast = "weather_forecast.parquet"\nweather_delay = "{DATA_KEYS["weather_delay"]}"'
        if network.members
        else "perfect_weather = true"
    )
    return _PLAN.format(mark=_MARK, network=network, forecast=forecast, first=first, last=max(first, last), **DATA_KEYS)


def write_network(network: Network, folder: Path) -> Path:
    """Returns the plan's path. Files of these names that another hand wrote are never replaced."""
    plan, text = folder / "plan.toml", plan_text(network)
    paths = {name: folder / f"{name}.parquet" for name in _LARGE} | {name: folder / f"{name}.csv" for name in _SMALL}
    ours = plan.is_file() and plan.read_text(encoding="utf-8", errors="replace") == text
    if not ours and (taken := [path for path in (plan, *paths.values()) if path.exists()]):
        raise UsageError(
            f"{taken[0]} exists, and is not from this very simulation. Choose another folder, or empty this one."
        )
    write_text(plan, text)
    small: dict[str, list[pl.DataFrame]] = {name: [] for name in _SMALL}
    with ExitStack() as stack:
        writers = {}
        for tables in run(network.substation, range(network.substations), "Simulating"):
            for name, table in tables.items():
                if name in small:
                    small[name].append(table)
                    continue
                if name not in writers:
                    path = stack.enter_context(atomic(paths[name]))
                    writers[name] = stack.enter_context(
                        pyarrow.parquet.ParquetWriter(path, table.to_arrow().schema, compression="zstd")
                    )
                writers[name].write_table(table.to_arrow())
    for name, parts in small.items():
        write_text(paths[name], pl.concat(parts).write_csv(datetime_format="%Y-%m-%dT%H:%M:%SZ"))
    return plan
