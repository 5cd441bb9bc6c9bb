"""A study's tables of arms and of contrasts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from quantscore.errors import Undefined, counted
from quantscore.inference.estimates import estimates
from quantscore.inference.influence import influence
from quantscore.inference.question import Question
from quantscore.reporting.charts.view import View, differences, values
from quantscore.reporting.layout import Grid, Heading, Part, decimals, number
from quantscore.scoring.metrics import default_names
from quantscore.studies.judging.findings import Findings
from quantscore.studies.judging.wording import amount, figure, interval, label, slice_text, subject
from quantscore.studies.measuring.contrasts import Measured
from quantscore.studies.measuring.evidence import Evidence
from quantscore.studies.planning.exhibits import FACTS, Exhibit
from quantscore.studies.planning.plan import ArmTable
from quantscore.studies.planning.scopes import at

_MOST_ROWS = 120


@dataclass(frozen=True)
class Tabled:
    title: str
    parts: Sequence[Part]
    table: pl.DataFrame  # tidy, as `qs.score` gives it


def arm_table(evidence: Evidence, exhibit: Exhibit) -> Tabled:
    written, rows = exhibit.written, exhibit.rows
    assert isinstance(written, ArmTable)
    title = written.title or f"The arms on {rows.text}{''.join(f', by {key}' for key in rows.by)}"
    metrics = [name for name in written.metrics if name not in FACTS] or default_names(evidence.levels)
    try:
        with at(exhibit.key):
            question = evidence.question(rows, exhibit.arms, metrics, baseline=exhibit.baseline)
    except Undefined as error:
        return Tabled(title, [Heading(title), str(error)], pl.DataFrame())
    rough = estimates(question.without_intervals().without_pairs())
    if written.across:
        grid, table = _across(rough, question), rough
    else:
        lead = estimates(replace(question, metrics=question.metrics[:1]))
        table = pl.concat([lead, rough.filter(pl.col("metric") != question.metrics[0].name)])
        grid = _by_arm(
            table, question, {name: _fact(evidence, name, exhibit.arms) for name in written.metrics if name in FACTS}
        )
    days, unit = table["days"].unique().sort(), View(question).unit or View(question).load_unit
    basis = counted(days[0], "day") if len(days) == 1 else f"{days[0]:,} to {days[-1]:,} days a slice"
    note = f"In {unit}, on {rows.text}: {basis}."
    note += (
        f" Differences are from {exhibit.baseline}, and * marks an interval that excludes zero."
        if question.pairs and not written.across
        else ""
    )
    return Tabled(title, [Heading(title), *_shortened(grid), note], table)


def _shortened(grid: Grid) -> list[Part]:
    note = f"These are the first {_MOST_ROWS} of {len(grid.rows):,} rows; result.json has all."
    return [replace(grid, rows=grid.rows[:_MOST_ROWS]), *[note] * (len(grid.rows) > _MOST_ROWS)]


def _by_arm(table: pl.DataFrame, question: Question, facts: Mapping[str, Mapping[str, float | None]]) -> Grid:
    (first, *others), by = [metric.name for metric in question.metrics], list(question.by)

    def keyed(rows: pl.DataFrame) -> dict[Any, dict[str, Any]]:
        return {tuple(row[key] for key in (*by, "arm")): row for row in rows.iter_rows(named=True)}

    own, gaps = {name: keyed(values(table).filter(metric=name)) for name in (first, *others)}, keyed(differences(table))
    places = {name: decimals(row["value"] for row in rows.values()) for name, rows in own.items()}
    fine = min(places[first] + 3, max(places[first], decimals(row["value"] for row in gaps.values())))
    wins = {}
    if gaps and question.worse:
        months = influence(question, by).filter(kind="month").group_by(*by, "arm")
        wins = keyed(months.agg(text=pl.format("{} of {}", pl.col("won").sum(), pl.len())))

    def cells(row: Mapping[str, Any] | None, digits: int, signed: bool) -> list[str]:
        if not row or row["lower"] is None:
            return [number(row["value"], digits, signed) if row else "", ""]
        star = " *" if signed and (row["lower"] > 0 or row["upper"] < 0) else ""
        return [
            number(row["value"], digits, signed),
            f"{number(row['lower'], digits, signed)} to {number(row['upper'], digits, signed)}{star}",
        ]

    level = f"{question.options.level:g}% interval"
    lines = [
        [
            *(str(part) for part in key),
            *cells(row, places[first], False),
            *(cells(gaps.get(key), fine, True) if gaps else ()),
            *([wins[key]["text"] if key in wins else ""] if wins else ()),
            *(number(own[name][key]["value"], places[name]) for name in others),
            *("" if (value := fact[key[-1]]) is None else figure(value) for fact in facts.values()),
        ]
        for key, row in own[first].items()
    ]
    header = [
        *by,
        "arm",
        first,
        level,
        *["difference", level] * bool(gaps),
        *["months won"] * bool(wins),
        *others,
        *facts,
    ]
    return Grid(header, lines, len(by) + 1)


def _across(table: pl.DataFrame, question: Question) -> Grid:
    """The last slice runs along the top."""
    *down, across = question.by
    names, columns = ["metric", *down, "arm"], table[across].unique(maintain_order=True).to_list()
    lines = []
    for key, own in table.partition_by(names, as_dict=True).items():
        found, places = dict(own.select(across, "value").iter_rows()), decimals(table.filter(metric=key[0])["value"])
        labels = dict(zip(names, key, strict=True))
        lines.append(
            [
                labels["metric"],
                *(slice_text(labels, [name]).removeprefix(f"{name.partition(':')[0]} ") for name in down),
                labels["arm"],
                *(number(found.get(column), places) for column in columns),
            ]
        )
    return Grid([*names, *(slice_text({across: column}, [across]) for column in columns)], lines, len(names))


def _fact(evidence: Evidence, name: str, arms: Sequence[str]) -> dict[str, float | None]:
    """The mean over substations: of the last fit, or of what a stage reports."""
    made, found = evidence.sources.backtest, {}
    for arm in arms:
        own = pl.col("arm").is_in(evidence.chosen(arm).arms if arm in evidence.design.tuned else [arm])
        if made and name in made.fits:
            found[arm] = made.fits.filter(own).group_by("arm", "substation").last().select(pl.mean(name)).item()
        else:
            found[arm] = made.stage_facts.filter(own, name=name).select(pl.mean("value")).item() if made else None
    return found


def contrast_table(findings: Findings, names: Sequence[str]) -> list[Part]:
    lines = []
    for name in names:
        one = findings.measured[name]
        late = findings.is_post_hoc([name]) and not findings.standing.void
        what = (one.estimate.written.says or subject(one)) + " (post hoc)" * late
        if not one.table.height:
            lines.append([name, what, "", "", "", one.problem])
        for index, row in enumerate(one.table.iter_rows(named=True)):
            own = label(one, row)
            if own and not index:
                lines.append([name, what, "", "", "", ""])
            level = (
                f" at {one.level:.4g}%"
                if abs(one.level - findings.design.about.level) > 1e-9 and row["lower"] is not None
                else ""
            )
            lines.append(
                [
                    *(["", own] if own else [name, what]),
                    amount(one, row["value"]),
                    interval(one, row) + level,
                    f"{row['days']:,}",
                    "; ".join(_remarks(one, row)),
                ]
            )
    header = ["contrast", "what", "value", f"{findings.design.about.level:g}% interval", "days", "remarks"]
    if any(line[-1] for line in lines):
        return _shortened(Grid(header, lines, 2, prose=True))
    return _shortened(Grid(header[:-1], [line[:-1] for line in lines], 2))


def _remarks(measured: Measured, row: Mapping[str, Any]) -> Iterator[str]:
    written = measured.estimate.written
    if row.get("chance") is not None:
        yield f"{row['chance']:.0%} of resamples reach {written.bar:g}"
    if row.get("months_won") is not None and not written.harm:
        places = f", {row['substations_won']} of {row['substations']} substations" if row["substations"] > 1 else ""
        yield f"wins {row['months_won']} of {counted(row['months'], 'month')}{places}"
    if row.get("least") is not None and not written.harm:
        yield f"{amount(measured, row['least'])} to {amount(measured, row['most'])} without one month"
    if row.get("substations_non_inferior") is not None:
        yield (
            f"no worse than {written.margin:g} at {row['substations_non_inferior']} of "
            f"{counted(row['substations'], 'substation')}"
        )
