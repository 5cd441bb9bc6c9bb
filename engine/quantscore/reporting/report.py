"""What a report needs from its one scoring pass, and the page that is made of it."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from quantscore.frames.batches import Findings, cut, stream
from quantscore.frames.inputs import Inputs, with_variables
from quantscore.frames.levels import central_pairs, level_name
from quantscore.frames.sources import blaming, is_path
from quantscore.frames.variables import built_in
from quantscore.options import Measuring
from quantscore.reporting.charts import examples, gallery, slices
from quantscore.reporting.charts.calibration import PARTS, central_band, charted_levels
from quantscore.reporting.charts.style import Chart
from quantscore.reporting.charts.view import View
from quantscore.reporting.page import Page, Section
from quantscore.reporting.provenance import provenance
from quantscore.reporting.result import Result
from quantscore.reporting.summary import take_home
from quantscore.scoring.metrics import default_names

_SAMPLE_ROWS = 200_000
# Beyond so many rows, totals by single hours or by a variable nobody asked for would outgrow the page's worth.
_MOST_ROWS_BY_HOUR, _MOST_ROWS_BY_DEFAULT_VARIABLE = 3_000_000, 60_000_000
_MOST_CLASSES = 14


@dataclass(frozen=True, repr=False)
class Report:
    result: Result
    page: Page

    @property
    def charts(self) -> dict[str, Chart]:
        return self.page.charts

    def __repr__(self) -> str:
        return self.page.opening


def wider_measuring(inputs: Inputs, asked: Measuring, by: Sequence[str], variable: str | None) -> Measuring:
    """The user's metrics and slices, and those that the charts add."""
    levels, band, table = inputs.levels, central_band(inputs.levels), inputs.frames[0].table
    metrics = [
        *(asked.metric or default_names(levels)),
        "score",
        *(f"coverage_{level_name(level)}" for level in charted_levels(levels)),
    ]
    metrics += [f"width_{band}", f"coverage_{band}"] if band else []
    metrics += PARTS if 2 * len(central_pairs(levels)) + (0.5 in levels) == len(levels) else []
    metrics += ["residual_mean"] if variable and 0.5 in levels else []
    keys, lead_bands = ["hour" if _height(inputs) <= _MOST_ROWS_BY_HOUR else "hour_band"], asked.lead_bands
    if "origin" in inputs.preparation.key:
        keys.append("lead")
        with blaming(table.label):
            leads = table.rows.head(_SAMPLE_ROWS).select(built_in("UTC")["lead_hours"].expression).collect().to_series()
        if lead_bands is None and "lead" not in by and (longest := float(leads.max() or 0)) > 0:  # type: ignore[arg-type]
            step = next(
                (hours for hours in (1, 3, 6, 24, 48, 168) if longest <= 8 * hours), 168 * math.ceil(longest / 168 / 8)
            )
            lead_bands = [step * (index + 1) for index in range(math.ceil(longest / step))]
    # A frame's own column of one of these names means something else.
    keys = [key for key in keys if not any(frame.original.column(key) for frame in inputs.frames)]
    return replace(asked, metric=tuple(metrics), by=(*by, *keys, *filter(None, [variable])), lead_bands=lead_bands)


def _height(inputs: Inputs) -> float:
    return sum(math.inf if frame.table.height is None else frame.table.height for frame in inputs.frames)


def default_variable(inputs: Inputs) -> str | None:
    shared = all(frame.table.column("temperature") for frame in inputs.frames)
    known = sum(frame.table.height or 0 for frame in inputs.frames)
    return "temperature" if shared and known <= _MOST_ROWS_BY_DEFAULT_VARIABLE else None


def with_classes(inputs: Inputs, name: str | None) -> tuple[Inputs, str | None]:
    """The key that slices by a variable: in round classes if it is a number with many values."""
    if name is None:
        return inputs, None
    inputs = inputs if name in inputs.variables else with_variables(inputs, [name])
    batches = stream(cut(inputs.frames)[0], inputs.preparation, Findings(), quantiles=False)
    seen = [batch.select(inputs.variables[name].expression).to_series() for _, batch in itertools.islice(batches, 3)]
    if ":" in name or not seen or not seen[0].dtype.is_numeric():
        return inputs, name
    numbers = pl.concat(seen).cast(pl.Float64).to_numpy()
    numbers = np.unique(numbers[np.isfinite(numbers)])
    if len(numbers) <= _MOST_CLASSES:
        return inputs, name
    least = np.ptp(numbers) / _MOST_CLASSES
    unit = 10.0 ** math.floor(math.log10(least))
    return inputs, f"{name}:{next(unit * step for step in (1, 2, 5, 10) if unit * step >= least):g}"


def build(result: Result, inputs: Inputs, variable: str | None, sources: Sequence[Any], command: str) -> Report:
    view = View(result.question)
    charts, band = gallery.sections(view), central_band(inputs.levels)
    if variable:
        charts[f"Against {variable.partition(':')[0]}"] = gallery.drawn(
            slices.against(view, variable, band and f"coverage_{band}")
        )
    charts["Single forecasts"] = gallery.drawn(examples.fans(view, inputs))
    charts["Blend weights"] = gallery.drawn(_weight_charts(view, sources))
    sections = [Section(title, own) for title, own in charts.items() if own]
    sections[0] = replace(sections[0], folded=result.parts())
    sections.append(Section("Checks and settings", {}, list(provenance(result, sources))))
    arms = view.arms.ranked
    return Report(
        result,
        Page(f"{len(arms)} forecasts compared" if len(arms) > 1 else arms[0], take_home(view), sections, command),
    )


def _weight_charts(view: View, sources: Sequence[Any]) -> Iterator[tuple[str, Chart]]:
    """`qs blend` and `qs backtest` leave the weights beside their frames."""
    files = dict.fromkeys(Path(source).parent / "details" / "weights.csv" for source in sources if is_path(source))
    found: dict[str, pl.DataFrame] = {}
    for file in filter(Path.is_file, files):
        with blaming(str(file)):
            table = pl.read_csv(file, infer_schema=False, glob=False)
            if {"blend", "month", "member", "weight"} <= set(table.columns):
                found |= {
                    name: own.cast({"weight": pl.Float64})
                    for (name,), own in table.partition_by("blend", as_dict=True).items()
                }
    blends = sorted((arm for arm in view.arms.ranked if arm in found), key=lambda arm: -found[arm]["member"].n_unique())
    for index, arm in enumerate(blends[:2]):
        yield f"blend_weights_{index + 1}", examples.blend_weights(view, arm, found[arm])
