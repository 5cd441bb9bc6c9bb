"""Polars waits for ever in a forked copy of a process that has used it. There, our calls go to a fresh interpreter."""

import functools
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Outcome = TypeVar("Outcome")
_inherited_polars = False


def _note_fork() -> None:
    global _inherited_polars
    _inherited_polars = "polars" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def safe_after_fork(function: Callable[Parameters, Outcome]) -> Callable[Parameters, Outcome]:
    @functools.wraps(function)
    def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Outcome:
        if not _inherited_polars:
            return function(*arguments, **keywords)
        import subprocess

        command = [sys.executable, "-c", "from quantscore.forks import serve; serve()"]
        request, paths = pickle.dumps((call, arguments, keywords)), {"PYTHONPATH": os.pathsep.join(sys.path)}
        done = subprocess.run(command, input=request, stdout=subprocess.PIPE, env=os.environ | paths, check=True)
        outcome = pickle.loads(done.stdout)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    return call


def serve() -> None:
    function, arguments, keywords = pickle.load(sys.stdin.buffer)
    answer, sys.stdout = sys.stdout.buffer, sys.stderr
    try:
        outcome: Any = function(*arguments, **keywords)
    except Exception as error:
        outcome = error
    pickle.dump(outcome, answer)
