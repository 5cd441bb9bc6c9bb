"""The end of a page: what was checked and dropped, the settings, and which files it all came from."""

import hashlib
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from quantscore.errors import counted, listing
from quantscore.execution import run
from quantscore.frames.sources import file_digest, input_files, is_path
from quantscore.options import flag
from quantscore.reporting.layout import Grid, Heading, Part
from quantscore.reporting.result import Result

CHECKS_PASSED = "Keys are unique and complete, quantiles are finite, and the arms agree on actuals and capacities."
_COUNTS = {
    "read": "read",
    "filtered": "filtered out",
    "excluded": "in events",
    "without_members": "no members",
    "without_actual": "no actual",
    "unshared": "not shared",
    "scored": "scored",
    "crossing": "crossing",
    "sorted": "sorted",
}


def provenance(result: Result, sources: Sequence[Any]) -> Iterator[Part]:
    arms, table = result.checks["arms"], result.totals.table
    yield CHECKS_PASSED
    yield from result.notes
    shown = [
        name
        for name in _COUNTS
        if name in ("read", "scored", "crossing") or any(counts[name] for counts in arms.values())
    ]
    rows = [
        [arm, *(f"{counts[name]:,}" for name in shown), f"{table.filter(arm=arm)['fingerprint'].to_numpy().sum():016x}"]
        for arm, counts in arms.items()
    ]
    yield from (
        Heading("Rows"),
        Grid(["arm", *(_COUNTS[name] for name in shown), "fingerprint"], rows),
    )
    settings = {
        name: value for name, value in result.settings.items() if value not in (None, False, []) or name == "seed"
    }
    texts = [
        [name, listing(value, 20) if isinstance(value, list | dict) else str(value)] for name, value in settings.items()
    ]
    yield from (Heading("Settings"), Grid(["setting", "value"], texts, names=2))
    yield from inputs_listed(sources)


def inputs_listed(sources: Sequence[Any]) -> Iterator[Part]:
    files = {
        str(source): [file for file in input_files([source]) if Path(file).is_file()]
        for source in sources
        if is_path(source)
    }
    if every := [file for own in files.values() for file in own]:
        digests = dict(zip(every, run(file_digest, every, "Fingerprinting"), strict=True))
        rows = [_input_row(source, [digests[file] for file in own]) for source, own in files.items() if own]
        yield from (Heading("Inputs"), Grid(["input", "SHA-256, start"], rows, names=2))


def _input_row(source: str, digests: Sequence[str]) -> list[str]:
    if len(digests) == 1:
        return [source, digests[0][:16]]
    return [
        f"{source} (of the hashes of {counted(len(digests), 'file')})",
        hashlib.sha256("".join(digests).encode()).hexdigest()[:16],
    ]


def command_for(named: Sequence[tuple[str, Any, bool]], options: Mapping[str, Any]) -> str:
    """A shell command where all inputs are files under their own names, and otherwise the call in Python."""

    def plain(value: Any) -> bool:
        return is_path(value) or isinstance(value, int | float | tuple | list)

    if all(is_path(source) and not chosen for _, source, chosen in named) and all(map(plain, options.values())):
        words = ["qs", "report", *(str(source) for _, source, _ in named)]
        for name, value in options.items():
            items = (
                [",".join(map(str, value))]
                if isinstance(value, tuple | list) and not isinstance(value[0], str)
                else value
                if isinstance(value, tuple | list)
                else [value]
            )
            words += [flag(name)] if value is True else [word for item in items for word in (flag(name), str(item))]
        return shlex.join(words)

    def code(value: Any) -> str:
        return repr(str(value) if is_path(value) else value) if plain(value) or isinstance(value, dict) else "..."

    arms = ", ".join(f"{name!r}: {code(source)}" for name, source, _ in named)
    return f"qs.report({{{arms}}}{''.join(f', {name}={code(value)}' for name, value in options.items())})"
