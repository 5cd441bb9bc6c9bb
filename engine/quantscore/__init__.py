"""Judge probabilistic forecasts of electricity demand.

>>> import quantscore as qs
>>> result = qs.score("frames/*.parquet", by="lead")
>>> result.table
"""

import importlib
from typing import TYPE_CHECKING, Any

from quantscore import forks as forks  # it must hear of a fork before any call is made
from quantscore.errors import DataError, QuantscoreError, UsageError
from quantscore.version import __version__

if TYPE_CHECKING:
    from quantscore.commands.checking import check, read_forecasts, read_telemetry
    from quantscore.commands.combining import apply_stages, blend
    from quantscore.commands.forecasting import backtest, demo, presets, simulate
    from quantscore.commands.pages import report
    from quantscore.commands.scoring import score
    from quantscore.commands.studying import new_study, register_study, study
    from quantscore.models.adapter import Training
    from quantscore.reporting.inspection import Inspection
    from quantscore.reporting.result import Result
    from quantscore.scoring.totals import Totals, load_totals, merge_totals
    from quantscore.studies.writing.result import Study

__all__ = [
    "DataError",
    "Inspection",
    "QuantscoreError",
    "Result",
    "Study",
    "Totals",
    "Training",
    "UsageError",
    "__version__",
    "apply_stages",
    "backtest",
    "blend",
    "check",
    "demo",
    "load_totals",
    "merge_totals",
    "new_study",
    "presets",
    "read_forecasts",
    "read_telemetry",
    "register_study",
    "report",
    "score",
    "simulate",
    "study",
]

# Each name is imported on first use, so that one command never waits for another's libraries.
_HOMES = {
    "commands.scoring": ("score",),
    "commands.forecasting": ("backtest", "simulate", "presets", "demo"),
    "commands.studying": ("study", "register_study", "new_study"),
    "studies.writing.result": ("Study",),
    "commands.pages": ("report",),
    "commands.combining": ("blend", "apply_stages"),
    "models.adapter": ("Training",),
    "commands.checking": ("check", "read_forecasts", "read_telemetry"),
    "reporting.inspection": ("Inspection",),
    "reporting.result": ("Result",),
    "scoring.totals": ("Totals", "load_totals", "merge_totals"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"quantscore.{module}"), name)
    raise AttributeError(f"module 'quantscore' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
