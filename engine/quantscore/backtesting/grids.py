"""An arm's grid, as one arm for each combination of its values."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from quantscore.errors import UsageError

MAX_ARMS = 5000
Table = dict[str, Any]


def variants(table: Table, key: str) -> Iterator[tuple[str, Table]]:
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


def settings_in(name: str) -> dict[str, str]:
    """The grid's values that an arm's name ends in."""
    return dict(re.findall(r"__(\w+?)=(.+?)(?=__\w+=|$)", name))
