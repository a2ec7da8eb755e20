"""The model of a wide sparse matrix, such as a hashed one, most of whose columns are empty."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from gradfit.data import is_table
from gradfit.data.inputs import matrix_parts
from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.dataset import Dataset, NumberedNames
from gradfit.engine.history import History
from gradfit.engine.objective.column_statistics import FiniteCheck
from gradfit.engine.objective.used_columns import UsedColumns, names_at
from gradfit.engine.sources.cluster import is_dask
from gradfit.engine.sources.gpu import is_gpu_array
from gradfit.engine.sources.memory import MemorySource
from gradfit.errors import InputError
from gradfit.model.inference import Errors
from gradfit.model.result import Model
from gradfit.model.solve import solve
from gradfit.options import Settings
from gradfit.output.wording import counted


def used_columns(dataset: Dataset, settings: Settings) -> UsedColumns | None:
    """The columns to fit on, if that pays. They must be numbered, as an array's or a LIBSVM file's are."""
    numbered = dataset.encoding.indices if dataset.encoding else isinstance(dataset.names, NumberedNames)
    if not numbered or settings.optimizer:
        return None
    width = len(dataset.names)
    if any(_is_by_column(each) and np.shape(each) != (width,) for each in (settings.l1, settings.l2)):
        return None  # a dict may name an empty column, and a wrong length is for the problem to refuse
    return UsedColumns.of(dataset.source)


def solve_on_used(dataset: Dataset, settings: Settings, used: UsedColumns) -> Model:
    l1, l2 = (np.asarray(each)[used.indices] if _is_by_column(each) else each for each in (settings.l1, settings.l2))
    return WideModel(solve(used.narrowed_dataset(dataset), replace(settings, l1=l1, l2=l2)), used, dataset.encoding)


def _is_by_column(strength: Any) -> bool:
    return isinstance(strength, Iterable) and not isinstance(strength, str)


class WideModel(Model):
    """A model of all the columns, held as ``compact``: the model of the ``used`` ones.

    What has a value for every column is made only when it is read. Predictions and statistics never need it.
    """

    def __init__(self, compact: Model, used: UsedColumns, encoding: Any = None) -> None:
        """``encoding`` is that of LIBSVM rows, if the model was fitted to those."""
        vars(self).update(
            {each.name: getattr(compact, each.name) for each in fields(Model) if each.name not in _WIDENED}
        )
        names = encoding.names if encoding else NumberedNames(used.width)
        vars(self).update(training=None, column_names=names, encoding=encoding, _compact=compact, used=used)

    used: UsedColumns
    _compact: Model

    @property
    def compact(self) -> Model:
        return self._compact

    @cached_property
    def parameters(self) -> Array:  # type: ignore[override]
        return _read_only(self.used.widened(self.compact.parameters))

    @cached_property
    def l1(self) -> float | Array:  # type: ignore[override]
        return self._strength(self.compact.l1)

    @cached_property
    def l2(self) -> float | Array:  # type: ignore[override]
        return self._strength(self.compact.l2)

    def _strength(self, strength: float | Array) -> float | Array:
        return self.used.widened(strength, intercept=False) if isinstance(strength, np.ndarray) else strength

    @cached_property
    def history(self) -> History:  # type: ignore[override]
        return _WideHistory(self.compact.history, self.used)

    @cached_property
    def constant(self) -> Sequence[str]:  # type: ignore[override]
        constant = np.ones(self.used.width, bool)
        known = set(self.compact.constant)
        constant[self.used.indices] = [name in known for name in self.compact.column_names] if known else False
        return names_at(self.column_names, np.flatnonzero(constant))

    @cached_property
    def errors(self) -> Errors:
        errors = self.compact.errors
        stderr = None if errors.stderr is None else self.used.widened(errors.stderr, np.nan)
        return replace(errors, stderr=stderr, covariance=None)

    def detached(self, stderr: bool | None = True) -> Model:
        return WideModel(self.compact.detached(stderr), self.used, self.encoding)

    def without_rows(self) -> Model:
        return WideModel(self.compact.without_rows(), self.used, self.encoding)

    def __reduce__(self) -> tuple[Any, ...]:
        return WideModel, (self.compact, self.used, self.encoding)

    def _narrowed(self, data: Any) -> Any:
        if is_table(data):  # its columns are found by name
            return data
        if is_dask(data) or is_gpu_array(data):
            self._require_width(data.shape[-1])
            return data[:, self.used.indices]
        dense, sparse = matrix_parts(data)
        block = Block(dense, sparse, np.empty(len(dense)))
        self._require_width(block.columns)
        FiniteCheck(MemorySource([block]), self.column_names)()
        narrow = self.used.narrowed_block(block)
        return narrow.dense if sparse is None else narrow.sparse

    def _require_width(self, columns: int) -> None:
        if columns != self.used.width:
            raise InputError(f"X has {counted(columns, 'column')}, but the model has {self.used.width:,}.")


def _as_compact(name: str) -> property:
    return property(lambda self: getattr(self.compact, name), doc=getattr(Model, name).__doc__)


def _on_used_columns(name: str) -> Any:
    def method(self: WideModel, data: Any, *more: Any, **options: Any) -> Any:
        if self.encoding and is_table(data):  # LIBSVM rows are read at their full width
            return getattr(Model, name)(self, data, *more, **options)
        return getattr(self.compact, name)(self._narrowed(data), *more, **options)

    method.__doc__ = getattr(Model, name).__doc__
    return method


_WIDENED = "parameters", "l1", "l2", "history", "constant"
for _name in ("predict", "predict_proba", "decision_function", "predict_interval", "contributions"):
    setattr(WideModel, _name, _on_used_columns(_name))
for _name in (
    "intercept",
    "positive_class",
    "is_penalised",
    "likelihood",
    "measured",
    "table",
    "to_sql",
    "summary",
    "_repr_html_",
    "__repr__",
):
    setattr(WideModel, _name, _as_compact(_name))


class _WideHistory(History):
    def __init__(self, compact: History, used: UsedColumns) -> None:
        vars(self).update({name: value for name, value in vars(compact).items() if name != "path"})
        self._compact, self._used = compact, used

    @cached_property
    def path(self) -> Array:  # type: ignore[override]
        return _read_only(self._used.widened(self._compact.path))


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
