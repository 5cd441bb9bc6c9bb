"""A result set out for reading: a header, a ranked table per metric and slice, and what the differences rest on."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from quantscore.errors import counted, listing
from quantscore.inference.question import Question
from quantscore.reporting.layout import Grid, Heading, Part, decimals, number
from quantscore.scoring.cells import block_column, months_per_block
from quantscore.scoring.measures import Metric

Row = dict[str, Any]
_MOST_UNITS_SHOWN = 24


def describe(
    question: Question,
    table: pl.DataFrame,
    fragile: pl.DataFrame | None,
    influence: pl.DataFrame | None,
    non_inferiority: pl.DataFrame | None,
) -> list[Part]:
    parts: list[Part] = [*_header(question)]
    for metric in question.metrics:
        for rows in _by_slice(table.filter(metric=metric.name), question.by):
            parts += _section(question, metric, rows)
    if non_inferiority is not None:
        parts += _non_inferiority(question, table, non_inferiority)
    if influence is not None:
        parts += _influence(question, influence)
    legend = ["* The difference's interval excludes zero."] if question.pairs and table["lower"].count() else []
    legend += ["= This arm cannot be told from the best."] if question.options.best else []
    legend += [fragile_line(question, fragile)] if fragile is not None and fragile.height else []
    return [*parts, "", *legend] if legend else parts


def _by_slice(table: pl.DataFrame, keys: Sequence[str]) -> list[list[Row]]:
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in table.iter_rows(named=True):
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return list(groups.values())


def _header(question: Question) -> Iterator[str]:
    totals, options, convention = question.totals, question.options, question.totals.convention
    units = "points (% of capacity)" if convention.units == "points" else "the data's own units"
    yield f"In {units}; {convention.weights} weights over {counted(len(convention.levels), 'level')}."
    rows = totals.table.group_by("arm").agg(pl.col("rows").sum())["rows"].to_list()
    extent = f"{min(rows):,} to {max(rows):,} rows" if min(rows) < max(rows) else counted(rows[0], "row")
    months = totals.table["block_start"].dt.strftime("%Y-%m").unique().sort()
    yield (
        f"{extent} per arm, {counted(totals.table['substation'].n_unique(), 'substation')}, "
        f"{counted(len(months), 'month')} ({months[0]} to {months[-1]}, {totals.meaning['timezone']})."
    )
    run = months_per_block(question.block)
    block = (
        f"blocks by {question.block}"
        if block_column(question.block)
        else f"{run}-month blocks"
        if run and run > 1
        else f"{'month' if run else question.block} blocks"
    )
    yield (
        f"{options.level:g}% {options.interval} intervals: "
        f"{block}, {options.resamples:,} resamples, seed {options.seed}."
    )
    if totals.meaning["where"]:
        yield f"Where {totals.meaning['where']}."
    if perfect := totals.checks.get("perfect_weather"):
        arms = "all arms" if set(perfect) >= set(totals.arms) else listing(dict.fromkeys(perfect), 6)
        yield f"Perfect weather: {arms} used observed weather in place of a forecast."
    if options.pool == "substations":
        yield "Every substation has the same weight."


def _slice_text(question: Question, row: Row) -> str:
    return "".join(
        f", {key} {'(none)' if row[key] is None else row[key]}{' h' * (key == 'lead')}" for key in question.by
    )


def _aim(metric: Metric) -> str:
    if metric.best is None:
        return ""
    low, high = metric.bounds
    return (
        " (lower is better)"
        if metric.best == low
        else " (higher is better)"
        if metric.best == high
        else f" (ideally {metric.best:.4g})"
    )


def _interval(row: Row, places: int, signed: bool = False) -> str:
    if row.get("unbounded"):
        return "unbounded"
    return (
        ""
        if row["lower"] is None
        else f"{number(row['lower'], places, signed)} to {number(row['upper'], places, signed)}"
    )


def _difference_cells(row: Row | None, places: int) -> list[str]:
    if row is None:
        return ["baseline  ", ""]
    excludes_zero = row["lower"] is not None and (row["lower"] > 0 or row["upper"] < 0)
    return [number(row["value"], places, True) + (" *" if excludes_zero else "  "), _interval(row, places, True)]


def _section(question: Question, metric: Metric, rows: list[Row]) -> Iterator[Part]:
    options, first = question.options, rows[0]
    own = [row for row in rows if row["baseline"] is None and row["arm"] in question.totals.arms]
    ratios = [row for row in rows if row["baseline"] is None and row["arm"] not in question.totals.arms]
    gaps = [row for row in rows if row["baseline"] is not None]
    own.sort(key=lambda row: (row["value"] is None, abs((row["value"] or 0) - (metric.best or 0))))
    places = decimals(row["value"] for row in own)
    # Small differences need more places than the values that they come from.
    gap_places = min(
        places + 2, max(places, decimals(row[name] for row in gaps for name in ("value", "lower", "upper")) - 1)
    )
    basis = (
        f": {counted(first['rows'], 'row')}, {counted(first['blocks'], 'block')}, {counted(first['days'], 'day')}"
        if question.paired
        else ""
    )
    yield Heading(f"{metric.name}{_aim(metric)}{_slice_text(question, first)}{basis}")

    header = ["arm", "value", f"{options.level:g}% interval"]
    lines = [
        [row["arm"] + " =" * bool(row.get("among_best")), number(row["value"], places), _interval(row, places)]
        for row in own
    ]
    gap_header = ["difference  ", f"{question.contrast_level:.4g}% interval"]
    if not question.paired:
        header += ["rows", "blocks", "days"]
        lines = [line + [f"{row[name]:,}" for name in header[3:]] for line, row in zip(lines, own, strict=True)]
    elif gaps and not options.contrast and not metric.against_baseline:
        by_arm = {row["arm"]: row for row in gaps}
        header += gap_header
        lines = [
            line + _difference_cells(by_arm.get(row["arm"]), gap_places) for line, row in zip(lines, own, strict=True)
        ]
    yield Grid(header, lines)
    if options.contrast:
        yield from (
            "",
            Grid(["contrast", *gap_header], [[_name(row), *_difference_cells(row, gap_places)] for row in gaps]),
        )
    if ratios:
        yield from (
            "",
            Grid(
                ["ratio", "value", gap_header[1]],
                [[row["arm"], number(row["value"], 3), _interval(row, 3)] for row in ratios],
            ),
        )
    if chances := [[_name(row), f"{row['chance']:.1%}"] for row in (*own, *gaps) if row.get("chance") is not None]:
        yield from ("", Grid(["", f"resamples at or above {options.bar:g}"], chances))


def _name(row: Row) -> str:
    return row["arm"] if row["baseline"] is None else f"{row['arm']} - {row['baseline']}"


def _non_inferiority(question: Question, table: pl.DataFrame, by_substation: pl.DataFrame) -> Iterator[Part]:
    keys = ["arm", "baseline", *question.by]
    tallies = by_substation.group_by(keys).agg(passed=pl.col("non_inferior").sum(), tested=pl.len())
    pooled = table.filter(pl.col("baseline").is_not_null(), metric=question.metrics[0].name)
    rows = pooled.join(tallies, on=keys, nulls_equal=True, maintain_order="left").to_dicts()
    places = decimals(row["one_sided_bound"] for row in rows)
    answers = {True: "yes", False: "no", None: "unknown"}
    yield Heading(
        f"No worse in {question.metrics[0].name} than a margin of {question.options.margin:g}, one-sided at "
        f"{question.contrast_level:.4g}%"
    )
    yield Grid(
        ["contrast", "bound", "pooled", "substations"],
        [
            [
                _name(row) + _slice_text(question, row),
                number(row["one_sided_bound"], places, True),
                answers[row["non_inferior"]],
                f"{row['passed']} of {row['tested']}",
            ]
            for row in rows
        ],
    )


def _influence(question: Question, influence: pl.DataFrame) -> Iterator[Part]:
    for rows in _by_slice(influence, ["arm", "baseline", *question.by, "kind"]):
        first, kind = rows[0], rows[0]["kind"]
        if len(rows) == 1:
            continue
        places = decimals(row[name] for row in rows for name in ("within", "without"))
        yield Heading(
            f"{question.metrics[0].name}, {_name(first)}{_slice_text(question, first)}: "
            f"{number(first['value'], places, True)}, by {kind}"
        )
        facts = (
            []
            if first["won"] is None
            else [f"{first['arm']} wins {sum(row['won'] for row in rows)} of {counted(len(rows), kind)}."]
        )
        facts += (
            [] if first["lag_one_correlation"] is None else [f"Lag-1 correlation {first['lag_one_correlation']:.2f}."]
        )
        if len(rows) > _MOST_UNITS_SHOWN:
            facts.append(f"The {_MOST_UNITS_SHOWN} that move it most are shown; --format json has all.")
            rows = sorted(rows, key=lambda row: -abs((row["without"] or 0) - (row["value"] or 0)))[:_MOST_UNITS_SHOWN]
        columns = ("within", "contribution", "without")
        yield " ".join(facts)
        yield Grid(
            [kind, "within it", "contribution", "without it"],
            [[row["unit"], *(number(row[name], places, True) for name in columns)] for row in rows],
        )


def fragile_line(question: Question, fragile: pl.DataFrame) -> str:
    first, *others = fragile.to_dicts()
    places = decimals([first["value"]])
    also = f" {counted(len(others), 'other')} too; see --influence." if others else ""
    return (
        f"{_name(first)} hangs on one {first['kind']}: without {first['unit']}, the {question.metrics[0].name} "
        f"difference of {number(first['value'], places, True)} is {number(first['without'], places, True)}.{also}"
    )
