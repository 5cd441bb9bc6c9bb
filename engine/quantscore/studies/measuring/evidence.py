"""Block totals for whatever a study asks, from as few passes as may be, with its tuned arms among them."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from quantscore.backtesting.cache import Entry, digest
from quantscore.errors import DataError, NoRows, listing
from quantscore.frames.filters import Condition
from quantscore.frames.names import squeeze
from quantscore.inference.blocks import FROM_BLOCKS, grain, with_slices
from quantscore.inference.choices import FOLD, Choice
from quantscore.inference.question import Question, ask
from quantscore.options import Comparing, Measuring
from quantscore.scoring.cells import block_column
from quantscore.scoring.metrics import default_names, resolve
from quantscore.scoring.totals import SUM, Totals, add_up
from quantscore.studies.measuring.sources import Sources
from quantscore.studies.measuring.worlds import LABELS, injected_frames
from quantscore.studies.planning.design import CLEAN, Tuned
from quantscore.studies.planning.scopes import Rows

Worlds = Callable[[], Iterable[Mapping[str, Any]]]  # each copy of the data, as the arms' frames


@dataclass(frozen=True)
class Chosen:
    """A tuned arm's candidate for each fold: under a cross-fit, for the even months and then for the odd."""

    arms: tuple[str, ...]
    loss: str
    totals: Totals  # of the candidates on the rows that chose, with the FOLD that each row chose for


