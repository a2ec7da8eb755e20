"""One update of a textbook optimizer with its numbers filled in, found by taking the run's steps again in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.history import History
from gradfit.engine.rule_base import Update, checked_update
from gradfit.engine.rules import Rule
from gradfit.engine.sources.base import Source
from gradfit.engine.textbook.standardisation import scaling_of
from gradfit.errors import InputError
from gradfit.output.text import aligned, printable
from gradfit.output.wording import counted

if TYPE_CHECKING:
    from gradfit.model.result import Model

_MOST_VALUES = 20_000_000  # in the dense copy of the rows
_MOST_WORK = 5_000_000_000  # values read on the way to the step
_STEP_COST = 5_000  # Python's overhead for one step, in values
_SHOWN_ROWS, _SHOWN_COLUMNS, _SHOWN_PARAMETERS = 10, 4, 20

Table = list[list[str]]


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """It prints as a worked example. Vectors are in the coordinates that were descended, the intercept first.

    lr:           the learning rate at this step, with the schedule applied.
    state:        the rule's m and v after this step, where it uses them.
    update:       what is added to ``before``. An L1 penalty then shrinks the sum, which gives ``after``.
    rows:         the batch, counted from 0. ``predictions`` and ``errors`` are theirs. A function has none.
    """

    step: int
    lr: float
    before: Array
    gradient: Array
    state: dict[str, Array]
    update: Array
    after: Array
    _parts: Sequence[str | Table]
    rows: Array | None = None
    predictions: Array | None = None
    errors: Array | None = None

    def __repr__(self) -> str:
        return "\n".join(
            printable(part)
            if isinstance(part, str)
            else "\n".join(["", *(f"    {line}" for line in aligned(part)), ""])
            for part in self._parts
        ).rstrip()


def explain_step(model: Model, step: int) -> Explanation:
    rule, training = model.optimizer, model.training
    if rule is None:
        raise InputError("explain_step shows a textbook optimizer's step. Fit with optimizer=gradfit.GD() or the like.")
    if training is None:
        raise InputError("explain_step needs the training data, which a loaded or unpickled model doesn't carry.")
    require_step(step, model.history)
    problem, objective = training.problem, training.problem.objective
    source, loss, shape = objective.source, objective.loss, objective.shape
    size = min(rule.batch_size or source.rows, source.rows)
    if source.rows * shape[1] > _MOST_VALUES or step * (size * shape[0] * shape[1] + _STEP_COST) > _MOST_WORK:
        raise InputError(f"Step {step:,} on this much data is too much to take again. Try an early step on a sample.")
    training.require_unchanged()

    scaling, block = scaling_of(problem, rule.scale), source.take(np.arange(source.rows))
    design = (
        np.column_stack([np.ones(block.rows), (block.to_dense() - scaling.centre) / scaling.scale]) * objective.free
    )
    weights = np.ones(block.rows) if block.weights is None else block.weights * block.rows / objective.total_weight
    offset = np.zeros(block.rows) if block.offset is None else block.offset
    unit, batches = np.append(0.0, scaling.inverse_scale), _batches(source, rule, size)
    l1, l2 = np.append(0.0, objective.l1) * unit, np.append(0.0, objective.l2) * unit**2
    seen: list[Array] = []

    def gradient(theta: Array) -> Array:
        theta, rows = theta.reshape(shape), next(batches)
        scores = theta @ design[rows].T + offset[rows]
        errors = loss.terms(scores, block.y[rows])[1]
        seen[:] = rows, scores, errors
        weighted = np.where(weights[rows] > 0, errors * weights[rows], 0.0)
        return (weighted @ design[rows] / len(rows) + l2 * theta).ravel()

    path = scaling.from_data_units(model.history.path.reshape(-1, *shape)).reshape(len(model.history), -1)
    columns = ["intercept", *map(str, model.column_names[:_SHOWN_PARAMETERS])]
    labels = [""] if shape[0] == 1 else [f"{label}: " for label in model.classes or ()]
    names = [label + column for label in labels[:_SHOWN_PARAMETERS] for column in columns]
    found = replay(rule, model.history.step, path, gradient, step, names, np.tile(l1, shape[0]))

    rows, scores, errors = seen
    predictions = loss.mean(scores)
    shown = min(len(model.column_names), _SHOWN_COLUMNS)
    table = {name: design[rows, 1 + place] for place, name in enumerate(columns[1 : 1 + shown])}
    headings = [*table, model.target, *(f"{label}{word}" for word in ("prediction", "error") for label in labels)]
    values = [*table.values(), block.y[rows], *predictions, *errors]
    if block.weights is not None:
        headings, values = [*headings, "weight"], [*values, weights[rows]]
    ends = scaling.to_data_units(np.array([found.before, found.after]).reshape(2, *shape))
    with np.errstate(all="ignore"):
        before, after = objective.values_in_data_units(ends) + problem.targets.saturated
    batch = f"all {source.rows:,} rows" if size == source.rows else f"a batch of {counted(len(rows), 'row')}"
    error = "the loss's slope in the row's score"
    if np.allclose(errors[0], predictions[0] - block.y[rows]):
        error = "the prediction minus the target"
    parts: list[str | Table] = [
        f"Step {step:,} of {rule.label}, on {batch}.",
        *["The columns are scaled to mean 0 and standard deviation 1, and theta is for those."] * rule.scale,
        f"Predict each row from theta. Its error is {error}.",
        _table(["row", *map(printable, headings)], [str(row) for row in rows[:_SHOWN_ROWS]], values),
        f"The gradient g is the {'weighted ' * (block.weights is not None)}mean of error * x down each column, with "
        f"x = 1 for the intercept{', plus the L2 penalty' * bool(l2.any())}.",
        *found._parts,
        f"The loss on all the rows goes from {before:.7g} to {after:.7g}.",
        *[f"In the data's units, theta is now {_vector(ends[1].ravel())}."] * rule.scale,
    ]
    squeezed = (each[0] if shape[0] == 1 else each.T for each in (predictions, errors))
    return replace(found, _parts=parts, rows=rows, predictions=next(squeezed), errors=next(squeezed))


def require_step(step: int, history: History) -> None:
    last = int(history.step[-1])
    if not (isinstance(step, Integral) and 1 <= step <= last):
        raise InputError(f"This run took {counted(last, 'step')}, counted from 1, so it has no step {step!r}.")


@np.errstate(all="ignore")
def replay(
    rule: Rule,
    steps: Array,
    path: Array,
    gradient: Callable[[Array], Array],
    step: int,
    names: Sequence[str],
    l1: Array,
) -> Explanation:
    """Takes the steps up to this one, to rebuild the rule's state. ``path`` has a vector for each of ``steps``."""
    recorded, has_l1 = dict(zip(steps.tolist(), path, strict=True)), bool(l1.any())
    after, m, v = path[0], np.zeros(len(l1)), np.zeros(len(l1))
    result: Update = (after, m, v)
    for t, lr in enumerate((float(rule.lr) * rule.factors(0, step)).tolist(), 1):
        before, old = recorded.get(t - 1, after), result[1:3]
        g = gradient(before)
        result = checked_update(rule, g.copy(), old[0], old[1], lr, t, has_l1)
        after = before + result[0]
        if has_l1:
            after = np.sign(after) * np.maximum(abs(after) - result[3] * l1, 0)

    columns, state = {"theta": before, "g": g}, {}
    for name, was, now in zip("mv", old, result[1:3], strict=True):
        if all(isinstance(each, np.ndarray) and each.shape == g.shape for each in (was, now)) and (
            np.any(was) or np.any(now)
        ):
            state[name] = np.asarray(now)
            columns |= {f"old {name}": np.asarray(was), name: state[name]}
    update = np.asarray(result[0])
    columns |= {"step": update, "new theta": after}
    own = fields(rule)[len(fields(Rule)) :]
    options = ", ".join(
        [f"lr = {lr:.6g}", f"t = {step}", *(f"{each.name} = {getattr(rule, each.name)}" for each in own)]
    )
    parts: list[str | Table] = [
        f"The rule, with {options}:",
        *(f"    {line}" for line in rule.formula or [f"step, m, v = {rule.label}.update(g, m, v, lr, t)"]),
        f"    new theta = theta + step{', then shrunk towards 0 by the L1 penalty' * has_l1}",
        _table(["parameter", *columns], names[: min(len(g), _SHOWN_PARAMETERS)], list(columns.values())),
    ]
    return Explanation(step, lr, before, g, state, update, after, parts)


def _batches(source: Source, rule: Rule, size: int) -> Iterator[Array]:
    """Each update's rows, in the order that the compiled loop takes them."""
    rng = np.random.default_rng(rule.seed) if rule.shuffle and size < source.rows else None
    order = np.arange(source.rows)
    while True:
        if rng is not None:
            order = np.concatenate([block.first + rng.permutation(block.rows) for block in source.visit(rng)])
        yield from (order[first : first + size] for first in range(0, source.rows, size))


def _table(headings: list[str], labels: Sequence[str], columns: Sequence[Array]) -> Table:
    """As many rows as there are labels, and a line for the rest."""
    rows = [[label, *(f"{column[row] + 0.0:.6g}" for column in columns)] for row, label in enumerate(labels)]
    rest = len(columns[0]) - len(rows)
    return [headings, *rows, *[[f"and {rest:,} more", *[""] * len(columns)]] * bool(rest)]


def _vector(values: Array) -> str:
    return f"[{', '.join(f'{value:.6g}' for value in values[:_SHOWN_ROWS])}{', ...' * (len(values) > _SHOWN_ROWS)}]"
