"""A plan's arms, spelled out: `like`, presets and grids resolved, and every setting checked."""

import itertools
import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from quantscore.backtesting.data import Dataset
from quantscore.backtesting.features import GROUPS
from quantscore.backtesting.plan import Section, at_key
from quantscore.errors import UsageError, listing
from quantscore.frames.durations import Duration, Span
from quantscore.models.adapter import DEFAULT_INPUTS, Model, model_class
from quantscore.stages.registry import stage_parts
from quantscore.stages.spread_table import SpreadTable
from quantscore.stages.stage import Stage

MAX_ARMS = 5000
_SOURCES = ("model", "frame", "blend")
Table = dict[str, Any]
OrNever = Annotated[
    Duration | None, BeforeValidator(lambda given: None if given in ("never", "all", "none") else given)
]


class Fitting(Section):
    """The keys of an arm whose source is a model."""

    model: str
    settings: Table = Field(default_factory=dict)
    refit: OrNever = Span(months=1)
    window: OrNever = None
    half_life: OrNever = None
    seasonal_bonus: bool = False
    pooled: bool = False
    added: tuple[str, ...] = Field((), alias="with")
    without: tuple[str, ...] = ()
    ensemble: Literal["control", "mean", "members"] = "control"
    train_on: Literal["observed", "forecasts"] = "observed"


class Stored(Section):
    frame: str


class Blending(Section):
    blend: Annotated[tuple[str | Table, ...], Field(min_length=2, max_length=100)]
    weights: Literal["shared", "per_substation"] = "shared"


@dataclass(frozen=True)
class Fitted:
    """A model with all that decides its forecasts. Arms with equal ones share their fits."""

    identity: str
    keys: Fitting = field(compare=False)
    model: type[Model] = field(compare=False)
    groups: tuple[str, ...] = field(compare=False)
    variables: tuple[str, ...] = field(compare=False)

    def make(self) -> Any:
        return self.model(**self.keys.settings)


@dataclass(frozen=True)
class Blend:
    members: tuple["Arm", ...]
    names: tuple[str, ...] = field(compare=False)
    per_substation: bool


@dataclass(frozen=True)
class Arm:
    source: Fitted | Stored | Blend
    stages: tuple[Stage, ...]

    @property
    def warm_up(self) -> int:
        may_give_mean = isinstance(self.source, Fitted) and getattr(self.source.model, "gives", "mean") == "mean"
        has_spread = any(isinstance(stage, SpreadTable) for stage in self.stages)
        return max(
            (stage.warm_up for stage in (*self.stages, *[SpreadTable()] * (may_give_mean and not has_spread))),
            default=0,
        )


def make_stage(written: Any, key: str) -> Stage:
    with at_key(key):
        kind, settings = stage_parts(written)
    with at_key(key, kind):
        return kind.model_validate(settings)


def presets_text() -> str:
    return resources.files(__package__).joinpath("presets.toml").read_text(encoding="utf-8")


def resolve_arms(data: Dataset) -> dict[str, Arm]:
    return _Resolver(data).all()


