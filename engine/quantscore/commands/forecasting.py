"""`qs.backtest`, `qs.simulate`, `qs.presets` and `qs.demo`."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from quantscore.backtesting.arms import presets_text
from quantscore.backtesting.cache import Cache
from quantscore.backtesting.plan import in_plan
from quantscore.backtesting.runner import Backtest, open_data, run_backtest
from quantscore.commands.signatures import with_options
from quantscore.errors import unknown
from quantscore.execution import running_on
from quantscore.forks import safe_after_fork
from quantscore.options import Simulating, reject_unknown, take
from quantscore.output import sole_writer
from quantscore.reporting.result import Result
from quantscore.studies.planning.plan import read_plan


@safe_after_fork
def backtest(
    plan: str | Path | Mapping[str, Any],
    output: str | Path,
    cache: str | Path | None = None,
    cluster: str | None = None,
    client: Any = None,
) -> Backtest:
    """Forecast every origin of a plan with each of its arms, and write one frame per arm into the folder `output`.

    `plan` is a TOML file, or the same as a dict. Finished work is kept in `cache`, by default `output/.cache`.
    With a Dask scheduler's address as `cluster`, or a Dask `client`, the work is done there.
    """
    file = read_plan(plan)
    with running_on(cluster, client):
        kept = Cache.of(cache, output)
        with in_plan(file.label):
            data, arms = open_data(file.for_backtest, file.folder, kept)
        with sole_writer(Path(output)):
            return run_backtest(data, arms, Path(output), kept)


@with_options(Simulating)
def simulate(output: str | Path, **options: Any) -> Path:
    """Write a made-up network with known truth into a folder, and return the path of a plan that runs on it."""
    from quantscore.simulation.files import write_network
    from quantscore.simulation.network import Network

    reject_unknown(options, (Simulating,))
    return write_network(Network(**vars(take(Simulating, options))), Path(output))


def presets(name: str | None = None) -> str:
    """The presets' definitions, or one of them, as text to copy into a plan."""
    blocks = {
        match[1]: match[0]
        for match in re.finditer(r"(?:^#.*\n)*^\[arms\.(\w+)\]\n(?:.+\n)*", presets_text(), re.MULTILINE)
    }
    if name and name not in blocks:
        raise unknown("preset", name, blocks)
    return blocks[name] if name else presets_text()


def demo(seed: int = 0, output: str | Path = "demo.html") -> Result:
    """Simulate a small network, backtest a few arms on it, score them, and write the report to `output`."""
    from quantscore.commands.pages import report

    with tempfile.TemporaryDirectory() as folder:
        plan = simulate(folder, substations=2, days=630, members=0, horizon_days=2, seed=seed)
        return report(backtest(plan, Path(folder) / "frames").frames, output=output).result
