"""A plan to a folder of forecast frames, with the record of how they were made."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from quantscore.backtesting.arms import Arm, Blend, Fitted, Stored, resolve_arms
from quantscore.backtesting.cache import Cache, Entry, digest
from quantscore.backtesting.data import Dataset
from quantscore.backtesting.parts import Need, Parts, with_members
from quantscore.backtesting.plan import Plan
from quantscore.backtesting.simulated import with_network
from quantscore.errors import DataError, counted, listing
from quantscore.execution import run, shared_path
from quantscore.frames.clocks import UTC
from quantscore.frames.sources import file_digest, input_files
from quantscore.frames.writing import write_frame
from quantscore.output import protect, write_text
from quantscore.reporting.exports import as_csv
from quantscore.reporting.layout import Grid, as_text


@dataclass(frozen=True, repr=False)
class Backtest:
    """What a run made. `frames` can go straight to `qs.score`."""

    frames: dict[str, Path]
    rows: dict[str, int]
    problems: pl.DataFrame  # arm, substation, problem
    fits: pl.DataFrame  # arm, substation, origin, training_rows, effective_winters, new
    explanations: pl.DataFrame  # each model's last fit: shapes or importances
    weights: pl.DataFrame  # of the blends, by month
    stage_facts: pl.DataFrame  # arm, substation, name, value
    perfect_weather: bool

    @property
    def notes(self) -> list[str]:
        grouped = self.problems.group_by("arm", "problem", maintain_order=True).agg("substation")
        return [f"{arm}, {listing(substations, 4)}: {problem}." for arm, problem, substations in grouped.iter_rows()]

    def __repr__(self) -> str:
        fits, new = Counter(self.fits["arm"]), Counter(self.fits.filter("new")["arm"])
        lines = [
            [arm, f"{self.rows.get(arm, 0):,}", f"{fits[arm]:,}", f"{fits[arm] - new[arm]:,}"] for arm in self.frames
        ]
        label = ["Perfect weather: observed weather stood in for a forecast."] * self.perfect_weather
        folder = next(iter(self.frames.values())).parent
        return as_text(
            [*label, Grid(["arm", "rows", "fits", "from cache"], lines), "", f"Next: qs score {folder}/*.parquet"]
        ).rstrip()


def open_data(plan: Plan, folder: Path, cache: Cache) -> tuple[Dataset, dict[str, Arm]]:
    """Everything that can be wrong with a plan's data and arms shows here, before any fit."""
    data = Dataset(plan if plan.data.simulate is None else with_network(plan, cache), folder)
    return data, resolve_arms(plan.arms, folder, data)


def run_backtest(data: Dataset, arms: Mapping[str, Arm], output: Path, cache: Cache) -> Backtest:
    needs = with_members(map(Need, arms.values()))
    inputs = input_files(
        [*data.files, *(data.path(need.arm.source.frame) for need in needs if isinstance(need.arm.source, Stored))]
    )
    targets = {name: output / f"{name}.parquet" for name in arms}
    for target in (*targets.values(), *(output / "details" / f"{name}.csv" for name in DETAILS)):
        protect(target, inputs)
    parts, shared = Parts(data, cache, arms.values()), {name: Path(shared_path(path)) for name, path in targets.items()}

    def write(name: str) -> int:
        return _write(parts, arms[name], shared[name])

    rows = dict(zip(arms, run(write, list(arms), "Writing", anywhere=True), strict=True))
    details = {
        name: _table([row for arm in arms for row in describe(parts, arm, arms[arm])], schema)
        for name, (describe, schema) in DETAILS.items()
    }
    result = Backtest(
        {name: targets[name] for name in arms if rows[name]},
        rows,
        **details,
        perfect_weather=data.plan.data.perfect_weather,
    )
    for name, table in details.items():
        write_text(output / "details" / f"{name}.csv", as_csv(table))
    if empty := [name for name in arms if not rows[name]]:
        causes = "\n".join(note for note in result.notes if note.startswith(tuple(f"{name}," for name in empty)))
        raise DataError(
            f"No substation could be forecast for {listing(empty, 5)}; "
            f"{counted(len(result.frames), 'other arm')} written.\n{causes}"
        )
    return result


