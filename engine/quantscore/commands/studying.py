"""`qs.study`, `qs.register_study` and `qs.new_study`."""

import tempfile
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from quantscore.backtesting.cache import Cache
from quantscore.backtesting.plan import in_plan
from quantscore.errors import UsageError
from quantscore.execution import running_on
from quantscore.forks import safe_after_fork
from quantscore.output import write_text
from quantscore.studies.planning.design import Design
from quantscore.studies.planning.exhibits import exhibits_of
from quantscore.studies.planning.plan import read_plan
from quantscore.studies.planning.registration import Standing, register

if TYPE_CHECKING:
    from quantscore.studies.writing.result import Study


@safe_after_fork
def study(
    plan: str | Path | Mapping[str, Any],
    output: str | Path | None = None,
    cache: str | Path | None = None,
    cluster: str | None = None,
    client: Any = None,
) -> "Study":
    """Run a study from its plan, a TOML file or the same as a dict, to a verdict.

    The folder `output` gets result.md, result.html, result.json, the block totals and the frames. Finished work is
    kept in `cache`, by default `output/.cache`. With neither, nothing is kept. With a Dask scheduler's address as
    `cluster`, or a Dask `client`, fits and passes are made there.
    """
    from quantscore.studies.runner import run_study

    if output is None and (cluster or client):
        raise UsageError("On a cluster a study needs an output folder that the workers can reach. Give output.")
    file = read_plan(plan)
    with running_on(cluster, client), in_plan(file.label), tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch if output is None else output)
        return run_study(file, folder, Cache.of(cache, folder), write=output is not None)


def register_study(plan: str | Path) -> Standing:
    """Check a plan, and record it beside its file as it stands before any result exists."""
    file = read_plan(plan)
    with in_plan(file.label):
        exhibits_of(Design(file))
    return register(file)


def new_study(plan: str | Path = "study.toml") -> Path:
    """Write a commented plan to start from. It runs as it is, on a made-up network."""
    if Path(plan).exists():
        raise UsageError(f"{plan} exists. Give the new plan another name.")
    write_text(
        plan, resources.files("quantscore.studies.planning").joinpath("template.toml").read_text(encoding="utf-8")
    )
    return Path(plan)
