"""The list of terms that a model stores, and the one way from a table's rows to the columns of X."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from gradfit.data.terms.expressions import Columns, Expression, bare_column, evaluate
from gradfit.data.terms.factors import Categorical, Category, Number
from gradfit.data.terms.term import Term
from gradfit.data.types.cells import Kind
from gradfit.engine.arrays import Array, SparseMatrix
from gradfit.engine.blocks.block import Block, csr
from gradfit.engine.dataset import TermColumns

_MOST_NAMED_AT_ONCE = 5_000


@dataclass(frozen=True)
class Variable:
    """A column of the table that terms read.

    fill:       what stands in for a missing number. Without it, such a row can't be used.
    date_order: how 01/02/2024 was read in training.
    style:      how the numbers were written in training, such as "#%", or the century of two-digit years.
    span:       in a formula's model, the least and the greatest value in training, for figures.
    """

    name: str
    kind: Kind = "number"
    fill: float | None = None
    date_order: str | None = None
    style: str | None = None
    span: tuple[float, float] | None = None


class Design(NamedTuple):
    """Some rows of X. ``slots`` has each row's slot in each category, which shows the unseen levels."""

    dense: Array
    sparse: SparseMatrix | None
    offset: Array | None
    slots: dict[Categorical, Array]


@dataclass(frozen=True, eq=False)
class Encoding:
    """X has the dense terms, then those with a category or text, and last the absorbed ones.

    terms:       in the formula's order.
    offsets:     the formula's own, which are computed from the variables.
    target:      how the target was computed from ``target_variables``. None if it was given as an array.
    offset, exposure, trials: the columns that hold them. None if there was none, or if it was given as an array.
    na:          the caller's own markers for a missing value.
    decimal, date_format: as in training. They decide where a new file allows two readings.
    unlabelled:  if the table had no header, its width and its target's position counted from 0.
    indices:     for LIBSVM, the first index and the number of columns. There are then no terms.
    """

    variables: tuple[Variable, ...] = ()
    terms: tuple[Term, ...] = ()
    offsets: tuple[Number, ...] = ()
    formula: str | None = None
    target: Number | None = None
    target_variables: tuple[Variable, ...] = ()
    offset: str | None = None
    exposure: str | None = None
    trials: str | None = None
    na: tuple[str, ...] = ()
    decimal: str | None = None
    date_format: str | None = None
    unlabelled: tuple[int, int] | None = None
    indices: tuple[int, int] | None = None

    @classmethod
    def of_numbers(cls, names: Sequence[str]) -> Encoding:
        return cls(tuple(map(Variable, names)), tuple(Term((Number(name, ("column", name)),)) for name in names))

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that a table needs for predicting."""
        names = (variable.name for variable in self.variables)
        return tuple(dict.fromkeys([*names, *filter(None, (self.offset, self.exposure))]))

    @cached_property
    def places(self) -> dict[Term, slice]:
        """Each term's columns, in the order of X."""
        ordered = sorted(self.terms, key=lambda term: (not term.is_dense, term.absorbed))
        ends = list(accumulate((term.width for term in ordered), initial=0))
        return dict(zip(ordered, map(slice, ends, ends[1:]), strict=True))

    @cached_property
    def width(self) -> int:
        return self.indices[1] if self.indices else max((place.stop for place in self.places.values()), default=0)

    @cached_property
    def visible(self) -> int:
        """How many columns come before the absorbed ones."""
        return self.width - sum(term.width for term in self.terms if term.absorbed)

    @cached_property
    def layout(self) -> tuple[TermColumns, ...]:
        return tuple(
            TermColumns(
                term.name,
                self.places[term],
                frozenset(factor.name for factor in term.factors),
                bool(term.categories and not term.numbers),
                term.absorbed,
                term.reference,
            )
            for term in self.terms
        )

    @property
    def names(self) -> Sequence[str]:
        """A distinct name for each column of X."""
        names = _Names(self)
        return names if self.width > _MOST_NAMED_AT_ONCE else names.whole

    @cached_property
    def plain_columns(self) -> list[str] | None:
        """If the dense part is just columns of the table, their names. They can then be used without a copy."""
        names = []
        for term in filter(operator.attrgetter("is_dense"), self.terms):
            factor = term.factors[0]
            if len(term.factors) > 1 or not isinstance(factor, Number) or not bare_column(factor.expression):
                return None
            names.append(factor.expression[1])
        return names

    @cached_property
    def fills(self) -> dict[str, float]:
        return {variable.name: variable.fill for variable in self.variables if variable.fill is not None}

    @cached_property
    def factors(self) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(factor for term in self.terms for factor in term.factors))

    @cached_property
    def computed(self) -> dict[str, Expression]:
        """By name, the arithmetic that some rows may leave without a value."""
        factors = (*self.factors, *self.offsets)
        return {factor.name: factor.expression for factor in factors if not bare_column(factor.expression)}

    def levels_of(self, name: str) -> dict[str, int]:
        """The levels that training saw in a column."""
        return self._levels.get(name, {})

    @cached_property
    def _levels(self) -> dict[str, dict[str, int]]:
        return {factor.expression[1]: factor.known for factor in self.factors if isinstance(factor, Category)}

    def design(self, columns: Columns, new_rows: bool) -> Design:
        """New rows may have unseen levels, so they get the terms' spare columns too, after those of the model."""
        with np.errstate(all="ignore"):
            slots = {each: each.slots(columns) for term in self._sparse_terms for each in term.categories}
            offsets = [evaluate(offset.expression, columns) for offset in self.offsets]
            offset = np.sum(offsets, axis=0) if offsets else None
            return Design(self._dense(columns, new_rows), self._sparse(columns, slots, new_rows), offset, slots)

    def extended(self, parameters: Array) -> Array:
        """Rows of [intercept, *coef], with the coefficients of the spare columns after them."""
        spare = [
            term.effects(parameters[:, 1:][:, self.places[term]])[1].reshape(len(parameters), -1)[:, term.width :]
            for term in self.spare_places
        ]
        return np.hstack([parameters, *spare]) if spare else parameters

    def folded(self, block: Block) -> Block:
        """New rows in the model's own columns: a spare column's value is shared out among the cells it averages."""
        if block.sparse is None or not self.spare_places:
            return block
        import scipy.sparse

        first, own = block.dense.shape[1], self.width - block.dense.shape[1]
        sources, targets, shares = [np.arange(own)], [np.arange(own)], [np.ones(own)]
        for term, place in self.spare_places.items():
            within = np.arange(term.cell_width)
            sources.append((place.start - first + term.spare.places[:, None] * len(within) + within).ravel())
            targets.append((self.places[term].start - first + term.spare.cells[:, None] * len(within) + within).ravel())
            shares.append(term.spare.shares.repeat(len(within)))
        entries = np.concatenate(shares), (np.concatenate(sources), np.concatenate(targets))
        return replace(block, sparse=block.sparse @ scipy.sparse.csr_array(entries, (block.sparse.shape[1], own)))

    @cached_property
    def spare_places(self) -> dict[Term, slice]:
        terms = [term for term in self._sparse_terms if term.categories and len(term.spare.keys)]
        ends = list(accumulate((len(term.spare.keys) * term.cell_width for term in terms), initial=self.width))
        return dict(zip(terms, map(slice, ends, ends[1:]), strict=True))

    @cached_property
    def _sparse_terms(self) -> list[Term]:
        return [term for term in self.places if not term.is_dense]

    @cached_property
    def dense_width(self) -> int:
        return self.places[self._sparse_terms[0]].start if self._sparse_terms else self.width

    def _dense(self, columns: Columns, new_rows: bool) -> Array:
        if self.plain_columns is not None:
            return columns.matrix(self.plain_columns)
        # Training goes through the rows many times. New rows are scored once, and are quicker to fill by column.
        dense = np.empty((columns.rows, self.dense_width), order="F" if new_rows else "C")
        for term, place in self.places.items():
            if term.is_dense:
                dense[:, place] = term.values(columns)
        return dense

    def _sparse(self, columns: Columns, slots: dict[Categorical, Array], new_rows: bool) -> SparseMatrix | None:
        if not self._sparse_terms:
            return None
        first, spare = self.dense_width, self.spare_places if new_rows else {}
        width = max([self.width, *(place.stop for place in spare.values())]) - first
        parts: list[SparseMatrix] = [
            term.text.matrix(columns, self.places[term].start - first, width) for term in self.terms if term.text
        ]
        if terms := [term for term in self._sparse_terms if term.categories]:
            ends = list(accumulate((term.cell_width for term in terms), initial=0))
            table = np.empty((columns.rows, ends[-1]), np.int32)  # each row's columns, and −1 where it has none
            values = np.ones(table.shape) if any(term.numbers for term in terms) else None
            for term, low, high in zip(terms, ends, ends[1:], strict=False):
                cells = term.positions([slots[each] for each in term.categories], new_rows)
                starts = cells * np.int32(high - low) + np.int32(self.places[term].start - first)
                if term in spare:
                    starts[cells >= term.width // (high - low)] += spare[term].start - self.places[term].stop
                for at in range(high - low):
                    table[:, low + at] = np.where(cells < 0, cells, starts + np.int32(at))
                if values is not None and term.numbers:
                    values[:, low:high] = term.values(columns)
            parts.append(_compressed(table, values, width))
        whole = functools.reduce(operator.add, parts)
        if len(parts) > 1:
            whole.sort_indices()
        return whole


def offset_of(offset: Array | None, exposure: Array | None) -> Array | None:
    """The offset plus the log of the exposure. No exposure gives minus infinity, and so a mean of zero."""
    if exposure is None:
        return offset
    with np.errstate(divide="ignore"):
        return np.log(exposure) + (0 if offset is None else offset)


def _compressed(table: Array, values: Array | None, width: int) -> SparseMatrix:
    stored = (table >= 0).ravel()
    index, per_row = np.int32 if table.size < 2**31 else np.int64, table.shape[1]
    if stored.all():
        indices, ends = table.ravel(), np.arange(0, table.size + 1, per_row, dtype=index)
    else:
        indices, ends = table.ravel()[stored], np.zeros(len(table) + 1, index)
        ends[1:] = stored.cumsum(dtype=index)[per_row - 1 :: per_row]
    data = np.ones(len(indices)) if values is None else values.ravel()[stored]
    return csr(data, indices.astype(index, copy=False), ends, width)


class _Names(Sequence[str]):
    """Made on demand, the absorbed ones last of all: naming 100,000 workers would take longer than fitting them."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding

    def __len__(self) -> int:
        return self._encoding.width

    def __getitem__(self, index: Any) -> Any:
        wanted = range(len(self))[index]
        if isinstance(wanted, int):
            return (self._visible if wanted < self._encoding.visible else self.whole)[wanted]
        return (
            self._visible[: wanted.stop]
            if wanted == range(self._encoding.visible)[: len(wanted)]
            else self.whole[index]
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self.whole)

    @cached_property
    def _visible(self) -> tuple[str, ...]:
        if indices := self._encoding.indices:
            return tuple(f"x{index}" for index in range(indices[0], sum(indices)))
        return self._after((), (term for term in self._encoding.places if not term.absorbed))

    @cached_property
    def whole(self) -> tuple[str, ...]:
        absorbed = [term for term in self._encoding.places if term.absorbed]
        return self._after(self._visible, absorbed) if absorbed else self._visible

    @staticmethod
    def _after(earlier: Sequence[str], terms: Iterable[Term]) -> tuple[str, ...]:
        distinct = dict.fromkeys(earlier)
        for name in (name for term in terms for name in term.column_names()):
            while name in distinct:  # a level that is really called "(other)", say
                name += "'"
            distinct[name] = None
        return tuple(distinct)