def _write(parts: Parts, arm: Arm, target: Path) -> int:
    """A file that already holds these very parts is left alone."""
    keys = [key for name in parts.data.places if (key := parts.parts[Need(arm), name].key)]
    if not keys:
        return 0
    key = digest("file", keys)
    if (entry := parts.cache.get(key)) and target.is_file() and file_digest(target) == entry.facts["digest"]:
        return int(entry.facts["rows"])
    models = [need.arm.source.model for need in with_members([Need(arm)]) if isinstance(need.arm.source, Fitted)]
    record: dict[str, Any] = {
        "libraries": {name: version for model in models for name, version in parts.fits.code[model][1].items()}
    }
    record["telemetry_delay"] = parts.data.plan.data.telemetry_delay.text
    rows = write_frame(target, parts.frames(Need(arm)), record)
    parts.cache.put(key, Entry({"digest": file_digest(target), "rows": rows}))
    return rows


def _table(parts: list[Any], schema: dict[str, Any]) -> pl.DataFrame:
    tables = [part for part in parts if isinstance(part, pl.DataFrame)]
    return pl.concat(
        [pl.DataFrame([part for part in parts if isinstance(part, tuple)], schema, orient="row"), *tables],
        how="diagonal_relaxed",
    )


def _fits_of(parts: Parts, arm: Arm, substation: str) -> list[Any]:
    return list(parts.fits.serving(arm.source, substation, arm.warm_up)) if isinstance(arm.source, Fitted) else []


def _problems(parts: Parts, name: str, arm: Arm) -> Iterator[tuple[str, str, str]]:
    for substation in parts.data.places:
        part = parts.parts[Need(arm), substation]
        if not part.key:
            yield name, substation, part.problem
            continue
        failed = [
            done
            for done in _fits_of(parts, arm, substation)
            if not done.key and done.segment.first >= parts.data.plan.first_origin
        ]
        if failed:
            yield name, substation, f"{counted(len(failed), 'refit')} gave no forecasts: {failed[-1].problem}"
        if isinstance(arm.source, Fitted) and arm.source.variables:
            for file in parts.data.without_weather(substation):
                yield name, substation, f"it is not in {file}, and was forecast without that weather"
        if lacking := parts.entry(part.key).facts["rows_without_forecast"]:
            yield (
                name,
                substation,
                f"{counted(lacking, 'row')} without a forecast, for want of visible readings or errors",
            )


def _fits(parts: Parts, name: str, arm: Arm) -> Iterator[tuple[Any, ...]]:
    for substation in parts.data.places:
        for done in (done for done in _fits_of(parts, arm, substation) if done.key):
            yield (
                name,
                substation,
                done.facts["origin"],
                done.facts["training_rows"],
                done.facts["effective_winters"],
                done.new,
            )


def _explanations(parts: Parts, name: str, arm: Arm) -> Iterator[pl.DataFrame]:
    for substation in parts.data.places:
        for done in (done for done in _fits_of(parts, arm, substation)[-1:] if done.key):
            for table in parts.entry(done.key, "explanation").tables.values():
                yield table.with_columns(arm=pl.lit(name), substation=pl.lit(substation))


def _weights(parts: Parts, name: str, arm: Arm) -> Iterator[pl.DataFrame]:
    if isinstance(arm.source, Blend) and (table := parts.blends[arm.source, arm.warm_up][1]).height:
        yield table.with_columns(blend=pl.lit(name))


def _stage_facts(parts: Parts, name: str, arm: Arm) -> Iterator[tuple[Any, ...]]:
    for substation in parts.data.places if arm.stages else ():
        if key := parts.parts[Need(arm), substation].key:
            yield from ((name, substation, *fact) for fact in parts.entry(key).facts["stages"].items())


_WHOSE = {"arm": pl.String, "substation": pl.String}
DETAILS: dict[str, tuple[Any, dict[str, Any]]] = {
    "problems": (_problems, _WHOSE | {"problem": pl.String}),
    "fits": (
        _fits,
        _WHOSE | {"origin": UTC, "training_rows": pl.Int64, "effective_winters": pl.Float64, "new": pl.Boolean},
    ),
    "explanations": (_explanations, _WHOSE | {"term": pl.String}),
    "weights": (_weights, {"blend": pl.String}),
    "stage_facts": (_stage_facts, _WHOSE | {"name": pl.String, "value": pl.Float64}),
}
