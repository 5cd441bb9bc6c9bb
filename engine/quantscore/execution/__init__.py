"""The one seam for running tasks. Results come back in task order, so nothing depends on the number of threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from quantscore.errors import UsageError

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

# Called with a step's label, the tasks done and the tasks in all. The command draws a bar from it.
progress: ContextVar[Callable[[str, int, int], None]] = ContextVar("progress", default=lambda *_: None)
_client: ContextVar[Any] = ContextVar("client", default=None)


def thread_count() -> int:
    chosen = os.environ.get("QS_THREADS")
    if not chosen:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not chosen.isdecimal() or int(chosen) < 1:
        raise UsageError(f"QS_THREADS is '{chosen}'. Set it to a whole number from 1.")
    return int(chosen)


def run(
    function: Callable[[Task], Outcome], tasks: Sequence[Task], label: str, anywhere: bool = False, large: bool = False
) -> Iterator[Outcome]:
    """`function` of each task. Only a few outcomes wait at a time, which keeps memory flat.

    Tasks that may run `anywhere` go to the cluster, if there is one: they must pickle, name files by `shared_path`,
    and do no harm if run twice. `large` ones take turns here, since each uses all threads and much memory.
    """
    report, threads = progress.get(), 1 if large else min(thread_count(), len(tasks))
    if anywhere and (client := _client.get()) is not None:
        from quantscore.execution.cluster import submitting

        outcomes = _in_order(submitting(client, function), tasks)
    else:
        outcomes = map(function, tasks) if threads <= 1 else _in_order(_on_threads(function, threads), tasks)
    report(label, 0, len(tasks))
    for done, outcome in enumerate(outcomes, start=1):
        report(label, done, len(tasks))
        yield outcome


def _in_order(
    pool: AbstractContextManager[tuple[Callable[[Task], Callable[[], Outcome]], int]], tasks: Sequence[Task]
) -> Iterator[Outcome]:
    """A pool gives the way to start a task, which returns the way to wait for it; and how many it runs at once."""
    waiting: deque[Callable[[], Outcome]] = deque()
    with pool as (start, width):
        for task in tasks:
            waiting.append(start(task))
            if len(waiting) > 2 * width:
                yield waiting.popleft()()
        while waiting:
            yield waiting.popleft()()


@contextmanager
def _on_threads(
    function: Callable[[Task], Outcome], threads: int
) -> Iterator[tuple[Callable[[Task], Callable[[], Outcome]], int]]:
    pool = ThreadPoolExecutor(threads)
    try:
        yield lambda task: partial(_outcome, pool.submit(function, task)), threads
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _outcome(future: Future[Outcome]) -> Outcome:
    # Once Polars has installed its signal handler, an interrupt no longer ends a wait that has no timeout.
    while not wait([future], 0.2).done:
        pass
    return future.result()


@contextmanager
def running_on(address: str | None, client: Any) -> Iterator[None]:
    """Within this block, use the Dask cluster at this address or behind this client, if either is given."""
    if address is None and client is None:
        yield
        return
    from quantscore.execution.cluster import connected

    with connected(address, client) as own:
        token = _client.set(own)
        try:
            yield
        finally:
            _client.reset(token)


def on_cluster() -> bool:
    return _client.get() is not None


def shared_path(path: str | Path) -> str:
    """Workers have a current folder of their own."""
    return str(Path(path).absolute() if on_cluster() and "://" not in str(path) else path)
