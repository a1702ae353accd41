"""How kernels are compiled and cached."""

import functools
import hashlib
import inspect
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
import wrapt
from numba import types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target
from numba.extending import overload_method, register_jitable

logger = logging.getLogger(__name__)


# Kernels allocate nothing, so they need no reference counts, which threads would fight over.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _CodegenWithoutEngine(wrapt.ObjectProxy):
    def set_env(self, *_: Any) -> None:
        pass


class _InlinedLibrary(JITCodeLibrary):
    """Code that only ever runs inside a kernel. Numba would optimise it and make machine code of
    it, and do so again for each caller: a third of the time that compiling takes."""

    @property
    def codegen(self) -> Any:
        return _CodegenWithoutEngine(self._codegen)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _InliningCompiler(Compiler):
    def compile_extra(self, function: Callable) -> Any:
        self.state.library = _InlinedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


INLINE_OPTIONS = {**OPTIONS, "forceinline": True, "pipeline_class": _InliningCompiler}

_CREATING = threading.Lock()
_CONSTANT: Any = None
_FUNCTION: Any = None


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that kernels call."""
    return register_jitable(**INLINE_OPTIONS)(function)


def with_inlined_methods[Class: type](base: Class) -> Class:
    """Let kernels call the public methods of a NamedTuple, as each subclass overrides them."""

    def expose(name: str) -> None:
        @functools.wraps(getattr(base, name))  # Numba reads the signature
        def resolve(self: Any, *args: Any) -> Any:
            is_ours = issubclass(self.instance_class, base)
            return getattr(self.instance_class, name) if is_ours else None

        options: dict[str, Any] = {"strict": False, "jit_options": INLINE_OPTIONS}
        overload_method(types.BaseNamedTuple, name, **options)(resolve)

    for name, member in vars(base).items():
        if callable(member) and not name.startswith("_"):
            expose(name)
    return base


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that Python calls. It compiles on first use, and releases the GIL."""

    def call(*args: Any) -> Any:
        with _CREATING:
            compiled = _compile(function)
        return compiled(*args)

    return cast(Function, functools.wraps(function)(call))


def specialized_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that is compiled for each value of its first argument.

    Given a model, its dimension and options are then constants: loops over a row unroll, and
    branches on options vanish.
    """
    inlined(function)
    latest: tuple[Any, Any] = None, None  # a look-up costs more than a small call does

    def call(constant: Any, *args: Any) -> Any:
        nonlocal latest
        its_constant, compiled = latest
        if its_constant is not constant:
            with _CREATING:
                compiled = _compile(function, constant, tuple(_classes_in(constant)))
            latest = constant, compiled
        return compiled(*args)

    return cast(Function, functools.wraps(function)(call))


def _call_with_constant(*args: Any) -> Any:
    return _FUNCTION(_CONSTANT, *args)


def _classes_in(constant: Any) -> Iterator[type]:
    """Named tuples of different classes compare equal, and yet have different methods."""
    if hasattr(constant, "_fields"):
        yield type(constant)
        for part in constant:
            yield from _classes_in(part)


@functools.cache
def _compile(function: Callable[..., Any], constant: Any = None, classes: tuple = ()) -> Any:
    if constant is None:
        entry = FunctionType(function.__code__, function.__globals__)
    else:
        bindings = {**globals(), "_FUNCTION": function, "_CONSTANT": constant}
        entry = FunctionType(_call_with_constant.__code__, bindings)
    # Numba's cache knows a function by its name, and watches only the file that it stands in.
    entry.__qualname__ = f"{function.__name__}_{_digest(constant, classes)}"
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
            loaded = None
        # The index takes no lock, so two writers can give one file name to different code.
        if loaded and loaded.signature.args == tuple(sig):
            return loaded
        _explain_the_wait()
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # it reads the index first
            super().save_overload(sig, data)


@functools.cache
def _explain_the_wait() -> None:
    logger.info("Compiling kernels, which takes some seconds. Later runs will reuse them.")


def _digest(constant: Any, classes: tuple[type, ...]) -> str:
    """Changes with the constant, the processor, and any source that can end up in the kernel."""
    files = set(Path(__file__).parent.rglob("*.py"))
    files.update(Path(inspect.getfile(base)) for kind in classes for base in kind.__mro__[:-2])
    sources = [path.read_bytes() for path in sorted(files)]
    processor = cpu_target.target_context.codegen().magic_tuple()
    digest = hashlib.sha256(b"".join([repr((constant, processor)).encode(), *sources]))
    return digest.hexdigest()[:16]
