"""The one seam for running tasks. Results come back in task order, so nothing depends on the number of threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

from quantscore.errors import UsageError

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

# Called with a step's label, the tasks done and the tasks in all. The command draws a bar from it.
progress: ContextVar[Callable[[str, int, int], None]] = ContextVar("progress", default=lambda *_: None)


def thread_count() -> int:
    chosen = os.environ.get("QS_THREADS")
    if not chosen:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not chosen.isdecimal() or int(chosen) < 1:
        raise UsageError(f"QS_THREADS is '{chosen}'. Set it to a whole number from 1.")
    return int(chosen)


def run(function: Callable[[Task], Outcome], tasks: Sequence[Task], label: str) -> Iterator[Outcome]:
    """`function` of each task. Only a few outcomes wait at a time, which keeps memory flat."""
    report, threads = progress.get(), min(thread_count(), len(tasks))
    outcomes = map(function, tasks) if threads <= 1 else _on_threads(function, tasks, threads)
    report(label, 0, len(tasks))
    for done, outcome in enumerate(outcomes, start=1):
        report(label, done, len(tasks))
        yield outcome


def _on_threads(function: Callable[[Task], Outcome], tasks: Sequence[Task], threads: int) -> Iterator[Outcome]:
    pool = ThreadPoolExecutor(threads)
    waiting: deque[Future[Outcome]] = deque()
    try:
        for task in tasks:
            waiting.append(pool.submit(function, task))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
