"""Files appear whole or not at all, and never in place of an input."""

import logging
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from quantscore.errors import DataError, UsageError, first_line

_unfinished: set[Path] = set()


def protect(target: str | Path | None, inputs: Iterable[str | Path]) -> None:
    """Refuse, before any work, an output that is an input or a folder."""
    if target is None or not Path(target).exists():
        return
    if Path(target).is_dir():
        raise UsageError(f"{target} is a folder. Give the output a file name.")
    if any(Path(path).exists() and Path(path).samefile(target) for path in inputs):
        raise UsageError(f"{target} is one of the inputs. Give the output another name.")


@contextmanager
def atomic(target: str | Path, durable: bool = True) -> Iterator[Path]:
    """A path to write to, which takes the target's place once the block has ended well.

    Only what can be made again, and is checked when it is read, may skip being `durable` across a power cut.
    """
    path = Path(target)
    # A device or pipe such as /dev/stdout must be written to, not replaced.
    in_place = path.exists() and not path.is_file()
    path = path if in_place else path.resolve()
    unfinished = path if in_place else path.with_name(f".{uuid.uuid4().hex}.unfinished")
    _unfinished.update([] if in_place else [unfinished])
    try:
        with writing_to(target):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield unfinished
            if durable and not in_place:
                with unfinished.open("rb+") as file:
                    os.fsync(file.fileno())
            if not in_place:
                unfinished.replace(path)
    finally:
        if not in_place and unfinished.exists():
            unfinished.unlink()
        _unfinished.discard(unfinished)


def discard_unfinished() -> None:
    """For a process that ends while other threads are still writing."""
    for path in list(_unfinished):
        with suppress(OSError):
            path.unlink()


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Runs that write into one folder take turns, since each reads back what it wrote."""
    import filelock

    lock = filelock.FileLock(folder / ".lock")
    with writing_to(folder):
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            logging.getLogger("quantscore").warning("Another run is writing into %s. Waiting for it to end.", folder)
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def writing_to(target: str | Path) -> Iterator[None]:
    try:
        yield
    except (FileExistsError, NotADirectoryError) as error:
        raise DataError(
            f"Cannot write {target}: a file stands where a folder is needed. Choose another place."
        ) from error
    except OSError as error:
        cause = error.strerror or first_line(error)
        raise DataError(f"Cannot write {target}: {cause}. Free some space or choose another place.") from error


def write_text(target: str | Path, text: str) -> None:
    with atomic(target) as path:
        path.write_text(text, encoding="utf-8", newline="")