class _Resolver:
    def __init__(self, data: Dataset) -> None:
        self.data, self.written, self.presets = data, data.plan.arms, tomllib.loads(presets_text())["arms"]
        for name, columns in data.plan.input_groups.items():
            if name in GROUPS or (lacking := set(columns) - set(data.variables)):
                cause = "this name is taken" if name in GROUPS else f"the weather has no {listing(sorted(lacking))}"
                raise UsageError(f"input_groups.{name}: {cause}. The weather has: {listing(data.variables)}.")

    def all(self) -> dict[str, Arm]:
        arms: dict[str, Arm] = {}
        for name, table in self.written.items():
            if not re.fullmatch(r"[^\W_][\w .+=-]{0,120}", name):
                raise UsageError(
                    f"arms.{name}: an arm's name is also a file's. Use letters, digits, spaces and _ . + = -"
                )
            for suffix, variant in _variants(self._inherit(table, f"arms.{name}", [name]), f"arms.{name}"):
                if (name + suffix).casefold() in map(str.casefold, arms):
                    raise UsageError(f"arms.{name}: two arms are named '{name + suffix}'. Rename one.")
                arms[name + suffix] = self._arm(variant, f"arms.{name}", [name])
        return arms

    def _named(self, name: Any, key: str, trail: Sequence[str]) -> Table:
        if not isinstance(name, str) or name not in self.written:
            raise UsageError(f"{key}: there is no arm '{name}'. Choose from: {listing(self.written)}.")
        if name in trail:
            raise UsageError(f"{key}: these arms go round in a circle: {' -> '.join([*trail, name])}. Break it.")
        return self._inherit(self.written[name], f"arms.{name}", [*trail, name])

    def _inherit(self, table: Table, key: str, trail: Sequence[str]) -> Table:
        own = {name: value for name, value in table.items() if name not in ("like", "preset")}
        if "like" in table and "preset" in table:
            raise UsageError(f"{key}: it has both like and preset. Keep one.")
        if "preset" in table and str(table["preset"]) not in self.presets:
            raise UsageError(
                f"{key}.preset: there is no preset '{table['preset']}'. Choose from: {listing(self.presets)}."
            )
        base = (
            self._named(table["like"], f"{key}.like", trail)
            if "like" in table
            else self.presets.get(table.get("preset"), {})
        )
        if any(name in own and own[name] != base.get(name) for name in _SOURCES):
            base = {name: value for name, value in base.items() if name not in (*_SOURCES, "settings")}
        both = isinstance(own.get("settings"), dict) and isinstance(base.get("settings"), dict)
        return base | own | ({"settings": base["settings"] | own["settings"]} if both else {})

    def _arm(self, table: Table, key: str, trail: Sequence[str]) -> Arm:
        own, written = {name: value for name, value in table.items() if name != "stages"}, table.get("stages", [])
        if not isinstance(written, list):
            raise UsageError(f'{key}.stages: give a list, such as ["kalman_level", "spread_table"].')
        stages = tuple(make_stage(stage, f"{key}.stages.{index}") for index, stage in enumerate(written))
        kinds: list[Any] = [
            kind for name, kind in zip(_SOURCES, (Fitting, Stored, Blending), strict=True) if name in own
        ]
        if len(kinds) != 1:
            raise UsageError(
                f"{key}: an arm needs exactly one of model, frame, blend, like and preset. It has: {listing(table)}."
            )
        with at_key(key, kinds[0]):
            source = kinds[0].model_validate(own)
        carried = {*self.data.variables, *["temperature_sd"] * self.data.has_ensemble}
        for index, stage in enumerate(stages if isinstance(source, Fitting) else ()):
            if lacking := [name for name in stage.needs if name not in carried]:
                raise UsageError(
                    f"{key}.stages.{index}: {stage.name} needs the forecast {lacking[0]}. "
                    f"Give weather that has it; temperature_sd comes from an ensemble."
                )
        if isinstance(source, Blending):
            return Arm(self._blend(source, f"{key}.blend", trail), stages)
        return Arm(self._fitted(source, key) if isinstance(source, Fitting) else Stored.model_validate(own), stages)

    def _blend(self, keys: Blending, key: str, trail: Sequence[str]) -> Blend:
        members, names = [], []
        for index, member in enumerate(keys.blend):
            place = f"{key}.{index}"
            table = (
                self._named(member, place, trail) if isinstance(member, str) else self._inherit(member, place, trail)
            )
            table, own_name = dict(table), member if isinstance(member, str) else member.get("like")
            names.append(member if isinstance(member, str) else str(table.pop("name", f"member_{index + 1}")))
            members.append(self._arm(table, place, [*trail, *filter(None, [own_name])]))
        if len(set(names)) < len(names):
            raise UsageError(f"{key}: two members have the same name. Keep one, or rename it.")
        return Blend(tuple(members), tuple(names), keys.weights == "per_substation")

    def _fitted(self, keys: Fitting, key: str) -> Fitted:
        data = self.data
        with at_key(f"{key}.model"):
            model = model_class(keys.model, data.folder)
        with at_key(f"{key}.settings", model if issubclass(model, BaseModel) else None):
            made = model(**keys.settings)
        sets = {"weather": data.variables, **{name: (name,) for name in data.variables}, **data.plan.input_groups}
        for option, name in (*(("with", name) for name in keys.added), *(("without", name) for name in keys.without)):
            if name not in (*GROUPS, *sets):
                raise UsageError(
                    f"{key}.{option}: there is no input group '{name}'. Choose from: "
                    f"{listing(dict.fromkeys((*GROUPS, *sets)))}."
                )
        wanted = [name for name in (*getattr(made, "inputs", DEFAULT_INPUTS), *keys.added) if name not in keys.without]
        used = {one for name in wanted for one in sets.get(name, ())} - {
            one for name in keys.without if name != "weather" for one in sets.get(name, ())
        }
        groups, variables = (
            tuple(name for name in GROUPS if name in wanted and name != "weather"),
            tuple(name for name in data.variables if name in used),
        )
        if "weather" in wanted and data.observed and not data.weather_file:
            raise UsageError(
                f"{key}: observed weather would show the future. "
                f'Give data.weather_forecast, set data.perfect_weather = true, or add without = ["weather"].'
            )
        if lacking := set(getattr(made, "needs", ())) - set(groups):
            raise UsageError(f"{key}.without: {keys.model} cannot do without {listing(lacking)}. Keep it.")
        if not groups and not variables:
            raise UsageError(f"{key}.without: no inputs are left. Keep some.")
        if (
            variables
            and keys.train_on == "observed"
            and (lacking := set(variables) - set(data.observed.variables if data.observed else ()))
        ):
            raise UsageError(
                f"{key}: there is no observed {listing(sorted(lacking))} to train on. "
                f'Add it to data.weather, drop it with without, or set train_on = "forecasts".'
            )
        if keys.train_on == "forecasts" and not data.forecast:
            raise UsageError(f"{key}.train_on: there are no forecasts. Give data.weather_forecast.")
        if not (data.has_ensemble and variables):
            keys = keys.model_copy(update={"ensemble": "control"})
        identity = json.dumps(
            [keys.model_dump(exclude={"added", "without"}), groups, variables], sort_keys=True, default=str
        )
        return Fitted(identity, keys, model, groups, variables)


