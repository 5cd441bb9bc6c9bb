"""`qs report` on the reference workload and on a fleet of 2,500 substations."""

import tempfile
from pathlib import Path

import polars as pl

import workloads
from timing import QS, side_by_side, table_header, table_row


def fleet(arm: int) -> pl.DataFrame:
    """2,500 substations with 150 daily origins and four 6-hourly leads."""
    return pl.concat(workloads.forecast(arm, substation, origins=150, leads=4, per_day=4) for substation in range(2500))


def main() -> None:
    table_header("report on", "whole process", "page", "`qs score` alone")
    for name, paths in (
        ("the reference workload", workloads.reference()),
        ("3 arms × 2,500 substations, 4.5M rows", workloads.files("fleet", 3, fleet)),
    ):
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder) / "report.html"
            report, score = side_by_side([QS, "report", *paths, "--output", str(page)], [QS, "score", *paths], rounds=3)
            table_row(name, report, f"{page.stat().st_size / 1e6:.2f} MB", score)


if __name__ == "__main__":
    main()
