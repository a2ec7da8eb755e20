"""Compiling with Numba: the options, the disk cache, and formulas passed to kernels as arguments."""

import contextlib
import logging
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.extending import NativeValue, models, overload, register_model, unbox

# Full fastmath would delete NaN checks. Only sums may be reordered, where a helper asks for it.
# Kernels allocate nothing, so they do without reference counts, which are slow to compile and to run.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True, "_nrt": False}
INLINED: dict[str, Any] = {**OPTIONS, "forceinline": True, "no_cpython_wrapper": True}

_PACKAGE = Path(__file__).parents[1]


def _fingerprint(*files: Path) -> str:
    return f"{zlib.crc32(b''.join(file.read_bytes() for file in files if file.is_file())):08x}"


# Numba's cache notices an edit only in a kernel's own file, so the names carry a hash of the helpers' files too.
_HELPERS = _fingerprint(*(_PACKAGE / "blocks" / name for name in ("jit.py", "simd.py", "rows.py")))


class _QuickCache(FunctionCache):
    """Before a cached kernel, Numba would load all of its compiler's tables. That doubles a short run's start-up."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile an entry point, for each combination of types when first called. It releases the GIL."""
    function.__qualname__ += f"_{_HELPERS}"
    compiled = numba.njit(nogil=True, **OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled._cache = _QuickCache(function)
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(**INLINED)(function)


def summing_helper(function: Callable[..., Any]) -> Any:
    """A helper whose sums may be reordered, which lets them use vector instructions."""
    return numba.njit(**{**INLINED, "fastmath": {"contract", "reassoc"}})(function)


_functions: dict[str, Callable[..., Any]] = {}


class _FormulaType(numba.types.Opaque):
    """One type for each formula. Numba's own function arguments would miss the disk cache."""


class Formula:
    """A plain function as a kernel's argument. The kernel is compiled with it inlined, and runs it through ``call``."""

    def __init__(self, function: Callable[..., Any]) -> None:
        code = _fingerprint(Path(getattr(sys.modules[function.__module__], "__file__", "")))
        name = f"{function.__module__}.{function.__qualname__}.{code}.{zlib.crc32(function.__code__.co_code)}"
        _functions[name] = helper(function)
        self._numba_type_ = _FormulaType(name)


formula = cache(Formula)
register_model(_FormulaType)(models.OpaqueModel)


@unbox(_FormulaType)
def _unbox_formula(kind: Any, value: Any, context: Any) -> Any:
    return NativeValue(context.context.get_dummy_value())


def call(formula: Any, arguments: tuple[Any, ...]) -> Any:
    """Inside a kernel, ``function(*arguments)`` for a Formula."""
    raise NotImplementedError


@overload(call, jit_options=INLINED, strict=False)
def _call(formula: Any, arguments: Any) -> Any:
    function = _functions[formula.name]
    return lambda formula, arguments: function(*arguments)


class _CompileNotice(event.Listener):
    """Logs a pause that would otherwise look like a hang."""

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__qualname__.endswith(_HELPERS):
            logging.getLogger("gradfit").info("Compiling a kernel for this kind of data. Later runs will reuse it.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
