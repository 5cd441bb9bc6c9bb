"""The entry point, which sets up the process before any library loads."""

import gc
import logging
import os
import sys


def main() -> None:
    # The work is spread over threads or processes by us; a pool of BLAS threads would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Polars would decode far ahead of the kernels, which costs memory and finds the cache cold.
    os.environ.setdefault("POLARS_ROW_GROUP_PREFETCH_SIZE", "2")
    # Dask's client would log tracebacks beside our one message. It sets its own level, so a level would not do.
    logging.getLogger("distributed.client").disabled = True
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    from quantscore.output import discard_unfinished
    from quantscore_cli.app import app

    try:
        app(prog_name="qs")
    except SystemExit as stop:
        discard_unfinished()
        try:
            sys.stdout.flush()
        except OSError:
            os._exit(1)
        # Every file is closed by now, and unloading Polars and LLVM would add a tenth to a short run.
        os._exit(stop.code if isinstance(stop.code, int) else int(stop.code is not None))
