"""What can be wrong with a frame's rows, and how it is told."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import polars as pl

from quantscore.errors import DataError, counted
from quantscore.frames.sources import FILE

KEY = ("substation", "origin", "valid_time")
EXAMPLES = 5
EARLIEST, LATEST = datetime(1900, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)

# Each kind of fault: what the rows have, and the next step.
KINDS = {
    "null_key": ("with a null key", "Fill in or remove these rows."),
    "time_out_of_range": ("with a time outside the years 1900 to 2199", "Check the unit of the times."),
    "duplicate_key": ("with a duplicate key", "Keep one row per key."),
    "valid_before_origin": ("with a valid time before the origin", "Check the two columns and their time zones."),
    "bad_quantile": ("with an actual but a null, NaN or infinite quantile", "Mend the forecast or remove these rows."),
    "bad_mean": ("with an actual but a null, NaN or infinite mean", "Mend the forecast or remove these rows."),
    "infinite_actual": ("with an infinite actual", "Make it null where there is no reading."),
    "bad_capacity": ("with a capacity that is missing or not above zero", "Mend it, or give one with --capacity."),
    "crossing": ("with crossing quantiles", "They are scored as given, unless you ask for --sort-quantiles."),
}


@dataclass(frozen=True)
class Fault:
    kind: str
    file: str
    count: int
    examples: pl.DataFrame
    problem: str
    remedy: str

    @classmethod
    def of(cls, kind: str, file: str, count: int, examples: pl.DataFrame, remedy: str = "") -> "Fault":
        return cls(kind, file, count, examples.head(EXAMPLES), KINDS[kind][0], remedy or KINDS[kind][1])

    def __str__(self) -> str:
        if not self.problem:
            return self.remedy
        rows = "".join(f"\n  {describe_row(row)}" for row in self.examples.iter_rows(named=True))
        count = f": {counted(self.count, 'row')}" if self.count else ""
        ending = ", such as" if self.count > self.examples.height else ":" if rows else "."
        return f"{self.file}{count} {self.problem}{ending}{rows}\n{self.remedy}"


def describe_row(row: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, datetime):
            return value.isoformat(" ", "seconds" if value.second else "minutes").replace("+00:00", "Z")
        return f"{value:.8g}" if isinstance(value, float) else "null" if value is None else str(value)

    return ", ".join(f"{name} {text(value)}" for name, value in row.items())


@dataclass
class Faults:
    """Counts and first examples, by kind and file."""

    found: dict[tuple[str, str], Fault] = field(default_factory=dict)

    def note(self, kind: str, label: str, rows: pl.DataFrame, shown: Sequence[str] = (), among: Any = None) -> None:
        """`among` marks the faulty rows, where not all are."""
        rows = rows.select(rows[name] for name in dict.fromkeys(("arm", *KEY, *shown, FILE)) if name in rows)
        rows = rows if among is None else rows.filter(among)
        for (file,), own in (rows.partition_by(FILE, as_dict=True) if FILE in rows else {(label,): rows}).items():
            examples = own.head(EXAMPLES).drop(FILE, strict=False)
            if kind == "time_out_of_range":  # Python's datetime cannot hold these
                examples = examples.with_columns(pl.selectors.datetime().dt.epoch("us"))
            if own.height:
                self.add([Fault.of(kind, str(file), own.height, examples)])

    def add(self, faults: Iterable[Fault]) -> None:
        for fault in faults:
            if known := self.found.get((fault.kind, fault.file)):
                examples = pl.concat([known.examples, fault.examples], how="diagonal_relaxed").head(EXAMPLES)
                fault = Fault(fault.kind, fault.file, known.count + fault.count, examples, fault.problem, fault.remedy)
            self.found[fault.kind, fault.file] = fault

    def refusals(self) -> list[Fault]:
        return [fault for fault in self.found.values() if fault.kind != "crossing"]

    def refuse(self) -> None:
        if faults := self.refusals():
            more = f"\n`qs check` lists all {len(faults)} faults." if len(faults) > 1 else ""
            raise DataError(f"{faults[0]}{more}")


def duplicate_remedy(twins: pl.DataFrame, key: Sequence[str], ignored: Sequence[str], option: str) -> str:
    """Name the columns that tell apart rows with the same key."""
    others = [name for name in twins.columns if name not in (*key, *ignored)]
    spread = twins.group_by(key).agg(pl.selectors.by_name(others).n_unique() > 1) if others else twins
    differing = [name for name in others if spread[name].any()]
    if differing == [FILE] or (FILE in differing and all(twins[name].dtype.is_float() for name in differing[:-1])):
        return "They are in different files, and a folder is one arm. To compare its files, give FOLDER/*.parquet."
    if labels := [name for name in differing if name != FILE and not twins[name].dtype.is_float()] or differing:
        value = twins[labels[0]][0]
        example = f"{labels[0]} = {value if isinstance(value, int | float) else repr(str(value))}"
        return f'They differ in {", ".join(labels)}. Keep one row per key, as with {option} "{example}".'
    return KINDS["duplicate_key"][1]


def clock_change_hint(repeated: pl.Series) -> str:
    """Times without a zone repeat when the clocks go back: in the small hours, on one night a year."""
    nights = repeated.dt.date().n_unique()
    plausible = repeated.dt.hour().is_between(1, 3).all() and nights <= repeated.dt.year().n_unique()
    return " If the clocks went back at these times, give --timezone." if plausible else ""
