"""Finished work, stored under a hash of all that it depends on. A damaged entry is simply done again."""

import functools
import hashlib
import inspect
import io
import json
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import quantscore_kernels
from quantscore.execution import shared_path
from quantscore.output import atomic

_DIGEST_BYTES = 32


def digest(*parts: Any) -> str:
    """Of arrays, bytes, and anything whose repr says all about it."""
    total = hashlib.sha256()
    for part in parts:
        data = (
            np.ascontiguousarray(part).tobytes()
            if isinstance(part, np.ndarray)
            else part
            if isinstance(part, bytes)
            else repr(part).encode()
        )
        total.update(len(data).to_bytes(8, "little"))
        total.update(data)
    return total.hexdigest()


@functools.cache
def own_code(*more: str) -> str:
    """All of our source that can change a forecast, and the files that match `more`."""
    engine, patterns = Path(__file__).parents[1], ("frames/*.py", "models/*.py", "stages/*.py", "backtesting/*.py")
    files = [
        *Path(quantscore_kernels.__file__).parent.glob("*.py"),
        *(file for pattern in (*patterns, *more) for file in engine.glob(pattern)),
    ]
    return digest(*(file.read_bytes() for file in sorted(files)))


def code_behind(model: type) -> tuple[str, dict[str, str]]:
    """A hash of a model's source, with the modules beside it that it imports, and the versions of its libraries."""
    module = sys.modules[model.__module__]
    imported = {getattr(inspect.getmodule(value), "__name__", "") for value in vars(module).values()}
    names = {
        "numpy",
        "polars",
        *getattr(model, "libraries", ()),
        *(name.partition(".")[0] for name in imported if name),
    }
    versions = {
        name: str(version)
        for name in sorted(names - set(sys.stdlib_module_names))
        if (version := getattr(sys.modules.get(name), "__version__", None))
    }
    unversioned = [
        sys.modules.get(name)
        for name in sorted({model.__module__, *imported})
        if name.partition(".")[0] not in (*versions, *sys.stdlib_module_names)
    ]
    files = [Path(file) for one in (module, *unversioned) if (file := getattr(one, "__file__", None))]
    # A class written in a notebook has no file.
    methods = [
        (code.co_code, code.co_consts, code.co_names)
        for value in vars(model).values()
        if (code := getattr(value, "__code__", None))
    ]
    return digest(
        *(file.read_bytes() for file in files if file.is_file()), None if getattr(module, "__file__", None) else methods
    ), versions


@dataclass(frozen=True)
class Entry:
    facts: dict[str, Any]
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)


@dataclass(frozen=True)
class Cache:
    folder: Path

    @classmethod
    def of(cls, chosen: str | Path | None, output: str | Path) -> "Cache":
        return cls(Path(shared_path(chosen or Path(output) / ".cache")))

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / key[2:40]

    def put(self, key: str, entry: Entry) -> None:
        bodies = {}
        for name, table in entry.tables.items():
            buffer = io.BytesIO()
            table.write_ipc(buffer, compression="lz4")
            bodies[name] = buffer.getvalue()
        head = json.dumps([entry.facts, {name: len(body) for name, body in bodies.items()}]).encode()
        data = b"".join([head, b"\n", *bodies.values()])
        with atomic(self._path(key), durable=False) as path:
            path.write_bytes(hashlib.sha256(data).digest() + data)

    def get(self, key: str, tables: Iterable[str] = ()) -> Entry | None:
        """With those of the named tables that it has."""
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        if hashlib.sha256(memoryview(stored)[_DIGEST_BYTES:]).digest() != stored[:_DIGEST_BYTES]:
            return None
        start = stored.index(b"\n", _DIGEST_BYTES) + 1
        (facts, sizes), found = json.loads(stored[_DIGEST_BYTES:start]), {}
        for name, size in sizes.items():
            if name in tables:
                found[name] = pl.read_ipc(stored[start : start + size])
            start += size
        return Entry(facts, found)
