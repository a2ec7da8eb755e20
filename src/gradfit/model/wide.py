"""The model of a wide sparse matrix, such as a hashed one, most of whose columns are empty."""

from __future__ import annotations

from collections.abc import Sequence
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
from gradfit.options import Settings
from gradfit.output.wording import counted


def used_columns(dataset: Dataset, settings: Settings) -> UsedColumns | None:
    """The columns to fit on, if that pays and if nothing else was given for each column, such as a name or a start."""
    by_column = any(hasattr(each, "__iter__") and not isinstance(each, str) for each in (settings.l1, settings.l2))
    if by_column or settings.optimizer or not isinstance(dataset.names, NumberedNames):
        return None
    return UsedColumns.of(dataset.source)


class WideModel(Model):
    """A model of all the columns, held as ``compact``: the model of the ``used`` ones.

    What has a value for every column is made only when it is read. Predictions and statistics never need it.
    """

    def __init__(self, compact: Model, used: UsedColumns) -> None:
        shared = {each.name: getattr(compact, each.name) for each in fields(Model) if each.name not in _WIDENED}
        vars(self).update(shared, training=None, column_names=NumberedNames(used.width), _compact=compact, used=used)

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
        constant[self.used.indices] = False
        constant[[int(name.removeprefix("x")) for name in self.compact.constant]] = True
        return names_at(self.column_names, np.flatnonzero(constant))

    @cached_property
    def errors(self) -> Errors:
        errors = self.compact.errors
        stderr = None if errors.stderr is None else self.used.widened(errors.stderr, np.nan)
        return replace(errors, stderr=stderr, covariance=None)

    def detached(self, stderr: bool | None = True) -> Model:
        return WideModel(self.compact.detached(stderr), self.used)

    def without_rows(self) -> Model:
        return WideModel(self.compact.without_rows(), self.used)

    def __reduce__(self) -> tuple[Any, ...]:
        return WideModel, (self.compact, self.used)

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
