"""Numbers and contrasts as a reader would say them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from quantscore.errors import counted
from quantscore.inference.contrasts import Ratio
from quantscore.reporting.charts.style import rounded
from quantscore.reporting.charts.view import View
from quantscore.studies.measuring.contrasts import Measured
from quantscore.studies.planning.rules import Rule

Row = Mapping[str, Any]


def figure(value: float | None, signed: bool = False) -> str:
    """Three significant digits."""
    if value is None or not math.isfinite(value):
        return "undefined" if value is None or math.isnan(value) else "unbounded"
    sign = "+" if signed and value > 0 else ""
    return sign + (f"{value:.2g}" if abs(value) < 1e-6 else rounded(value))


def slice_text(row: Row, by: Sequence[str]) -> str:
    def one(key: str) -> str:
        (name, _, width), value = key.partition(":"), row[key]
        shown = (
            f"{value:g} to {value + float(width):g}"
            if width and value is not None
            else f"{value:g}"
            if isinstance(value, float)
            else str(value)
        )
        return shown if name in ("substation", "season", "hour_band") else f"{name} {shown}"

    return ", ".join(map(one, by))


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


def subject(measured: Measured, with_rows: bool = True) -> str:
    """Such as "score of new - old, on cold_night"."""
    written, rows = measured.estimate.written, measured.estimate.rows
    kind = written.metric if written.of else "recovery" if written.recovery else "harm"
    rest = f", on {rows.text}" * bool(rows.words) + f", in {written.block} blocks" * bool(written.block)
    return f"{kind} of {written.of or written.recovery or written.harm}{rest * with_rows}"


def sentence(measured: Measured) -> str:
    table, estimate = measured.table.drop_nulls("value"), measured.estimate
    if not table.height or not measured.question:
        return f"The {subject(measured, False)} on {estimate.rows.text} could not be measured."
    view, where = View(measured.question), f"On {estimate.rows.text}, " if estimate.rows.words else ""
    unit = f" {view.unit}" if view.unit and not is_ratio(measured) else ""
    if table.height > 1:
        low, high = (table.sort("value").row(place, named=True) for place in (0, -1))
        span = (
            f"from {amount(measured, low['value'])}{unit} ({label(measured, low)}) to "
            f"{amount(measured, high['value'])} ({label(measured, high)})"
        )
        first = estimate.terms[low["arm"]]
        if (
            isinstance(first, tuple)
            and len({term[1] for term in estimate.terms.values() if isinstance(term, tuple)}) == 1
        ):
            clear = table.filter((pl.col("lower") > 0) | (pl.col("upper") < 0)).height
            return (
                f"{where + 'the' if where else 'The'} difference in {estimate.written.metric} from {first[1]} "
                f"runs {span}; {clear or 'none'} of the {table.height} intervals exclude{'s' * (clear < 2)} zero."
            )
        what = estimate.written.metric if isinstance(first, str) and estimate.pattern else subject(measured, False)
        return f"{where + 'the' if where else 'The'} {what} runs {span}."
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
