"""Paths, folders, globs, URLs and in-memory tables, to lazy frames with the columns that they came with."""

import glob
import hashlib
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from quantscore.errors import DataError, UsageError, first_line
from quantscore.execution import run, shared_path

FILE = "__file"  # the column that tells, in a scan of many files, which one a row is from
PARQUET, IPC, TEXT = "Parquet", "Arrow IPC", "text"
_KINDS = {
    **dict.fromkeys((".parquet", ".pq", ".parq"), PARQUET),
    **dict.fromkeys((".arrow", ".ipc", ".feather"), IPC),
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab"), TEXT),
}
_GROUP_BYTES = 64 * 2**20

TextReader = Callable[[str], tuple[pl.DataFrame, str]]


@dataclass(frozen=True)
class Source:
    """One file, a run of small files with the same columns, or a table in memory."""

    label: str
    rows: pl.LazyFrame
    height: int | None  # unknown for a user's LazyFrame, which therefore is never split
    separator: str = ""
    in_memory: bool = False
    on_disk: bool = False  # so that another machine can read it too


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def stem(path: str) -> str:
    """A file's or folder's name without its endings."""
    name = Path(path).name or Path(path).resolve().name
    if name == "..":
        return Path(path).resolve().name
    plain = Path(name[:-3] if name.lower().endswith(".gz") else name)
    return plain.stem if plain.suffix.lower() in _KINDS else plain.name


def expand(pattern: str | os.PathLike[str]) -> list[str]:
    """What a path or glob names. A name that exists is never taken as a pattern."""
    path = os.path.expanduser(pattern)  # noqa: PTH111 (Path would fold a URL's slashes)
    if "://" in path or Path(path).exists():
        return [path]
    matches = sorted(glob.glob(path, recursive=True))  # noqa: PTH207 (Path.glob takes no absolute pattern)
    if not matches:
        raise DataError(f"{path}: no such file or folder. Check the path; the current folder is {Path.cwd()}.")
    return matches


def files_in(path: str) -> list[str]:
    if not Path(path).is_dir():
        return [path]
    found = []
    for folder, folders, names in os.walk(path, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "_"))]
        found += [f"{folder.rstrip('/')}/{name}" for name in names if _kind(name) and not name.startswith((".", "_"))]
    # Notes and listings often lie beside the data.
    tables = [file for file in found if _kind(file) != TEXT] or [file for file in found if not file.endswith(".txt")]
    if not found:
        raise DataError(f"{path} holds no Parquet, Arrow or CSV file. Point to a folder that does.")
    return sorted(tables or found)


def input_files(sources: Sequence[Any]) -> list[str]:
    """Every local file that these sources name."""
    files = []
    for source in filter(is_path, sources):
        with suppress(DataError):  # a number, or a path whose absence is reported when it is read
            files += [file for path in expand(source) for file in files_in(path)]
    return files


def _kind(path: str) -> str | None:
    return _KINDS.get(Path(path.lower().removesuffix(".gz")).suffix)


@contextmanager
def blaming(label: str) -> Iterator[None]:
    """Turn a failure to read into a message that names the source."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise DataError(
            f"{label} cannot be read: {first_line(error)}. Check that it is whole, and of the kind that its name "
            "says (Parquet, Arrow IPC or CSV)."
        ) from error


def open_source(source: Any, name: str, read_text: TextReader) -> list[Source]:
    if not is_path(source):
        return [_from_memory(source, name)]
    sources = []
    for path in expand(source):
        for kind, group in itertools.groupby(files_in(path), _kind):
            if kind == TEXT:
                sources += [_from_text(file, read_text) for file in group]
            else:
                sources += [_scan(files, kind or PARQUET, path) for files in _alike(list(group), kind or PARQUET)]
    return sources


def _from_memory(table: Any, name: str) -> Source:
    if isinstance(table, pl.LazyFrame):
        return Source(name, table, None)
    with blaming(name):
        if type(table).__module__.split(".")[0] == "pandas":
            named_index = any(level is not None and level not in table for level in table.index.names)
            table = pl.from_pandas(table.reset_index() if named_index else table)
        elif hasattr(table, "__arrow_c_stream__"):
            table = table if isinstance(table, pl.DataFrame) else pl.DataFrame(table)
        else:
            raise UsageError(f"{name} is a {type(table).__name__}. Give a path, or a Polars, pandas or Arrow table.")
    return Source(name, table.lazy(), table.height, in_memory=True)


def _partitions(path: str) -> dict[str, str]:
    parts = (part.partition("=") for part in Path(path).parts[:-1])
    return {key: unquote(value) for key, equals, value in parts if equals and key}


def _partition_type(key: str, files: Sequence[str]) -> pl.DataType:
    """Polars' own guess would turn a substation named 007 into 7."""
    whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", _partitions(file)[key]) for file in files)
    return pl.Int64() if whole else pl.String()


def _from_text(path: str, read_text: TextReader) -> Source:
    with blaming(path):
        table, separator = read_text(path)
    extra = {key: pl.lit(value) for key, value in _partitions(path).items() if key not in table}
    return Source(path, table.with_columns(**extra).lazy(), table.height, separator, in_memory=True)


def _scanner(kind: str) -> Callable[..., pl.LazyFrame]:
    return pl.scan_parquet if kind == PARQUET else pl.scan_ipc


def _alike(files: list[str], kind: str) -> Iterator[list[str]]:
    """Runs of small files that one scan can read."""
    if len(files) == 1:
        yield files
        return

    def described(file: str) -> tuple[Any, int]:
        with blaming(file):
            schema = _scanner(kind)(file, glob=False, hive_partitioning=False).collect_schema()
            return (schema, [*_partitions(file)]), Path(file).stat().st_size

    batches = [files[start : start + 100] for start in range(0, len(files), 100)]
    descriptions = itertools.chain.from_iterable(run(lambda own: list(map(described, own)), batches, "Opening files"))
    group: list[str] = []
    group_shape, group_bytes = None, 0
    for file, (shape, size) in zip(files, descriptions, strict=True):
        if group and (shape != group_shape or group_bytes + size > _GROUP_BYTES):
            yield group
            group, group_bytes = [], 0
        group.append(file)
        group_shape, group_bytes = shape, group_bytes + size
    yield group


def _scan(files: list[str], kind: str, parent: str) -> Source:
    label, remote = files[0] if len(files) == 1 else parent, "://" in parent
    files = list(map(shared_path, files))
    with blaming(label):
        options: dict[str, Any] = {"glob": remote, "hive_partitioning": None if remote else False}
        if partitions := _partitions(files[0]):
            stored = _scanner(kind)(files[0], **options).collect_schema()
            types = {key: stored.get(key, _partition_type(key, files)) for key in partitions}
            options |= {"hive_partitioning": True, "hive_schema": types}
        rows = _scanner(kind)(files, include_file_paths=FILE if len(files) > 1 else None, **options)
        return Source(label, rows, rows.select(pl.len()).collect().item(), on_disk=True)


def file_digest(path: str | Path) -> str:
    with blaming(str(path)), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
