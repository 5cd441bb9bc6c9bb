"""A plan's arms, spelled out: `like`, presets and grids resolved, and every setting checked."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from quantscore.backtesting.data import Dataset
from quantscore.backtesting.features import GROUPS
from quantscore.backtesting.grids import Table, variants
from quantscore.backtesting.plan import Section, at_key
from quantscore.errors import UsageError, listing
from quantscore.frames.durations import Duration, Span
from quantscore.models.adapter import DEFAULT_INPUTS, Model, model_class
from quantscore.stages.registry import stage_parts
from quantscore.stages.spread_table import SpreadTable
from quantscore.stages.stage import Stage

_NAME = r"[^\W_][\w .+=-]{0,120}"
_SOURCES = ("model", "frame", "blend")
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
    drop_one: bool = False


@dataclass(frozen=True)
class Fitted:
    """A model with all that decides its forecasts. Arms with equal ones share their fits."""

    identity: str
    keys: Fitting = field(compare=False)
    model: type[Model] = field(compare=False)
    groups: tuple[str, ...] = field(compare=False)
    variables: tuple[str, ...] = field(compare=False)
    copy: bool = False

    def make(self) -> Any:
        return self.model(**self.keys.settings)


@dataclass(frozen=True)
class Blend:
    members: tuple["Arm", ...]
    names: tuple[str, ...] = field(compare=False)
    per_substation: bool
    copy: bool = False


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

    def again(self) -> "Arm":
        """The same arm, sharing no fit with this one; a blend shares its members, but not its weights."""
        source = self.source
        return self if isinstance(source, Stored) else replace(self, source=replace(source, copy=True))


def make_stage(written: Any, key: str) -> Stage:
    with at_key(key):
        kind, settings = stage_parts(written)
    with at_key(key, kind):
        return kind.model_validate(settings)


def file_safe(name: str) -> str:
    return re.sub(r"[^-.=+\w ]", "_", name)


def presets_text() -> str:
    return resources.files(__package__).joinpath("presets.toml").read_text(encoding="utf-8")


def resolve_arms(written: Mapping[str, Table], folder: Path, data: Dataset | None) -> dict[str, Arm]:
    """Without `data`, all is checked that can be, but the arms cannot be run."""
    return _Resolver(written, folder, data).all()


class _Resolver:
    def __init__(self, written: Mapping[str, Table], folder: Path, data: Dataset | None) -> None:
        self.written, self.folder, self.data = written, folder, data
        self.presets = tomllib.loads(presets_text())["arms"]
        if not data:
            return
        for name, columns in data.plan.input_groups.items():
            if name in GROUPS or (lacking := set(columns) - set(data.variables)):
                cause = "this name is taken" if name in GROUPS else f"the weather has no {listing(sorted(lacking))}"
                raise UsageError(f"input_groups.{name}: {cause}. The weather has: {listing(data.variables)}.")

    def all(self) -> dict[str, Arm]:
        arms: dict[str, Arm] = {}
        taken = set()
        for name, table in self.written.items():
            key = f"arms.{name}"
            if not re.fullmatch(_NAME, name):
                raise UsageError(f"{key}: an arm's name is also a file's. Use letters, digits, spaces and _ . + = -")
            for suffix, variant in variants(self._inherit(table, key, [name]), key):
                arm = self._arm(variant, key, [name])
                for ending, own in (("", arm), *(_with_one_dropped(arm, variant) if variant.get("drop_one") else ())):
                    if (full := name + suffix + ending).casefold() in taken:
                        raise UsageError(f"{key}: two arms are named '{full}'. Rename one.")
                    taken.add(full.casefold())
                    arms[full] = own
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
        carried = self.data.carried if self.data else ()
        for index, stage in enumerate(stages if isinstance(source, Fitting) and self.data else ()):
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
            model = model_class(keys.model, self.folder)
        with at_key(f"{key}.settings", model if issubclass(model, BaseModel) else None):
            made = model(**keys.settings)
        keys, groups, variables = _inputs(keys, made, data, key) if data else (keys, (), ())
        identity = json.dumps(
            [keys.model_dump(exclude={"added", "without"}), groups, variables], sort_keys=True, default=str
        )
        return Fitted(identity, keys, model, groups, variables)


def _with_one_dropped(arm: Arm, table: Table) -> Iterator[tuple[str, Arm]]:
    """The blend without each member; and each member alone, unless it is an arm of the plan already."""
    blend = arm.source
    assert isinstance(blend, Blend)
    for index, (name, written) in enumerate(zip(blend.names, table["blend"], strict=True)):
        members, names = ((*each[:index], *each[index + 1 :]) for each in (blend.members, blend.names))
        label = file_safe(name)
        yield f"__without={label}", replace(arm, source=Blend(members, names, blend.per_substation))
        if not isinstance(written, str):
            yield f"__only={label}", blend.members[index]


def _inputs(keys: Fitting, made: Model, data: Dataset, key: str) -> tuple[Fitting, tuple[str, ...], tuple[str, ...]]:
    """The groups and weather variables that a model gets, checked against the data."""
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
    return keys, groups, variables
