"""What `qs.check` returns: a first look at the files, and every fault in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from quantscore.errors import counted, listing
from quantscore.frames.faults import Fault
from quantscore.frames.levels import level_name
from quantscore.reporting.exports import as_csv, as_json, records
from quantscore.reporting.layout import Heading, Part, as_markdown, as_text
from quantscore.reporting.notes import mapping_notes

FORMAT_VERSION = 1
_COUNTS = {
    "scored": "can be scored",
    "without_actual": "without an actual",
    "without_members": "without members",
    "filtered": "left out by --where",
    "excluded": "left out by --exclude",
    "unshared": "that another arm lacks",
    "crossing": "crossing",
    "sorted": "sorted",
}


@dataclass(frozen=True, repr=False)
class Inspection:
    """`table` has a row per arm, and one for the actuals where they are given."""

    table: pl.DataFrame
    faults: Sequence[Fault]
    levels: Sequence[float]
    files: Sequence[dict[str, Any]]

    @property
    def ok(self) -> bool:
        return not self.faults

    def render(self, format: str = "table") -> str:
        if format == "csv":
            return as_csv(self.table)
        if format == "json":
            faults = [vars(fault) | {"examples": records(fault.examples)} for fault in self.faults]
            look = {"levels": self.levels, "files": self.files, "arms": records(self.table)}
            return as_json({"format_version": FORMAT_VERSION, "ok": self.ok, **look, "faults": faults})
        return (as_markdown if format == "markdown" else as_text)(list(self._parts()))

    def __repr__(self) -> str:
        return self.render().rstrip()

    def _parts(self) -> Iterator[Part]:
        yield from mapping_notes(self.files)
        if self.levels:
            yield f"Levels: {listing(map(level_name, self.levels))}."
        for row in self.table.iter_rows(named=True):
            yield Heading(row["arm"])
            if row["first"]:
                period = (
                    f"every {row['period']}, {counted(row['gaps'], 'gap')} ({counted(row['missing'], 'period')})"
                    if row["period"]
                    else "no regular period"
                )
                yield (
                    f"{counted(row['substations'], 'substation')}, {row['first']:%Y-%m-%d %H:%M} to "
                    f"{row['last']:%Y-%m-%d %H:%M} UTC, {period}."
                )
            if row["origins"]:
                yield (
                    f"{counted(row['origins'], 'origin')}, leads from {row['shortest_lead']:g} to "
                    f"{row['longest_lead']:g} h."
                )
            counts = [f"{row[name]:,} {text}" for name, text in _COUNTS.items() if row.get(name)]
            yield f"{counted(row['read'], 'row')}{': ' * bool(counts)}{', '.join(counts)}."
        yield Heading(counted(len(self.faults), "fault") if self.faults else "No faults.")
        for fault in self.faults:
            yield from ("", *str(fault).splitlines())
