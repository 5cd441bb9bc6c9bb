"""Numba turns a kernel into an object file with one entry point. Imported only when no stored code fits."""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types
from numba.extending import intrinsic, overload, register_jitable

from quantscore_kernels import native

# Sums may be reordered, which lets them use vector instructions; the order is fixed at compile time, and NaN keeps
# its meaning.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "nsz", "contract"}}
_registered: set[Callable[..., Any]] = set()


def compile_to_object(function: Callable[..., Any], layout: native.Layout) -> bytes:
    """Machine code for `entry(words)`, where the words are each argument's value, or its address and shape."""
    for helper in set(native.HELPERS) - _registered:
        register_jitable(forceinline=True, **_OPTIONS)(helper)
        _registered.add(helper)

    arguments, word = [], 0
    for dtype, dimensions in layout:
        shape = "".join(f"words[{word + 1 + axis}], " for axis in range(dimensions))
        arguments.append(f"carray(at(words[{word}]), ({shape}), types.{dtype})" if dimensions else f"words[{word}]")
        word += 1 + dimensions
    body = numba.njit(inline="always")(function)
    scope = {"body": body, "carray": numba.carray, "at": _pointer, "types": types}
    exec(f"def entry(words): return body({', '.join(arguments)})", scope)
    compiled = numba.cfunc(types.int64(types.CPointer(types.int64)), **_OPTIONS)(scope["entry"])

    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = "entry"
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        features=llvm.get_host_cpu_features().flatten(), opt=3, reloc="pic", codemodel="small", jit=True
    )
    # With all else private, LLVM drops Numba's reference counting and error reporting, which no kernel reaches.
    for part in module.functions:
        if not part.is_declaration and part.name != "entry":
            part.linkage = "internal"
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    builder.getModulePassManager().run(module, builder)
    return machine.emit_object(module)


def _address_to_pointer(_context: Any, _address: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), generate


_pointer = intrinsic(_address_to_pointer)


def _count_trailing_zeros(_context: Any, _word: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, True))

    return types.int64(types.uint64), generate


_trailing_zeros = intrinsic(_count_trailing_zeros)
_INLINED = {"jit_options": {"forceinline": True, **_OPTIONS}}
overload(native.trailing_zeros, **_INLINED)(lambda word: lambda word: _trailing_zeros(word))
overload(native.singles_at, **_INLINED)(
    lambda at, size: lambda at, size: numba.carray(_pointer(at), size, types.float32)
)
overload(native.floats_at, **_INLINED)(
    lambda at, size: lambda at, size: numba.carray(_pointer(at), size, types.float64)
)