class Evidence:
    def __init__(self, sources: Sources, injected_arms: Mapping[str, Sequence[str]]) -> None:
        self.sources, self.design, self.injected_arms = sources, sources.design, injected_arms
        self.levels, self._columns = sources.levels_and_columns()
        self.whole, self._kept = self, pl.lit(True)
        self._passes: dict[Any, Totals] = {}
        self._worlds: dict[str | None, tuple[str, Worlds]] = {None: (sources.key, self._undisturbed)}
        self._chosen: dict[Any, Chosen] = {}

    def _undisturbed(self) -> list[Mapping[str, Any]]:
        return [self.sources.frames]

    def without(self, kind: str, unit: str) -> "Evidence":
        """As if one month or substation had not been there, to choose by or to score."""
        return self.keeping(
            (pl.col(kind) if kind == "substation" else pl.col("block_start").dt.strftime("%Y-%m")) != unit
        )

    def keeping(self, cells: pl.Expr) -> "Evidence":
        other = copy.copy(self)
        other._chosen, other._kept = {}, cells
        return other

    def totals(self, rows: Rows, metrics: Sequence[str]) -> Totals:
        """Of all the arms, so that every number rests on the rows that all share. Raises NoRows if there are none."""
        standing = LABELS if rows.injection else ()
        block = "day" if rows.block == "week" else rows.block  # a week can lie in two months
        derived = [key for key in FROM_BLOCKS[grain(block)] if squeeze(key) not in self._columns]
        conditions = {sql: Condition(sql, "rows", self.sources.timezone) for sql in rows.where}
        later = [one for one in conditions.values() if set(one.names) <= {"substation", *standing, *derived}]
        passed = replace(
            rows,
            where=tuple(sql for sql, one in conditions.items() if one not in later),
            by=tuple(dict.fromkeys([*standing, *(key for key in rows.by if key not in ("substation", *derived))])),
            block=block if block_column(block) else grain(block),
            words=(),
            resamples=0,
        )
        totals = self._pass(passed, tuple(dict.fromkeys([*default_names(self.levels), *metrics])))
        table = totals.table.filter(self._kept)
        for condition in later:
            sliced = with_slices(replace(totals, table=table), condition.names)
            holds = condition.holds(sliced, {name: pl.col(name) for name in condition.names})
            table = table.filter(holds) if table.height else table
        if not table.height:
            raise NoRows(f"No scored rows are in {rows.text}. Loosen that.")
        return replace(totals, table=table, block=block)

    def _pass(self, rows: Rows, metrics: tuple[str, ...]) -> Totals:
        if (rows, metrics) not in self._passes:
            source, worlds = self._source(rows.injection)
            if entry := self.sources.cache.get(key := digest(source, rows, metrics), ["totals"]):
                totals = Totals.of(entry.tables["totals"], entry.facts)
            else:
                totals = self._scored(worlds, rows, metrics)
                self.sources.cache.put(key, Entry(totals.record, {"totals": totals.table}))
            self._passes[rows, metrics] = totals
        return self._passes[rows, metrics]

    def _scored(self, worlds: Worlds, rows: Rows, metrics: Sequence[str]) -> Totals:
        parts, emptiness = [], NoRows("No episode could be injected. Give a longer period or shorter episodes.")
        for frames in worlds():
            try:
                parts.append(self.sources.score(frames, rows, metrics))
            except NoRows as error:
                emptiness = error
                continue
            if strange := [arm for arm in parts[-1].arms if arm not in frames]:
                raise DataError(
                    f"A stored frame holds the arms {listing(strange, 5)}. Give each arm a frame of its own."
                )
        if not parts:
            raise emptiness
        return replace(parts[0], table=add_up([part.table for part in parts]))

    def _source(self, injection: str | None) -> tuple[str, Worlds]:
        if injection not in self._worlds:
            name, design = str(injection), self.design
            arms = list(dict.fromkeys(one for arm in self.injected_arms[name] for one in self._behind(arm, name)))
            references, written = self._behind(design.references[name], name), design.plan.injections[name]
            key = digest(self.sources.key, written, design.about.seed, design.scored_days(), arms, references)
            self._worlds[name] = key, partial(injected_frames, self.sources, name, arms, references)
        return self._worlds[injection]

    def _behind(self, arm: str, injection: str) -> Sequence[str]:
        """The arms that must be forecast in an injection's worlds. A choice made elsewhere is held fixed there."""
        if not (tuned := self.design.tuned.get(arm)):
            return [arm]
        return tuned.candidates if tuned.rows.injection == injection else self.whole.chosen(arm).arms

    def chosen(self, name: str, block: str | None = None) -> Chosen:
        tuned = self.design.tuned[name]
        if (key := (name, block or tuned.rows.block)) not in self._chosen:
            try:
                totals = self.totals(_with_folds(replace(tuned.rows, block=key[1]), tuned), [tuned.written.metric])
            except NoRows as error:
                raise NoRows(f"{tuned.key} has nothing to choose on. {error}") from error
            metric = resolve([tuned.written.metric], totals.convention)[0]
            table = _folded(totals, tuned, tuned.candidates, choosing=True)
            loss = SUM + metric.measures[0].name
            sums = add_up([table], [FOLD, "arm"]).sort(loss, pl.col("arm").cast(pl.Enum(tuned.candidates)))
            best = sums.unique(FOLD, keep="first").sort(FOLD)["arm"]
            if len(best) < 1 + tuned.cross_fit:
                raise NoRows(f"{tuned.key}: a cross-fit needs rows in both odd and even months. Score more months.")
            self._chosen[key] = Chosen(tuple(best), loss, replace(totals, table=table))
        return self._chosen[key]

    def question(self, rows: Rows, arms: Sequence[str], metrics: Sequence[str], **comparing: Any) -> Question:
        about, split = self.design.about, rows
        tuned = {arm: one for arm in arms if (one := self.design.tuned.get(arm.removesuffix(CLEAN)))}
        for one in tuned.values():
            split = _with_folds(split, one)
        totals = self.totals(split, metrics)
        tables, choices = [totals.table.filter(pl.col("arm").is_in(arms))], {}
        for arm, one in tuned.items():
            name, same = arm.removesuffix(CLEAN), one.rows.injection == rows.injection
            fixed = bool(rows.injection) and not same
            chosen = self.whole.chosen(name) if fixed else self.chosen(name, rows.block if same else None)
            ending = arm[len(name) :]
            outcomes = _folded(totals, one, [candidate + ending for candidate in one.candidates], choosing=False)
            picked = pl.col(FOLD).replace_strict(dict(enumerate(chosen.arms))) + ending
            tables.append(outcomes.filter(pl.col("arm") == picked).with_columns(arm=pl.lit(arm)).drop(FOLD))
            if not fixed:
                choices[arm] = Choice(
                    one.candidates, len(chosen.arms), chosen.loss, chosen.totals, replace(totals, table=outcomes), same
                )
        totals = replace(totals, table=pl.concat(tables), arms=tuple(arms))
        settings: dict[str, Any] = {
            "interval": about.interval,
            "level": about.level,
            "resamples": rows.resamples,
            "seed": about.seed,
        }
        measuring = Measuring(metric=tuple(metrics), by=rows.by or ("none",), block=rows.block)
        return replace(ask(totals, measuring, Comparing(**settings | comparing)), choices=choices)


def _with_folds(rows: Rows, tuned: Tuned) -> Rows:
    return replace(rows, by=tuple(dict.fromkeys([*rows.by, "month_of_year"]))) if tuned.cross_fit else rows


def _folded(totals: Totals, tuned: Tuned, arms: Sequence[str], choosing: bool) -> pl.DataFrame:
    """Under a cross-fit, a month chooses for those of the other parity."""
    table = totals.table.filter(pl.col("arm").is_in(arms))
    if not tuned.cross_fit:
        return table.with_columns(pl.lit(0, pl.Int64).alias(FOLD))
    month = with_slices(replace(totals, table=table), ["month_of_year"])["month_of_year"].cast(pl.Int64)
    return table.with_columns(((month + int(choosing)) % 2).alias(FOLD))
