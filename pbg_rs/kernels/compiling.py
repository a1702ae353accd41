"""How kernels are compiled and cached."""

import functools
import hashlib
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts, which threads would fight over.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
INLINE_OPTIONS = {**OPTIONS, "forceinline": True}

_CREATING = threading.Lock()
_CONSTANT: Any = None
_FUNCTION: Any = None


def inlined(function: Function) -> Function:
    """A function that kernels call."""
    return register_jitable(**INLINE_OPTIONS)(function)


def kernel(function: Function) -> Function:
    """A function that Python calls. It compiles on first use, and releases the GIL."""

    def call(*args: Any) -> Any:
        with _CREATING:
            compiled = _compile(function)
        return compiled(*args)

    return cast(Function, functools.wraps(function)(call))


def specialized_kernel(function: Function) -> Function:
    """A kernel that is compiled for each value of its first argument.

    Given a model, its dimension and options are then constants: loops over a row unroll, and
    branches on options vanish.
    """
    inlined(function)

    def call(constant: Any, *args: Any) -> Any:
        with _CREATING:
            compiled = _compile(function, constant)
        return compiled(*args)

    return cast(Function, functools.wraps(function)(call))


def _call_with_constant(*args: Any) -> Any:
    return _FUNCTION(_CONSTANT, *args)


@functools.lru_cache(maxsize=None, typed=True)
def _compile(function: Callable[..., Any], constant: Any = None) -> Any:
    if constant is None:
        entry = FunctionType(function.__code__, function.__globals__)
    else:
        bindings = {**globals(), "_FUNCTION": function, "_CONSTANT": constant}
        entry = FunctionType(_call_with_constant.__code__, bindings)
    # Numba's cache knows a function by its name, and watches only the file that it stands in.
    entry.__qualname__ = f"{function.__name__}_{_digest(constant)}"
    compiled = numba.njit(nogil=True, **OPTIONS)(entry)
    with suppress(RuntimeError):  # no folder is writable, so every process compiles
        compiled._cache = _ForgivingCache(entry)
    return compiled


class _ForgivingCache(FunctionCache):
    """A damaged file or a full disk costs a compilation. Numba's own cache would raise."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            loaded = super().load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()
            return None
        # The index takes no lock, so two writers can give one file name to different code.
        return loaded if loaded and loaded.signature.args == tuple(sig) else None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # it reads the index first
            super().save_overload(sig, data)


def _digest(constant: Any) -> str:
    """Changes with the constant, the processor, and any source that can end up in the kernel."""
    files = set(Path(__file__).parent.rglob("*.py"))
    if isinstance(constant, tuple):
        parts = [constant, *(part for part in constant if hasattr(part, "_fields"))]
        files.update(Path(inspect.getfile(type(part))) for part in parts)
    sources = [path.read_bytes() for path in sorted(files)]
    processor = cpu_target.target_context.codegen().magic_tuple()
    return hashlib.sha256(b"".join([repr((constant, processor)).encode(), *sources])).hexdigest()[
        :16
    ]