def _variants(table: Table, key: str) -> Iterator[tuple[str, Table]]:
    """Each combination of a grid's values, and the ending that it gives the arm's name."""
    table = dict(table)
    grid = dict(_paths(table.pop("grid", {}), (), f"{key}.grid"))
    for count, values in enumerate(itertools.product(*grid.values())):
        if count == MAX_ARMS:
            raise UsageError(f"{key}.grid: it makes over {MAX_ARMS:,} arms, the limit. Use fewer values.")
        variant = table
        for path, value in zip(grid, values, strict=True):
            variant = _with(variant, path, value, f"{key}.grid")
        texts = (re.sub(r"[^\w.+-]+", "+", str(value).lower()).strip("+") or "none" for value in values)
        yield "".join(f"__{path[-1]}={text}" for path, text in zip(grid, texts, strict=True)), variant


def _paths(grid: Any, path: tuple[str, ...], key: str) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    if isinstance(grid, Mapping):
        for name, inner in grid.items():
            yield from _paths(inner, (*path, *name.split(".")), key)
    elif path and isinstance(grid, list) and grid:
        yield path, grid
    else:
        raise UsageError(
            f'{".".join([key, *path])}: give each key a list of values, such as half_life = ["3mo", "6mo"].'
        )


def _with(table: Table, path: Sequence[str], value: Any, key: str) -> Table:
    """A path that starts with a stage's name reaches into that stage."""
    if len(path) == 1:
        return table | {path[0]: value}
    if isinstance(inner := table.get(path[0], {} if path[0] == "settings" else None), dict):
        return table | {path[0]: _with(inner, path[1:], value, key)}
    written = table.get("stages")
    stages = (
        [stage if isinstance(stage, dict) else {"stage": stage} for stage in written]
        if isinstance(written, list)
        else []
    )
    if not any(stage.get("stage") == path[0] for stage in stages):
        raise UsageError(f"{key}.{path[0]}: the arm has no such stage or table. Use settings.NAME or STAGE.NAME.")
    return table | {
        "stages": [_with(stage, path[1:], value, key) if stage.get("stage") == path[0] else stage for stage in stages]
    }
