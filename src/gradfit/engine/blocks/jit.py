"""Compiling with Numba: the options, the disk cache, and formulas passed to kernels as arguments."""

import contextlib
import hashlib
import logging
import pickle
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.serialize import dumps
from numba.extending import NativeValue, models, overload, register_model, unbox

from gradfit.output.atomic import replacing

# Full fastmath would delete NaN checks. Only sums may be reordered, where a helper asks for it.
# Kernels allocate nothing, so they do without reference counts, which are slow to compile and to run.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True, "_nrt": False}
INLINED: dict[str, Any] = {**OPTIONS, "forceinline": True, "no_cpython_wrapper": True}

_PACKAGE = Path(__file__).parents[1]
_DIGEST_LENGTH = 16


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]


@cache
def _fingerprint(*files: Path) -> str:
    return _digest(b"".join(file.read_bytes() for file in files if file.is_file()))[:8]


# Numba's cache notices an edit only in a kernel's own file, so the names carry a hash of the helpers' files too.
_HELPERS = _fingerprint(*(_PACKAGE / "blocks" / name for name in ("jit.py", "simd.py", "rows.py")))


class _KernelFiles:
    """A file for each compiled kernel, named after its key, and holding that key and a checksum.

    Numba's own store numbers its files through an index. After a failed write, or when two processes compile at once,
    the index can point at another signature's code, which would then run in silence.
    """

    def __init__(self, stem: Path, source_stamp: object) -> None:
        self._stem, self._version = stem, (numba.__version__, source_stamp)

    def _path(self, key: object) -> Path:
        return Path(f"{self._stem}.{_digest(repr(key).encode())}.nbc")

    def load(self, key: object) -> object:
        stored = self._path(key).read_bytes()
        checksum, payload = stored[:_DIGEST_LENGTH], stored[_DIGEST_LENGTH:]
        if checksum != _digest(payload).encode():
            return None
        version, rest = pickle.loads(payload)
        if version != self._version:
            return None
        saved_key, code = pickle.loads(rest)
        return code if saved_key == key else None

    def save(self, key: object, code: object) -> None:
        payload = pickle.dumps((self._version, dumps((key, code))))
        with replacing(self._path(key), durable=False) as file:
            file.write(_digest(payload).encode() + payload)


class _KernelCache(FunctionCache):
    """The cache only saves time, so whatever goes wrong with it, the kernel is compiled and the fit goes on."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stem = Path(self.cache_path, self._impl.filename_base)
        self._cache_file = _KernelFiles(stem, self._impl.locator.get_source_stamp())

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's method would first load all of its compiler's tables, which doubles a short run's start-up.
        with contextlib.suppress(Exception):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            self._save_overload(signature, compiled)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile an entry point, for each combination of types when first called. It releases the GIL."""
    function.__qualname__ += f"_{_HELPERS}"
    compiled = numba.njit(nogil=True, **OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled._cache = _KernelCache(function)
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
        name = f"{function.__name__}_{_digest(repr(_behaviour(function)).encode())}"
        # Machine code is linked by name, so two closures of one definition must not share theirs.
        named = FunctionType(function.__code__, function.__globals__, name, function.__defaults__, function.__closure__)
        named.__qualname__ = name
        _functions[name] = helper(named)
        self._numba_type_ = _FormulaType(name)


def _behaviour(value: object, callers: tuple[object, ...] = ()) -> object:
    """Plain data for all that Numba compiles into a function: its code, and the values and functions that it uses."""
    value = value.py_func if isinstance(value, Dispatcher) else value
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_behaviour(constant) for constant in value.co_consts]
    if isinstance(value, ModuleType):
        return value.__name__
    if not isinstance(value, FunctionType):
        return value.tolist() if isinstance(value, np.ndarray) else value
    if value in callers:
        return value.__qualname__
    used = [value.__code__, *(value.__defaults__ or ()), *(cell.cell_contents for cell in value.__closure__ or ())]
    used += [value.__globals__[name] for name in value.__code__.co_names if name in value.__globals__]
    # The file stands for what can't be seen from here, such as an ``overload`` beside the function.
    return _fingerprint(Path(value.__code__.co_filename)), [_behaviour(each, (*callers, value)) for each in used]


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
