"""Every command that takes frames, on small and large inputs of other shapes than the reference workload's.

Run as `python shapes.py [WORD...]` for the shapes whose names hold a word.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import polars as pl

import workloads
from scoring import LIBRARY
from timing import QS, once, python, side_by_side, table_header, table_row
from workloads import files, forecast


def wide(name: str, arms: int, substations: int, **shape) -> list[str]:
    return files(
        f"{name}_{substations}", arms, lambda arm: pl.concat(forecast(arm, one, **shape) for one in range(substations))
    )


def scattered(count: int) -> list[str]:
    """Two folders, with a file for each substation."""
    for arm in range(2):
        files(f"files_{count}/folder_{arm}", count // 2, lambda one, arm=arm: forecast(arm, one, origins=120, leads=24))
    return [str(workloads.SCRATCH / f"files_{count}/folder_{arm}") for arm in range(2)]


def long(substations: int) -> list[str]:
    return files(f"long_{substations}", 2, lambda arm: workloads.long_layout(arm, substations, origins=200))


SHAPES: dict[str, Callable[[bool], list[str]]] = {
    "99 levels": lambda large: wide("levels", 3, 12 if large else 1, leads=96, levels=range(1, 100)),
    "15 minutes": lambda large: wide("quarters", 3, 24 if large else 1, leads=672 if large else 96, per_day=96),
    "50 arms": lambda large: wide("arms", 50, 16 if large else 1, leads=48),
    "small files": lambda large: scattered(5000 if large else 100),
    "long layout": lambda large: long(16 if large else 1),
}
_STUDY = '[study]\nquestion = "?"\n[contrasts]\nC1 = "a1 - a0"\n[decision]\nsupported = "C1.upper < 0"\n[arms]\n'


def main() -> None:
    table_header(
        "shape",
        "rows",
        "`score`",
        "from Python",
        "its peer",
        "faster by",
        "`check`",
        "its peer",
        "faster by",
        "`report`",
        "`study run`",
        "`blend`",
    )
    for name, make in SHAPES.items():
        for large in (False, True) if any(word in name for word in sys.argv[1:] or [name]) else ():
            paths, peer = make(large), "from_long" if "long" in name else "streaming"
            rows = sum(pl.scan_parquet(path).select(pl.len()).collect().item() for path in paths)
            own, library, theirs, check, checked = side_by_side(
                [QS, "score", *paths],
                [*LIBRARY, *paths],
                python("peers.py", peer, *paths),
                [QS, "check", *paths],
                python("peers.py", "checks", *paths),
                rounds=3,
            )
            assert f"{float(theirs.output.split()[2]):.3f}" in own.output
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "plan.toml").write_text(
                    _STUDY + "".join(f'a{index} = {{ frame = "{path}" }}\n' for index, path in enumerate(paths))
                )
                others = [
                    once([QS, "report", *paths, "--output", f"{folder}/report.html"]),
                    once([QS, "study", "run", f"{folder}/plan.toml", "--output", f"{folder}/study"]),
                    once([QS, "blend", *paths, "--output", f"{folder}/blend"]),
                ]
            scored = own, f"{library.seconds:.2f} s", theirs, f"{theirs.seconds / own.seconds:.1f}×"
            table_row(
                name,
                f"{rows / 1e6:.2g}M",
                *scored,
                check,
                f"{checked.seconds:.2f} s",
                f"{checked.seconds / check.seconds:.1f}×",
                *others,
            )


if __name__ == "__main__":
    main()
