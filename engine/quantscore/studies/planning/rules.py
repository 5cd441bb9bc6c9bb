"""Conditions on contrasts, such as `C1.upper < 0 AND C1.value <= -0.02`. Polars parses and runs them as SQL."""

import functools
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import polars as pl

from quantscore.errors import UsageError, first_line, listing, unknown

BOUNDS = ("lower", "upper", "bound")
_FIELD = re.compile(r"(?<![\w.])([^\W\d]\w*)\.([^\W\d]\w*)")
_NUMBER, _COMPARISON = r"[-+]?\s*(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", r"(?:<=|>=|<>|!=|<|>|=)"
_CHAIN = re.compile(rf"{_COMPARISON}(?:(?!\b(?:AND|OR|WHEN|THEN)\b)[^<>=(),])+{_COMPARISON}", re.IGNORECASE)
_MOST_CHARACTERS = 2000


@dataclass(frozen=True)
class Shape:
    """What a contrast will have: its fields, and the keys that tell its values apart."""

    fields: Collection[str]
    keys: tuple[str, ...]


@dataclass(frozen=True)
class Rule:
    text: str
    reads: tuple[tuple[str, str], ...]  # contrast and field
    keys: Mapping[str, tuple[str, ...]]
    expression: pl.Expr

    @property
    def contrasts(self) -> list[str]:
        return list(self.keys)

    @property
    def thresholds(self) -> list[tuple[str, float]]:
        """Each contrast whose bound is set against a number, and that number."""
        field, text = rf"(\w+)\.(?:{'|'.join(BOUNDS)})", self.text.replace("−", "-")
        found = re.findall(rf"{field}\)*\s*{_COMPARISON}\s*({_NUMBER})", text)
        found += [pair[::-1] for pair in re.findall(rf"(?<![\w.])({_NUMBER})\s*{_COMPARISON}\s*{field}", text)]
        return [(name, float(number.replace(" ", ""))) for name, number in found]

    def holds(self, tables: Mapping[str, pl.DataFrame]) -> bool | None:
        """None if a number that it reads is missing. Contrasts over the same arms or slices are read side by side."""
        parts = [
            tables[name].select(
                *keys, **{f"{name}.{field}": pl.col(field).cast(pl.Float64) for own, field in self.reads if own == name}
            )
            for name, keys in self.keys.items()
        ]
        table = functools.reduce(_beside, parts)
        values = table.select(f"{name}.{field}" for name, field in self.reads).fill_nan(None)
        if not values.height or any(column.null_count() for column in values):
            return None
        return values.select(self.expression).item()


def _beside(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    shared = [name for name in left.columns if name in right]
    return left.join(right, on=shared, nulls_equal=True) if shared else left.join(right, how="cross")


def parse_rule(text: str, shapes: Mapping[str, Shape]) -> Rule:
    def wrong(cause: str) -> UsageError:
        return UsageError(f'"{text[:200]}" {cause}. Write a condition such as "C1.upper < 0 AND C1.value <= -0.02".')

    if len(text) > _MOST_CHARACTERS:
        raise wrong(f"is over the limit of {_MOST_CHARACTERS:,} characters")
    reads = tuple(dict.fromkeys(_FIELD.findall(text)))
    for name, field in reads:
        if name not in shapes:
            raise unknown("contrast", name, shapes)
        if field not in shapes[name].fields:
            raise UsageError(f"{name} has no '{field}'. It has: {listing(shapes[name].fields)}.")
    if _CHAIN.search(text):
        raise wrong("chains two comparisons, which SQL would misread; join them with AND")
    # The largest of some truths says whether any holds, and the least whether all do.
    sql = re.sub(r"(?i)\bALL\s*\(", "MIN(", re.sub(r"(?i)\bANY\s*\(", "MAX(", text.replace("−", "-")))
    keys = {name: shapes[name].keys for name, _ in reads}
    trial = {f"{name}.{field}": [0.5, 1.5] for name, field in reads}
    try:
        expression = pl.sql_expr("(" + _FIELD.sub(r'"\1.\2"', sql) + "\n)")
        if stray := [name for name in expression.meta.root_names() if name not in trial]:
            raise wrong(f"reads '{stray[0]}', which is not a contrast's field")
        answer = pl.DataFrame(trial).select(expression).to_series()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise wrong(f"cannot be parsed: {first_line(error)}") from error
    if answer.dtype != pl.Boolean or not reads:
        raise wrong("is not true or false of a contrast")
    for name in (name for name in keys if keys[name]):
        if _is_read_bare(name, sql):
            raise UsageError(
                f'{name} has several values, so "{text}" is ambiguous. Put ANY(...) or ALL(...) around it.'
            )
    return Rule(" ".join(text.split()), reads, keys, expression.first())


def _is_read_bare(name: str, sql: str) -> bool:
    """Whether it stands outside every ANY, ALL and other aggregate."""
    inside: list[bool] = []
    for token in re.finditer(rf"(?i:\b(MIN|MAX|AVG|SUM|MEDIAN|COUNT)\s*)?\(|\)|(?<![\w.]){name}\.", sql):
        if token[0].endswith("("):
            inside.append(bool(token[1]))
        elif token[0] == ")":
            inside = inside[:-1]
        elif not any(inside):
            return True
    return False
