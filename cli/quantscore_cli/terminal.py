"""Results go to standard output; progress, notes and errors to standard error."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from quantscore.errors import QuantscoreError, first_line
from quantscore.execution import progress

_QUIET_SECONDS = 2
_SECONDS_BETWEEN_LINES = 10


def say(message: str) -> None:
    shown = "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in message)
    print(shown, file=sys.stderr)


def show(text: str) -> None:
    try:
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has seen enough, as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        say(f"Error: cannot write the result: {error.strerror}. Free some space or send it elsewhere.")
        raise SystemExit(1) from None


class _Progress:
    """Silent for short runs; then a bar on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self.next_report = time.monotonic() + _QUIET_SECONDS
        self.step_start = time.monotonic()
        self.bar: Any = None

    def __call__(self, label: str, done: int, total: int) -> None:
        now = time.monotonic()
        self.step_start = self.step_start if done else now
        if now < self.next_report or not 0 < done < total:
            return
        left = f"about {(now - self.step_start) * (total - done) / done:,.0f} s left"
        if self.bar is None and now - self.step_start < _QUIET_SECONDS / 2:
            return
        if not sys.stderr.isatty():
            say(f"{label}: {done:,} of {total:,}, {left}")
            self.next_report = now + _SECONDS_BETWEEN_LINES
            return
        if self.bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn

            columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[left]}")
            self.bar = Progress(*columns, console=Console(stderr=True), transient=True)
            self.bar.add_task(label, left=left)
            self.bar.start()
        self.bar.update(self.bar.task_ids[0], description=label, completed=done, total=total, left=left)


@contextmanager
def session() -> Iterator[None]:
    """Around a library call: show its progress and its notes, and turn its refusals into exit statuses."""
    reporter, log, handler = _Progress(), logging.getLogger("quantscore"), logging.StreamHandler(sys.stderr)
    token = progress.set(reporter)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        try:
            yield
        finally:
            progress.reset(token)
            log.removeHandler(handler)
            if reporter.bar is not None:
                reporter.bar.stop()
    except QuantscoreError as error:
        say(f"Error: {error}")
        raise SystemExit(error.exit_status) from None
    except KeyboardInterrupt:
        say("Interrupted. No file was left half written.")
        raise SystemExit(130) from None
    except MemoryError:
        say("Error: out of memory. Use fewer slices or resamples, or store the input as Parquet.")
        raise SystemExit(1) from None
    except Exception as error:
        if os.environ.get("QS_TRACEBACK"):
            raise
        say(
            f"Error: {type(error).__name__}: {first_line(error)}. "
            f"This is a fault of quantscore; QS_TRACEBACK=1 shows where."
        )
        raise SystemExit(1) from None
