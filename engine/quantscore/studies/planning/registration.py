"""The record of a plan from before its results, and what has changed since."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from quantscore.errors import DataError, UsageError
from quantscore.output import write_text
from quantscore.reporting.exports import as_json
from quantscore.studies.planning.plan import PlanFile
from quantscore.version import __version__

FORMAT_VERSION = 1
# Sections of named entries, to which one can be added without touching what the others mean
_OPEN = ("arms", "input_groups", "rows", "periods", "tuning", "injections", "contrasts", "predictions", "controls")
_SHORT = {"contrasts": "of", "predictions": "holds_if", "decision": "when"}
_WORDING = {"study": ("title", "caveats"), "contrasts": ("says",), "decision": ("means",)}


@dataclass(frozen=True)
class Change:
    key: str
    registered: Any  # None if it was added
    now: Any  # None if it was removed

    @property
    def section(self) -> str:
        return self.key.partition(".")[0]


@dataclass(frozen=True)
class Standing:
    """How a plan stands to its registration."""

    time: str | None = None
    fingerprint: str | None = None
    registered: Mapping[str, Any] | None = None
    changes: tuple[Change, ...] = ()
    void: str = "The study was never registered."  # why nothing in it counts as planned

    def is_post_hoc(self, *keys: str) -> bool:
        """Of what rests on these entries, such as contrasts.C1; and on the data, arms and rows."""
        shared = (
            change.section not in ("contrasts", "predictions", "controls", "decision")
            and not (change.section in _OPEN and change.registered is None and change.key != "periods.score")
            for change in self.changes
        )
        own = (change.key == key or change.key.startswith(f"{key}.") for change in self.changes for key in keys)
        return bool(self.void) or any(shared) or any(own)


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def substance(document: Mapping[str, Any]) -> dict[str, Any]:
    """Each entry of a plan by its key, without the wording and the choice of tables and figures."""
    entries = {}
    for section, content in json.loads(as_json(dict(document))).items():
        if section in ("format_version", "tables", "figures") or not content:
            continue
        for name, value in content.items():
            if section in _SHORT and isinstance(value, dict):
                value = {key: item for key, item in value.items() if key not in _WORDING.get(section, ())}
                value = value[_SHORT[section]] if list(value) == [_SHORT[section]] else value
            if section != "study" or name not in _WORDING["study"]:
                entries[f"{section}.{name}"] = value
    entries["decision.order"] = [key for key in document["decision"] if key not in ("otherwise", "stop")]
    if "baseline" not in document["study"]:
        entries["study.baseline"] = next(iter(document["arms"]))
    return entries


def _fingerprint(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def registration_path(plan: Path) -> Path:
    return plan.with_name(f"{plan.stem}.registration.json")


def _runs_path(plan: Path) -> Path:
    return plan.with_name(f".{plan.stem}.runs")


def data_fingerprint(file: PlanFile) -> str:
    data, frames = file.plan.data, sorted(str(arm.get("frame")) for arm in file.plan.arms.values() if "frame" in arm)
    return _fingerprint([data.load, data.simulate, frames * (not data.load)])[:16]


def note_run(file: PlanFile) -> None:
    """So that a later registration cannot pass for one made before any result. Where this fails, so would that."""
    if file.path:
        with suppress(OSError), _runs_path(file.path).open("a", encoding="utf-8") as runs:
            runs.write(f"{now()} {data_fingerprint(file)}\n")


def _first_run(file: PlanFile, plan: Path) -> str | None:
    """On the same data: a pilot on other data spoils nothing."""
    with suppress(OSError):
        lines = _runs_path(plan).read_text(encoding="utf-8", errors="replace").splitlines()
        return next((line.split()[0] for line in lines if line.endswith(data_fingerprint(file))), None)
    return None


def register(file: PlanFile) -> Standing:
    if not file.path:
        raise UsageError("A registration is kept beside the plan's file. Give the plan as a path.")
    target = registration_path(file.path)
    if not target.exists():
        record = {"time": now(), "first_run": _first_run(file, file.path), "plan": substance(file.document)}
        versions = {"format_version": FORMAT_VERSION, "quantscore": __version__}
        write_text(target, as_json(versions | {"fingerprint": _fingerprint(record)} | record))
    if (found := standing(file)).changes:
        raise UsageError(
            f"{file.path} was registered on {found.time}, and {found.changes[0].key} has changed since. A "
            f"registration is "
            "never replaced. Run the study, and its page lists the changes; or copy the plan to start a new study."
        )
    return found


def standing(file: PlanFile, first_result: str | None = None) -> Standing:
    """`first_result` is when the output folder got its first result."""
    if not file.path or not (path := registration_path(file.path)).exists():
        return Standing()
    try:
        stored = json.loads(path.read_text(encoding="utf-8-sig"))
        if stored["format_version"] > FORMAT_VERSION:
            raise DataError(
                f"{path} has format version {stored['format_version']}, from a later release. Upgrade quantscore."
            )
        record = {name: stored[name] for name in ("time", "first_run", "plan")}
        changes, fingerprint = tuple(_changes(record["plan"], substance(file.document))), str(stored["fingerprint"])
        seen = record["first_run"] or (first_result if first_result and first_result < record["time"] else None)
    except DataError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DataError(
            f"{path} is damaged. Restore it; or move it away, and the study is labelled post hoc."
        ) from error
    void = f"The study was registered after its first result, of {seen}." if seen else ""
    if _fingerprint(record) != fingerprint:
        void = "The registration was edited after it was made."
    return Standing(record["time"], fingerprint, record["plan"], changes, void)


def _changes(registered: Mapping[str, Any], current: Mapping[str, Any]) -> Iterator[Change]:
    for key in dict.fromkeys([*registered, *current]):
        if registered.get(key) != current.get(key):
            yield Change(key, registered.get(key), current.get(key))
