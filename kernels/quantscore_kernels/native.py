"""The `@kernel` decorator: Numba compiles a function once, and later processes load its machine code directly.

Importing Numba and warming its own cache takes longer than scoring a substation-year. Linking stored object code
with llvmlite takes a fifth of that. In exchange a kernel returns one integer, allocates nothing and raises nothing.
"""

import contextlib
import ctypes
import functools
import hashlib
import logging
import os
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

Floats = Annotated[NDArray[np.float64], "float64", 1]
FloatTable = Annotated[NDArray[np.float64], "float64", 2]
Ints = Annotated[NDArray[np.int64], "int64", 1]
IntTable = Annotated[NDArray[np.int64], "int64", 2]
Codes = Annotated[NDArray[np.uint32], "uint32", 1]
CodeTable = Annotated[NDArray[np.uint32], "uint32", 2]
Hashes = Annotated[NDArray[np.uint64], "uint64", 1]
ByteTable = Annotated[NDArray[np.uint8], "uint8", 2]

Parameters = ParamSpec("Parameters")
Function = TypeVar("Function", bound=Callable[..., Any])
Layout = list[tuple[str, int]]

HELPERS: list[Callable[..., Any]] = []
_LINKED: dict[Callable[..., Any], tuple[Callable[..., int], object]] = {}
_LOCK = threading.Lock()
_DIGEST_BYTES = 32


def helper(function: Function) -> Function:
    """Let kernels call this function."""
    HELPERS.append(function)
    return function


def kernel(function: Callable[Parameters, int]) -> Callable[Parameters, int]:
    """Run `function` as machine code. Its parameters are `int` or the contiguous array types above."""
    layout: Layout = [
        get_args(annotation)[1:] or ("int64", 0)
        for name, annotation in function.__annotations__.items()
        if name != "return"
    ]
    dtypes = [np.dtype(name) for name, _ in layout]

    @functools.wraps(function)
    def call(*arguments: Any) -> int:
        words = []
        for argument, dtype, (_, dimensions) in zip(arguments, dtypes, layout, strict=True):
            if not dimensions:
                words.append(int(argument))
            elif argument.dtype == dtype and argument.ndim == dimensions and argument.flags.c_contiguous:
                words += [argument.ctypes.data, *argument.shape]
            else:
                raise TypeError(f"{function.__name__} needs a contiguous {dimensions}-dimensional {dtype} array")
        if function not in _LINKED:
            _link(function, layout)
        return _LINKED[function][0]((ctypes.c_int64 * len(words))(*words))

    return call  # type: ignore[return-value]


def addresses_of(columns: Sequence[NDArray[Any]]) -> Ints:
    """Where columns lie, so that a kernel can read any number of them in place. The caller keeps them alive."""
    dtype, shape = columns[0].dtype, columns[0].shape
    alike = all(column.dtype == dtype and column.shape == shape and column.flags.c_contiguous for column in columns)
    if not alike or dtype not in (np.float32, np.float64):
        raise TypeError("columns must be contiguous, equally long, and all Float32 or all Float64")
    return np.array([column.ctypes.data for column in columns], np.int64)


def singles_at(address: int, length: int) -> NDArray[np.float32]:
    """Inside a kernel: the Float32 column that starts at a memory address."""
    return np.ctypeslib.as_array((ctypes.c_float * length).from_address(int(address)))


def floats_at(address: int, length: int) -> NDArray[np.float64]:
    """Inside a kernel: the Float64 column that starts at a memory address."""
    return np.ctypeslib.as_array((ctypes.c_double * length).from_address(int(address)))


def trailing_zeros(word: Any) -> int:
    """Inside a kernel: the place of the lowest set bit."""
    return (int(word) & -int(word)).bit_length() - 1


def _link(function: Callable[..., Any], layout: Layout) -> None:
    with _LOCK:
        if function in _LINKED:
            return
        import llvmlite.binding as llvm

        name = f"{function.__module__}.{function.__name__}"
        folders = _cache_folders()
        code = next(filter(None, (_read(folder / name) for folder in folders)), None)
        if code is None:
            _announce_compiling()
            from quantscore_kernels.compiler import compile_to_object

            code = compile_to_object(function, layout)
            any(_write(folder / name, code) for folder in folders)
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol("entry")
        library = builder.link(_linker(), name)
        _LINKED[function] = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(library["entry"]), library


@functools.cache
def _linker() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler()


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger("quantscore").info("Compiling kernels for this machine. This happens once.")


@functools.cache
def _cache_folders() -> list[Path]:
    """Where code is kept, named after all that it depends on, so that an edit or upgrade never meets stale code."""
    import llvmlite
    import llvmlite.binding as llvm

    package = Path(__file__).parent
    # Each Numba release pins its own llvmlite release, whose version is far cheaper to read.
    machine = [llvmlite.__version__, llvm.get_process_triple(), llvm.get_host_cpu_features().flatten()]
    digest = hashlib.sha256("".join(machine).encode())
    for source in sorted(package.glob("*.py")):
        digest.update(source.read_bytes())
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (never raises)
    chosen = os.environ.get("QS_KERNEL_CACHE")
    roots = [Path(chosen)] if chosen else [package / "__pycache__", Path(home) / "quantscore"]
    return [root / f"kernels-{digest.hexdigest()[:20]}" for root in roots]


def _read(path: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        code = stored[_DIGEST_BYTES:]
        if hashlib.sha256(code).digest() == stored[:_DIGEST_BYTES]:
            return code
    return None


def _write(path: Path, code: bytes) -> bool:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            unfinished = Path(scratch) / path.name
            unfinished.write_bytes(hashlib.sha256(code).digest() + code)
            unfinished.replace(path)
    except OSError:
        return False
    return True
