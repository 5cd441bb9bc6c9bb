"""The example studies from cold and after an edit, the recency study at full size, and three of them on real data.

Run as `python studies.py [examples [NAME...]] [full] [real]`.
"""

import json
import shutil
import sys
import tempfile
import time
import tomllib
from datetime import UTC, date, datetime
from pathlib import Path

import quantscore as qs
from real_plans import real_plan
from timing import HERE, QS, once, table_header, table_row

EXAMPLES = HERE.parent / "examples"


def examples() -> None:
    table_header("example", "from cold", "with a new contrast and question", "verdict")
    every = sorted(EXAMPLES.glob("*.toml"))
    for source in [one for one in every if one.stem in sys.argv] or every:
        with tempfile.TemporaryDirectory() as folder:
            plan = Path(shutil.copy(source, folder))
            command = [QS, "study", "run", str(plan), "--output", f"{folder}/out"]
            cold, result = once(command), json.loads(Path(folder, "out/result.json").read_text())
            term = next(row["term"] for row in result["contrasts"] if " - " in row["term"] and "/" not in row["term"])
            added = f'[contrasts]\nadded = {{ of = "{term}", rows = "hour >= 18", metric = "rmse" }}'
            plan.write_text(plan.read_text().replace("[contrasts]", added).replace('question = "', 'question = "So: '))
            table_row(f"`{source.stem}`", cold, once(command), result["verdict"])


def full() -> None:
    text = (EXAMPLES / "recency_weights.toml").read_text()
    text = text.replace("substations = 3, days = 1462, minutes = 60", "substations = 15, days = 2160, minutes = 30")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "plan.toml").write_text(text.replace("2025-12-30", "2027-10-30"))
        timing = once([QS, "study", "run", f"{folder}/plan.toml", "--output", f"{folder}/out"])
    print(f"\nThe recency study at full size: {timing}\n{timing.output}")


def on_real_data(example: str, data: str, first: date, last: date, **names: str) -> dict:
    """The example's plan with other data, dates and names."""
    text = (EXAMPLES / f"{example}.toml").read_text()
    for old, new in names.items():
        text = text.replace(old, new)
    plan = tomllib.loads(text) | {"data": real_plan(data, {})["data"]}
    hour = plan["backtest"]["first_origin"].hour
    plan["backtest"] |= {
        key: datetime(*day.timetuple()[:3], hour, tzinfo=UTC)
        for key, day in (("first_origin", first), ("last_origin", last))
    }
    return plan


def real_plans() -> dict[str, dict]:
    recency = on_real_data("recency_weights", "australia", date(2013, 1, 1), date(2014, 12, 30), substation_02="SA")
    groups = on_real_data("input_groups", "australia", date(2014, 1, 1), date(2014, 12, 28), substation_02="VIC")
    groups["data"]["where"] = "substation IN ('VIC', 'NSW', 'QLD')"
    del groups["input_groups"]  # this data has only temperature, and no ensemble
    for arm in ("without_weather", "without_both", "mean_weather"):
        del groups["arms"][arm]
    warmer = {
        "2023-01-01": "2018-07-01",
        "2023-12-31": "2019-06-30",
        "2024-01-01": "2019-07-01",
        "2024-12-31": "2020-06-30",
    }
    warmer |= {"temperature < 2": "temperature < 6", ", fit_from": ", threshold = 6, fit_from"}  # Plymouth is mild
    cold = on_real_data("cold_nights", "stentaway", date(2018, 7, 1), date(2020, 6, 29), **warmer)
    del cold["arms"]["by_ensemble"]
    return {
        "recency_weights on australia": recency,
        "input_groups on australia": groups,
        "cold_nights on stentaway": cold,
    }


def real() -> None:
    for name, plan in real_plans().items():
        start = time.perf_counter()
        print(f"\n{name}\n{qs.study(plan)}\n{time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    for part in (examples, full, real):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
