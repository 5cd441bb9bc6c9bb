"""Tasks on dask.distributed, which schedules them, and runs a lost worker's again."""

import functools
import logging
import pickle
import sys
import sysconfig
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import polars as pl

from quantscore.errors import DataError, UsageError, first_line
from quantscore.version import __version__

_CONNECT_SECONDS = 4
_LEAST_WIDTH = 8  # so that a cluster that grows with its load sees some


@contextmanager
def connected(address: str | None, client: Any) -> Iterator[Any]:
    try:
        import distributed
    except ImportError:
        raise UsageError("A cluster needs Dask. Install it with: pip install 'dask[distributed]'.") from None
    if client is not None:
        if address is not None or not isinstance(client, distributed.Client):
            raise UsageError("Give either cluster, an address, or client, a distributed.Client.")
        yield client
        return
    try:
        if not isinstance(address, str) or not address:
            raise ValueError("that is no address")
        own = _soon(lambda: distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False))
    except Exception as error:  # whatever listens there can cause any kind
        raise DataError(
            f"No Dask scheduler answers at {address}: {first_line(error)}. Start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from error
    try:
        yield own
    finally:
        own.close()


def _soon(connect: Callable[[], Any]) -> Any:
    """Dask's own timeout does not cover a server that accepts the connection and then stays silent."""
    answer: Future[Any] = Future()

    def attempt() -> None:
        try:
            answer.set_result(connect())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    if not wait([answer], 1.5 * _CONNECT_SECONDS).done:
        raise TimeoutError("what listens there does not reply")
    return answer.result()


@contextmanager
def submitting(client: Any, function: Callable[[Any], Any]) -> Iterator[tuple[Callable[[Any], Callable[[], Any]], int]]:
    """The function travels once, as a task: unlike scattered data, Dask can make that again."""
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    started: set[Any] = set()
    own = _users_modules()

    def start(task: Any) -> Callable[[], Any]:
        started.add(future := client.submit(_call, _versions(), shared, _pickled(task, own), pure=False))

        def outcome() -> Any:
            found = pickle.loads(future.result())
            started.remove(future)
            return found

        return outcome

    try:
        if not (threads := sum(client.nthreads().values())):
            logging.getLogger("quantscore").warning(
                "The cluster has no workers. Waiting; start one with `dask worker`."
            )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = client.submit(bytes, _pickled(function, own), pure=False)
        yield start, max(threads, _LEAST_WIDTH)
    except KilledWorker as error:
        raise DataError(
            "A task ended every worker that tried it. Give the workers more memory, or fewer threads."
        ) from error
    except (CancelledError, CommClosedError, ConnectionError) as error:
        raise DataError("The Dask scheduler was lost. Start it and run this again; cached work is kept.") from error
    except ImportError as error:
        raise DataError(f"The cluster lacks a library: {first_line(error)}. Install the same there as here.") from error
    finally:
        for future in started:
            future.release()


def _users_modules() -> list[ModuleType]:
    """These travel whole. A worker may lack them, or hold them as they were before an edit."""
    installed = tuple(
        {sys.base_prefix, *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))} - {"/usr"}
    )
    registered = cloudpickle.list_registry_pickle_by_value()
    return [
        module
        for name, module in list(sys.modules.items())
        if (file := getattr(module, "__dict__", {}).get("__file__"))
        and not str(file).startswith(installed)
        and Path(file).suffix == ".py"
        and "site-packages" not in Path(file).parts
        and not name.startswith(("quantscore", "__"))
        and module.__name__ == name not in registered
    ]


def _pickled(thing: Any, own: list[ModuleType]) -> bytes:
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(thing)
    except (pickle.PicklingError, TypeError) as error:
        raise DataError(
            f"A model cannot be sent to the cluster: {first_line(error)}. Install it as a package on every machine."
        ) from error
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


def _versions() -> str:
    return f"quantscore {__version__} with Polars {pl.__version__}"


_loaded = functools.lru_cache(maxsize=1)(pickle.loads)


def _call(versions: str, function: bytes, task: bytes) -> bytes:
    if versions != _versions():
        raise DataError(f"A worker has {_versions()}, but this is {versions}. Install the same on every machine.")
    return cloudpickle.dumps(_loaded(function)(pickle.loads(task)))
