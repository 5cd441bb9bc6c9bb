"""Numbers and contrasts as a reader would say them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from quantscore.errors import counted
from quantscore.inference.contrasts import Ratio
from quantscore.reporting.charts.view import View
from quantscore.studies.contrasts import Measured
from quantscore.studies.rules import Rule

Row = Mapping[str, Any]


def figure(value: float | None, signed: bool = False) -> str:
    """Three significant digits."""
    if value is None or not math.isfinite(value):
        return "undefined" if value is None or math.isnan(value) else "unbounded"
    sign = "+" if signed and value else ""
    if not value or abs(value) < 1e-6:
        return f"{value:{sign}.2g}"
    return f"{value:{sign},.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def slice_text(row: Row, by: Sequence[str]) -> str:
    return ", ".join(
        f"{key} {f'{row[key]:g}' if isinstance(row[key], float) else row[key]}".removeprefix("substation ")
        for key in by
    )


def label(measured: Measured, row: Row) -> str:
    """What tells one of a contrast's values from its others."""
    return ", ".join(
        filter(None, [row["arm"] if measured.estimate.pattern else "", slice_text(row, measured.estimate.rows.by)])
    )


def is_ratio(measured: Measured) -> bool:
    return isinstance(next(iter(measured.estimate.terms.values())), Ratio)


def amount(measured: Measured, value: float | None) -> str:
    if is_ratio(measured) and value is not None and math.isfinite(value):
        return f"{value:,.0%}"
    return figure(value, measured.estimate.is_difference)


def interval(measured: Measured, row: Row) -> str:
    if row["lower"] is None or row["upper"] is None:
        return "too few blocks"
    return (
        f"{amount(measured, row['lower'])} to {amount(measured, row['upper'])}"
        if math.isfinite(row["lower"])
        else "unbounded"
    )


def subject(measured: Measured) -> str:
    """Such as "score of new - old, on cold_night"."""
    written, rows = measured.estimate.written, measured.estimate.rows
    what = (
        f"{written.metric} of {written.of}"
        if written.of
        else f"recovery of {written.recovery}"
        if written.recovery
        else f"harm of {written.harm}"
    )
    return what + f", on {rows.text}" * bool(rows.words)


def sentence(measured: Measured) -> str:
    table, estimate = measured.table.drop_nulls("value"), measured.estimate
    if not table.height or not measured.question:
        return f"The {subject(measured)}{',' * bool(estimate.rows.words)} could not be measured."
    view, where = View(measured.question), f"On {estimate.rows.text}, " if estimate.rows.words else ""
    unit = f" {view.unit}" if view.unit and not is_ratio(measured) else ""
    if table.height > 1:
        low, high = (table.sort("value").row(place, named=True) for place in (0, -1))
        what = subject(measured).partition(", on ")[0]
        return (
            f"{where + 'the' if where else 'The'} {what} runs from {amount(measured, low['value'])}{unit} "
            f"({label(measured, low)}) to {amount(measured, high['value'])} ({label(measured, high)})."
        )
    row = table.row(0, named=True)
    term, metric = estimate.terms[row["arm"]], estimate.written.metric
    sure = (
        "too few blocks for an interval"
        if row["lower"] is None
        else f"{measured.level:.4g}% interval {interval(measured, row)}"
    )
    if isinstance(term, tuple):
        clear = row["lower"] is not None and (row["lower"] > 0 or row["upper"] < 0)
        verb = view.verb(row["value"]) if clear or not row["value"] else "cannot be told from"
        return (
            f"{where}{term[0]} {verb} {term[1]}: the {metric} differs by {amount(measured, row['value'])}{unit} "
            f"({sure})."
        )
    if estimate.written.recovery and isinstance(term, Ratio):
        return f"{where}{row['arm']} recovers {amount(measured, row['value'])} of what {term.bottom[0]} loses ({sure})."
    return f"{where + 'the' if where else 'The'} {metric} of {term} is {amount(measured, row['value'])}{unit} ({sure})."


def readings(rule: Rule, tables: Mapping[str, pl.DataFrame]) -> str:
    """The numbers that a rule went by."""

    def text(column: pl.Series) -> str:
        values = [f"{value:,}" if isinstance(value, int) else figure(value) for value in column.sort()] or ["undefined"]
        return values[0] if len(set(values)) == 1 else f"{values[0]} to {values[-1]} ({counted(len(values), 'value')})"

    return ", ".join(f"{name}.{field} is {text(tables[name][field])}" for name, field in rule.reads)
