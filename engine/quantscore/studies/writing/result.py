"""What `qs.study` returns, and the files that it leaves."""

import json
import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from quantscore.output import write_text, writing_to
from quantscore.reporting.charts.style import Chart
from quantscore.reporting.exports import as_json, records
from quantscore.reporting.layout import as_html, as_text
from quantscore.reporting.page import Page
from quantscore.scoring.totals import Totals
from quantscore.studies.judging.audit import Trigger
from quantscore.studies.judging.findings import Findings
from quantscore.studies.judging.wording import slice_text
from quantscore.studies.planning.plan import PlanFile
from quantscore.studies.planning.registration import data_fingerprint
from quantscore.studies.writing.caveats import caveats, edges
from quantscore.studies.writing.tables import Tabled
from quantscore.version import __version__

FORMAT_VERSION = 1
# A folder has a result once it has result.json, so that goes out first and comes in last.
_FILES = ("result.json", "result.md", "result.html", "result_*.svg", "totals.parquet", "totals")


@dataclass(frozen=True, repr=False)
class Study:
    """`contrasts` has a row for each value of each contrast, and `record` is all of result.json."""

    findings: Findings
    triggers: Sequence[Trigger]
    tables: Sequence[Tabled]
    page: Page
    time: str
    first_result: str

    @property
    def verdict(self) -> str:
        return self.findings.verdict

    @property
    def post_hoc(self) -> bool:
        return self.findings.post_hoc

    @property
    def charts(self) -> dict[str, Chart]:
        return self.page.charts

    @property
    def totals(self) -> Totals:
        design = self.findings.design
        return self.findings.evidence.question(design.main, design.names, []).pooled().totals

    @cached_property
    def contrasts(self) -> pl.DataFrame:
        parts = []
        for name, one in self.findings.measured.items():
            rows, late = one.estimate.rows, self.findings.is_post_hoc([name])
            about = {
                "name": name,
                "metric": one.estimate.written.metric,
                "on": rows.text,
                "level": float(one.level),
                "post_hoc": late,
            }
            slices = pl.Series(
                "slice", [slice_text(row, rows.by) for row in one.table.iter_rows(named=True)], pl.String
            )
            numbers = one.table.drop(rows.by).with_columns(
                slices, *(pl.lit(value).alias(key) for key, value in about.items())
            )
            parts.append(
                numbers.select(
                    "name", "term", "metric", "on", "slice", pl.exclude("name", "term", "metric", "on", "slice")
                )
            )
        return pl.concat(parts, how="diagonal_relaxed")

    @cached_property
    def record(self) -> dict[str, Any]:
        findings, design, standing = self.findings, self.findings.design, self.findings.standing
        arms = findings.scores.select(
            "metric",
            "value",
            "lower",
            "upper",
            "rows",
            "blocks",
            "days",
            term="arm",
            on=pl.lit(design.main.text),
            slice=pl.lit(""),
        )
        return {
            "format_version": FORMAT_VERSION,
            "verdict": self.verdict,
            "post_hoc": self.post_hoc,
            "failed_controls": findings.failed_controls,
            "stop": findings.stop,
            "summary": self.page.opening,
            "question": design.about.question,
            "decision": [
                {"verdict": key.replace("_", " "), "when": rule.text, "holds": findings.decided.held[key]}
                for key, rule in design.outcomes.items()
            ],
            "registration": {
                "time": standing.time,
                "fingerprint": standing.fingerprint,
                "void": standing.void or None,
                "changes": list(map(asdict, standing.changes)),
                "verdict_as_registered": findings.registered_verdict,
            },
            "predictions": [
                {
                    "name": one.name,
                    "says": one.says,
                    "holds_if": one.rule.text if one.rule else None,
                    "held": one.held,
                    "standing": one.standing,
                }
                for one in findings.predictions
            ],
            "contrasts": records(self.contrasts),
            "arms": records(arms),
            "tuning": {
                name: {"chosen": findings.evidence.chosen(name).arms, "on_edge": edges(findings.evidence, name)}
                for name in design.tuned
            },
            "controls": list(map(asdict, findings.controls)),
            "triggers": list(map(asdict, self.triggers)),
            "caveats": list(caveats(findings)),
            "tables": [{"title": one.title, "rows": records(one.table)} for one in self.tables],
            "plan": design.file.document,
            "data": data_fingerprint(design.file),
            "quantscore": __version__,
            "time": self.time,
            "first_result": self.first_result,
        }

    def __repr__(self) -> str:
        return as_text([self.page.opening]).rstrip()

    def _repr_html_(self) -> str:
        return as_html([self.page.opening, *self.page.sections[0].parts])

    def write(self, folder: Path) -> Path | None:
        """Returns where the folder's earlier result went, if it had a different one."""
        fresh = folder / f".{uuid.uuid4().hex}.unfinished"
        try:
            self.totals.save(fresh / "totals.parquet")
            for name, one in self.findings.measured.items():
                if one.question:
                    one.question.totals.save(fresh / "totals" / f"{name}.parquet")
            self.page.write(fresh / "result.md")
            self.page.write(fresh / "result.html")
            write_text(fresh / "result.json", as_json(self.record))
            with writing_to(folder):
                return None if _same(fresh, folder) else _move_in(fresh, folder)
        finally:
            shutil.rmtree(fresh, ignore_errors=True)


def result_files(folder: Path) -> list[Path]:
    return [path for pattern in _FILES for path in sorted(folder.glob(pattern))]


def _stored(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / "result.json").read_bytes()))
    return {}


def first_result_in(folder: Path, file: PlanFile) -> str | None:
    """When this question on this data first got an answer there."""
    stored = _stored(folder)
    same = file.plan.study and (stored.get("question"), stored.get("data")) == (
        file.plan.study.question,
        data_fingerprint(file),
    )
    return str(stored["first_result"]) if same and "first_result" in stored else None


def _same(fresh: Path, folder: Path) -> bool:
    def content(root: Path) -> Any:
        files = (file for path in result_files(root) for file in (sorted(path.rglob("*")) if path.is_dir() else [path]))
        return _stored(root) | {"time": None}, {
            file.relative_to(root): file.read_bytes() for file in files if file.is_file() and file.name != "result.json"
        }

    return content(fresh) == content(folder)


def _move_in(fresh: Path, folder: Path) -> Path | None:
    kept = None
    if earlier := result_files(folder):
        numbers = [int(path.name) for path in (folder / "earlier").glob("*") if path.name.isdecimal()]
        (kept := folder / "earlier" / str(max(numbers, default=0) + 1)).mkdir(parents=True)
        for path in earlier:
            path.rename(kept / path.name)
    for path in reversed(result_files(fresh)):
        path.rename(folder / path.name)
    return kept
