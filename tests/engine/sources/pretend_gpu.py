"""A stand-in for CuPy over NumPy, so that the GPU path runs in ordinary tests.

It is as strict as CuPy where that matters: an array never turns into a NumPy array unasked, never mixes with one or
with an array on another device, and a reduction gives an array. It offers only functions and methods that CuPy has.
"""

import operator
import threading
from types import ModuleType, SimpleNamespace

import numpy as np

CREATORS = ["arange", "empty", "full", "ones", "zeros"]
FUNCTIONS = """argsort bincount clip concatenate count_nonzero cumsum einsum flatnonzero moveaxis ones_like searchsorted
    sort stack tile unique where zeros_like""".split()  # noqa: SIM905
UFUNCS = """absolute add divide equal exp expm1 greater isfinite isnan less log log1p logaddexp maximum minimum multiply
    sign sqrt square subtract""".split()  # noqa: SIM905
METHODS = "all any argmax argmin argsort astype clip copy cumsum max mean min ravel reshape sum take".split()  # noqa: SIM905
OPERATORS = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"]
DEVICES = 2

traffic = SimpleNamespace(to_host=0, to_device=0)  # in bytes
memory = SimpleNamespace(free=1 << 40)
_current = threading.local()


class Device:
    def __init__(self, number=None):
        self.id = getattr(_current, "stack", [0])[-1] if number is None else number

    def __enter__(self):
        _current.stack = [*getattr(_current, "stack", [0]), self.id]

    def __exit__(self, *error):
        _current.stack.pop()


class ndarray:
    __module__ = "cupy"
    __cuda_array_interface__ = None
    __hash__ = None

    def __init__(self, values, device=None):
        self._values, self.device = np.asarray(values), Device(device)

    shape = property(lambda self: self._values.shape)
    dtype = property(lambda self: self._values.dtype)
    ndim = property(lambda self: self._values.ndim)
    size = property(lambda self: self._values.size)
    flags = property(lambda self: self._values.flags)
    nbytes = property(lambda self: self._values.nbytes)
    T = property(lambda self: ndarray(self._values.T, self.device.id))

    def get(self):
        traffic.to_host += self.nbytes
        return self._values.copy(order="C")

    def __len__(self):
        return len(self._values)

    def __getitem__(self, index):
        return ndarray(self._values[_index(index)], self.device.id)

    def __setitem__(self, index, values):
        _inner(self)[_index(index)] = _inner(values)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use .get().")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        offered = method == "__call__" and ufunc.__name__ in UFUNCS
        return _on_device(ufunc)(*inputs, **kwargs) if offered else NotImplemented

    def __array_function__(self, function, types, args, kwargs):
        return _on_device(function)(*args, **kwargs) if function.__name__ in FUNCTIONS else NotImplemented

    def __dlpack_device__(self):
        return 2, self.device.id

    def __dlpack__(self):
        return self


class Tensor:
    """Like PyTorch's, it shares its memory only through DLPack, and only once detached."""

    def __init__(self, array, requires_grad=True):
        self._array, self._requires_grad = array, requires_grad

    def detach(self):
        return Tensor(self._array, requires_grad=False)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self):
        if self._requires_grad:
            raise BufferError("Can't export tensors that require gradient")
        return self._array


def _inner(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, list | tuple):
        return type(value)(map(_inner, value))
    if not isinstance(value, ndarray):
        return value
    if value.device.id != Device().id:
        raise ValueError(f"The array is on device {value.device.id}, but the current device is {Device().id}.")
    return value._values


def _index(index):
    """CuPy takes NumPy arrays as indices, but no mask together with another array."""
    parts = index if isinstance(index, tuple) else (index,)
    parts = tuple(_inner(part) if isinstance(part, ndarray) else part for part in parts)
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) > 1 and any(part.dtype == bool for part in arrays):
        raise NotImplementedError("A mask can't be combined with other arrays.")
    return parts


def _on_device(function):
    def call(*args, **kwargs):
        result = function(*_inner(args), **{name: _inner(value) for name, value in kwargs.items()})
        return tuple(map(ndarray, result)) if isinstance(result, tuple) else ndarray(result)

    return call


def _creator(function):
    def create(*args, **kwargs):
        array = _on_device(function)(*args, **kwargs)
        if array.nbytes > memory.free:
            raise MemoryError("Out of memory")
        return array

    return create


def _asarray(values, dtype=None):
    if isinstance(values, ndarray):
        return ndarray(np.asarray(values._values, dtype))
    traffic.to_device += np.asarray(values).nbytes
    return ndarray(np.array(values, dtype))


for name in METHODS:
    setattr(ndarray, name, _on_device(getattr(np.ndarray, name)))
for name in OPERATORS:
    binary = getattr(operator, f"__{name}__")
    setattr(ndarray, f"__{name}__", _on_device(binary))
    setattr(ndarray, f"__r{name}__", _on_device(lambda right, left, binary=binary: binary(left, right)))
    setattr(ndarray, f"__i{name}__", _on_device(getattr(operator, f"__i{name}__")))
for name in ("lt", "le", "eq", "ne", "gt", "ge", "neg", "abs", "invert"):
    setattr(ndarray, f"__{name}__", _on_device(getattr(operator, f"__{name}__")))
for kind in (bool, int, float):
    setattr(ndarray, f"__{kind.__name__}__", lambda self, kind=kind: kind(self._values))

cupy = ModuleType("cupy")
cupy.ndarray, cupy.asarray, cupy.from_dlpack = ndarray, _asarray, lambda tensor: tensor.__dlpack__()
cupy.cuda = SimpleNamespace(
    Device=Device,
    runtime=SimpleNamespace(getDeviceCount=lambda: DEVICES),
    get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
)
cupy.random = SimpleNamespace(
    default_rng=lambda seed: SimpleNamespace(random=_creator(np.random.default_rng(seed).random))
)
vars(cupy).update({name: _on_device(getattr(np, name)) for name in FUNCTIONS + UFUNCS})
vars(cupy).update({name: _creator(getattr(np, name)) for name in CREATORS})
