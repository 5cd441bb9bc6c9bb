"""Plans for the real data in QS_REAL_DATA, as dicts without arms."""

import os
import sys
from datetime import UTC, datetime
from pathlib import Path

# The first and last origin, and the rest of the plan's data
_SETS = {
    "stentaway": ((2019, 3, 1), (2020, 2, 29), {"timezone": "Europe/London", "holidays": "GB-ENG", "missing": [0]}),
    "australia": ((2014, 1, 1), (2014, 12, 23), {}),
    "liander": ((2020, 12, 1), (2021, 1, 20), {"timezone": "Europe/Amsterdam", "holidays": "NL"}),
}
NAMES = tuple(_SETS)


def real_plan(name: str, arms: dict, **data) -> dict:
    if "QS_REAL_DATA" not in os.environ:
        print("Skipped: QS_REAL_DATA is not set.")
        sys.exit(0)
    folder, (first, last, own) = Path(os.environ["QS_REAL_DATA"]).resolve() / name, _SETS[name]
    files = {path.stem: str(path) for path in folder.glob("*.*")}
    return {
        "data": files | own | {"perfect_weather": True, "telemetry_delay": "3h30m"} | data,
        "backtest": {
            "first_origin": datetime(*first, 12, tzinfo=UTC),
            "last_origin": datetime(*last, 12, tzinfo=UTC),
            "horizon": "168h",
        },
        "arms": arms,
    }
