"""Every preset on every real data set in QS_REAL_DATA that has load, each from an empty cache."""

import re
import sys
import tempfile
import time

import quantscore as qs
from real_plans import NAMES, real_plan
from timing import table_header, table_row

# Two of the five states, to keep the run short
ROWS = {"australia": {"where": "substation IN ('QLD', 'VIC')"}}


def main() -> None:
    arms = {"manual_heuristic": {"model": "manual_heuristic"}} | {
        name: {"preset": name} for name in re.findall(r"^\[arms\.(\w+)", qs.presets(), re.M)
    }
    real_plan(NAMES[0], {})
    table_header("data", "arm", "score", "95% interval", "q05–q95 holds", "below q01", "above q99", "run time")
    for data in sys.argv[1:] or NAMES:
        with tempfile.TemporaryDirectory() as folder:
            frames, seconds = {}, {}
            for name, arm in arms.items():
                start = time.perf_counter()
                frames |= qs.backtest(real_plan(data, {name: arm}, **ROWS.get(data, {})), f"{folder}/{name}").frames
                seconds[name] = time.perf_counter() - start
            metrics = ["score", "coverage_q05_q95", "coverage_q01", "exceedance_q99"]
            table = qs.score(frames, metric=metrics, block="week" if data == "liander" else "month").table
        for name in arms:
            score, *shares = table.filter(table["baseline"].is_null(), arm=name).to_dicts()
            interval = f"{score['lower']:.3f} to {score['upper']:.3f}"
            table_row(
                data,
                f"`{name}`",
                f"{score['value']:.3f}",
                interval,
                *(f"{row['value']:.1%}" for row in shares),
                f"{seconds[name]:.0f} s",
            )


if __name__ == "__main__":
    main()
