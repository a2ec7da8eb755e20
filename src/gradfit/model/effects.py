"""Each term's part of the score over the range of its columns, for figures."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.data.terms.encoding import Encoding
from gradfit.data.terms.expressions import Columns, bare_column, columns_of, evaluate, kind_of
from gradfit.data.terms.factors import Category, Codes, Numeric, Spline
from gradfit.data.terms.term import Factor, Term
from gradfit.data.types.cells import Kind
from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.columns import select_columns
from gradfit.model.scores import as_they_are, predicted

if TYPE_CHECKING:
    from gradfit.model.result import Model

_POINTS, _SAMPLE = 200, 2000
MOST_LEVELS, MOST_SERIES = 24, 6


@dataclass(frozen=True, eq=False)
class Axis:
    """What a term varies along: a number's range, or the slots of the levels that ``labels`` names.

    key:   a column's name or, where no one column decides the factor's value, the factor.
    total: how many levels there are, shown or not.
    """

    key: Hashable
    name: str
    values: Array
    labels: tuple[str, ...] | None = None
    kind: Kind = "number"
    total: int = 0


@dataclass(frozen=True, eq=False)
class Effect:
    """``values`` and ``margins`` are (series, places on the axis). A margin is half of a 95% interval.

    series:   for a product, names each combination of its other factors.
    combined: whether the terms that it is a product of are included.
    """

    name: str
    axis: Axis
    series: list[str]
    values: Array
    margins: Array | None
    combined: bool = False


class Grid(Columns):
    """Made-up rows of numbers."""

    def __init__(self, columns: dict[Any, Array]) -> None:
        self.columns, self.rows, self.fills = columns, len(next(iter(columns.values()))), {}

    def raw(self, name: str) -> Array:
        return self.columns[name]

    def by_level(self, name: str, key: Hashable, value_of: Callable[[Sequence[str]], Array]) -> Array:
        return self.by_spelled_number(name, "number", value_of) if name in self.columns else np.zeros(self.rows)

    def documents(self, name: str) -> dict[str, Array]:
        raise KeyError(name)


def _training_sample(model: Model) -> Block | None:
    """Evenly spaced training rows, with their targets as the loss takes them."""
    if model.training is None:
        return None
    source = model.training.problem.objective.source
    return source.take(np.unique(np.linspace(0, source.rows - 1, _SAMPLE).astype(np.intp)))


def scores_along(model: Model, x: Array, parameters: Array) -> Array:
    """(outputs, len(x)), for a formula in one column. Offsets are left out."""
    encoding = model.encoding
    dense, sparse, *_ = encoding.design(Grid({encoding.variables[0].name: x}), new_rows=True)
    known = np.isfinite(dense).all(axis=1)
    if sparse is not None:
        sparse.data[~np.isfinite(sparse.data)] = 0
    block = Block(np.where(known[:, None], dense, 0), sparse, x)
    return np.where(known, predicted(block, encoding.extended(parameters), model.column_names, as_they_are), np.nan)


class Effects:
    """Terms that vary along the same axes, such as x and I(x^2), make one effect."""

    def __init__(self, model: Model, output: int) -> None:
        self._model, self._coef = model, model.parameters[output, 1:]
        self._encoding: Encoding = model.encoding or Encoding.of_numbers(model.column_names)
        self._variables = {variable.name: variable for variable in self._encoding.variables}
        self._kinds = {name: variable.kind for name, variable in self._variables.items()}
        self._output, self._sample = output, None if self._encoding.formula else _training_sample(model)
        self.groups: dict[frozenset[Hashable], list[Term]] = {}
        for term in self._encoding.terms:
            self.groups.setdefault(frozenset(map(self._key, term.factors)), []).append(term)

    def of(self, keys: frozenset[Hashable]) -> Effect:
        own = self.groups[keys]
        name = " + ".join(term.name for term in own)
        if text := own[0].text:
            coef = self._coef[self._encoding.places[own[0]]]
            order = _extremes(coef)
            order = order[coef[order].argsort()[::-1]]
            axis = Axis(text, text.name, order, tuple(text.words[at] for at in order), total=len(coef))
            return Effect(name, axis, [""], coef[order][None], None)
        axes = {self._key(factor): self._axis(factor, own[0]) for factor in own[0].factors}.values()
        axis, *others = sorted(axes, key=lambda each: (each.labels is not None, -len(each.values)))
        series = list(islice(product(*map(_few, others)), MOST_SERIES))
        columns = {axis.key: np.tile(axis.values, len(series))}
        for at, other in enumerate(others):
            columns[other.key] = np.repeat([each[at][0] for each in series], len(axis.values))
        terms = [term for group, members in self.groups.items() if group <= keys for term in members]
        places, rows = map(np.hstack, zip(*(self._rows(term, Grid(columns)) for term in terms), strict=True))
        if axis.labels is None:  # a curve's height is arbitrary, as the intercept makes up for it
            first = rows[: len(axis.values)]
            rows = rows - first[np.isfinite(first).all(axis=1)].mean(axis=0)
        margins = self._margins(places, rows)
        labels = [", ".join(label for _, label in each) for each in series]
        values = (rows @ self._coef[places]).reshape(len(series), -1)
        return Effect(
            name,
            axis,
            labels,
            values,
            None if margins is None else margins.reshape(values.shape),
            len(terms) > len(own),
        )

    def _key(self, factor: Factor) -> Hashable:
        names = columns_of(factor.expression)
        by_column = isinstance(factor, Numeric) and len(names) == 1 and self._kinds[names[0]] != "text"
        return names[0] if by_column and not self._is_switch(factor) else factor

    def _is_switch(self, factor: Factor) -> bool:
        return factor.expression[0] == "missing" or kind_of(factor.expression, self._kinds) == "boolean"

    def _axis(self, factor: Factor, term: Term) -> Axis:
        key = self._key(factor)
        if isinstance(factor, Category | Codes):
            slots = np.arange(factor.count)
            if len(term.factors) == 1 and term.cells is not None:
                effects = np.bincount(term.cells, self._coef[self._encoding.places[term]], factor.count)
                slots = np.sort(_extremes(effects))
            slots = slots[:MOST_LEVELS]
            return Axis(key, factor.name, slots, tuple(map(factor.label, slots.tolist())), total=factor.count)
        if self._is_switch(factor):
            return Axis(key, factor.name, np.array([0.0, 1.0]), ("False", "True"), total=2)
        if isinstance(key, str):
            return Axis(key, key, np.linspace(*self._span(key, term), _POINTS), kind=self._kinds[key])
        if isinstance(factor, Spline) and len(factor.breaks) > 1:
            return Axis(key, factor.name, np.linspace(factor.breaks[0], factor.breaks[-1], _POINTS))
        # Arithmetic on several columns is drawn over the values that it takes within their ranges.
        rng = np.random.default_rng(0)
        names = [name for name in columns_of(factor.expression) if self._kinds[name] != "text"]
        x = evaluate(
            factor.expression,
            Grid({None: np.zeros(_SAMPLE)} | {name: rng.uniform(*self._span(name, term), _SAMPLE) for name in names}),
        )
        low, high = np.quantile(np.append(x[np.isfinite(x)], 0.0), [0.01, 0.99])
        return Axis(key, factor.name, np.linspace(low, high if high > low else low + 1, _POINTS))

    def _span(self, name: str, term: Term) -> tuple[float, float]:
        if span := self._variables[name].span:
            return span
        if self._sample is None or bare_column(term.factors[0].expression) != name:
            return 0.0, 1.0
        x = select_columns(self._sample, np.array([self._encoding.places[term].start])).to_dense()
        return float(x.min()), float(x.max())

    def _rows(self, term: Term, grid: Grid) -> tuple[Array, Array]:
        """The columns of X in which the grid's rows have this term's values, and those values."""
        values = np.ones((grid.rows, 1))
        with np.errstate(all="ignore"):
            for number in term.numbers:
                x = grid.columns[number] if number in grid.columns else evaluate(number.expression, grid)
                values = (values[:, :, None] * number.basis(x)[:, None]).reshape(grid.rows, -1)
        values, within = np.where(np.isfinite(values), values, np.nan), np.arange(term.cell_width)
        first = self._encoding.places[term].start
        if not term.categories:
            return first + within, values
        cells = term.positions([grid.columns[category] for category in term.categories], new_rows=False)
        used = np.unique(cells[cells >= 0])
        rows = (cells[:, None] == used)[:, :, None] * values[:, None]
        return (first + used[:, None] * len(within) + within).ravel(), rows.reshape(grid.rows, -1)

    def _margins(self, places: Array, rows: Array) -> Array | None:
        model, visible = self._model, self._encoding.visible
        if (places >= visible).any() or model.covariance is None:
            return None
        at = self._output * (1 + visible) + 1 + places
        covariance = np.reshape(model.covariance, (len(model.parameters) * (1 + visible), -1))[np.ix_(at, at)]
        unknown = (rows[:, np.isnan(covariance.diagonal())] != 0).any(axis=1)
        variances = np.einsum("ij,jk,ik->i", rows, np.nan_to_num(covariance), rows, optimize=True)
        return np.where(unknown, np.nan, model.errors.critical_value(0.95) * np.sqrt(variances.clip(0)))


def _extremes(effects: Array) -> Array:
    """The places of the lowest and the highest, or all the places if they are few."""
    order, half = effects.argsort(kind="stable"), MOST_LEVELS // 2
    return order if len(order) <= MOST_LEVELS else np.concatenate([order[:half], order[-half:]])


def _few(axis: Axis) -> list[tuple[float, str]]:
    """The values that a product's further axes are drawn at, with their names."""
    if axis.labels:
        return [(slot, f"{axis.name}={label}") for slot, label in zip(axis.values.tolist(), axis.labels, strict=True)]
    values = np.quantile(axis.values, [0.1, 0.5, 0.9]).tolist()
    days = axis.kind == "date"
    return [
        (value, f"{axis.name}={np.datetime64(int(value), 'D') if days else format(value, '.3g')}") for value in values
    ]
