"""Marks a gradient function, by calling it at several points."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.rules import Rule
from gradfit.output.wording import brief
from gradfit.teaching.checking import slips
from gradfit.teaching.checking.exercise import Exercise
from gradfit.teaching.checking.finding import Finding, finite_part, vector_text
from gradfit.teaching.checking.slips import Slip, common_factor

_POINTS = 6
_TOLERANCE = 2e-4  # of the terms that are averaged; it allows for float32, and for a numerical derivative
_LOSS_TOLERANCE = 2e-3  # it allows for a small number added inside a logarithm


class _Unusable(Exception):
    """The function gave no gradient of the right size. The argument is the ``Slip``."""


@dataclass(frozen=True)
class _Answer:
    """A student's function, which is given theta and y as columns if it works with those."""

    function: Callable[..., Any]
    as_columns: bool

    def __call__(self, exercise: Exercise, theta: Array) -> tuple[Array, float | None]:
        """The gradient, and the loss if that came too."""
        shape, size, n = (-1, 1) if self.as_columns else (-1,), len(theta), len(exercise.y)
        try:
            result = self.function(
                theta.reshape(shape).copy(), exercise.A.copy(), exercise.given_y.reshape(shape).copy()
            )
        except Exception as error:
            raise _Unusable(self._raised(exercise, error)) from error
        try:
            given = result if isinstance(result, tuple | list) else [result]
            parts = [np.asarray(np.empty(0) if part is None else part, np.float64) for part in given]
        except (TypeError, ValueError):
            parts = []
        sizes = [part.size for part in parts]
        if sorted(sizes) == [1, size]:
            gradient, loss = parts if sizes[0] == size else parts[::-1]
            return gradient.ravel(), loss.item()
        if sum(sizes) == size:
            return np.concatenate([part.ravel() for part in parts]), None
        if any(part.ndim > 1 and n in part.shape and part.size > n for part in parts) or (n in sizes and size < n):
            if not any(part.shape == (n, size) and self._is_by_row(exercise, theta, part) for part in parts):
                raise _Unusable(slips.broadcast(exercise))
        elif exercise.intercept and size - 1 in sizes and size > 1 and len(parts) <= 2:
            raise _Unusable(slips.forgotten_intercept(exercise))
        found = " and ".join(f"shape {part.shape}" for part in parts) if sum(sizes) else brief(result)
        text = f"The gradient needs one number for each of the {size} parameters, but your function returned {found}."
        raise _Unusable(Slip("shape", text, slips.gradient_line(exercise)))

    @staticmethod
    def _is_by_row(exercise: Exercise, theta: Array, result: Array) -> bool:
        return bool(np.allclose(result, exercise.errors(theta)[:, None] * exercise.A))

    @staticmethod
    def _raised(exercise: Exercise, error: Exception) -> Slip:
        n, size = exercise.A.shape
        if f"({n},{n})" in str(error).replace(" ", "") and n != size:
            return slips.broadcast(exercise)
        text = (
            f"Your function raised {type(error).__name__}: {str(error).strip().rstrip('.')}. It is called as "
            f"gradient(theta, A, y), with the shapes ({size},), ({n}, {size}) and ({n},)."
        )
        return Slip(
            "error", text + " A already has its column of ones." * exercise.intercept, slips.gradient_line(exercise)
        )


def check_gradient(
    exercise: Exercise, function: Callable[..., Any], rule: Rule, start: Array, y_is_column: bool
) -> Finding:
    first = _marked(exercise, _Answer(function, False), rule, start)
    if first.cause and (y_is_column or first.cause == "error"):
        second = _marked(exercise, _Answer(function, True), rule, start)
        return second if second.path is not None and (first.path is None or second.cause is None) else first
    return first


def _marked(exercise: Exercise, answer: _Answer, rule: Rule, start: Array) -> Finding:
    points = _points(exercise)
    try:
        gradients, losses = zip(*(answer(exercise, theta) for theta in points), strict=True)
        path = finite_part(exercise.descend(rule, start, rule.epochs, lambda rows, at: _or_nan(answer, rows, at)))
    except _Unusable as unusable:
        return Finding.of(unusable.args[0], 1, "", None, exercise, rule)
    given, right = np.array(gradients), np.array([exercise.gradient(theta) for theta in points])
    tolerance = np.array([_tolerance(exercise, theta) for theta in points])

    note = ""
    if not (abs(given - right) <= tolerance).all() and (abs(np.roll(given, 1, axis=1) - right) <= tolerance).all():
        given, note = right, " It gives the intercept's part last, where theta has the intercept first."
        path = finite_part(exercise.descend(rule, start, rule.epochs))
    if (abs(given - right) <= tolerance).all():
        if losses[0] is not None and (slip := _loss_slip(exercise, points, np.array(losses, np.float64), 1.0, rule)):
            return Finding.of(slip, None, "", path, exercise, rule)
        what = "gradient matches the true one" if losses[0] is None else "gradient and loss match the true ones"
        text = f"Correct. Your {what} of the {exercise.loss.name} loss at all {len(points)} points tried.{note}"
        return Finding(None, text, None, False, None, path, exercise, rule)

    slip = _gradient_slip(exercise, points, given, right, tolerance, rule)
    if slip.is_convention and losses[0] is not None:
        factor = common_factor(given, right, tolerance) or 1.0
        wrong = _loss_slip(exercise, points, np.array(losses, np.float64), factor, rule)
        slip = wrong if wrong and not wrong.is_convention else slip
    step, theta = None, points[(abs(given - right) <= tolerance).all(axis=1).argmin()]
    for t, at in enumerate(path, 1):
        if not (abs(_or_nan(answer, exercise, at) - exercise.gradient(at)) <= _tolerance(exercise, at)).all():
            step, theta = t, at
            break
    evidence = (
        f"{f'Step {step} is the first that differs. ' if step else ''}At theta = {vector_text(theta)} yours gives "
        f"{vector_text(_or_nan(answer, exercise, theta))}, and gradfit's gives {vector_text(exercise.gradient(theta))}."
    )
    return Finding.of(slip, step, evidence, path, exercise, rule)


def _or_nan(answer: _Answer, exercise: Exercise, theta: Array) -> Array:
    """A function that works at ordinary points may still overflow on a diverging path."""
    try:
        return answer(exercise, theta)[0] if np.isfinite(theta).all() else theta
    except _Unusable:
        return np.full(len(theta), np.nan)


def _points(exercise: Exercise) -> Array:
    """Where every parameter matters, and the scores are about as large as the targets."""
    sizes = np.sqrt((exercise.A**2).mean(axis=0))
    score = 1.5 if exercise.loss.classifies else float(np.sqrt((exercise.y**2).mean())) or 1.0
    drawn = np.random.default_rng(0).uniform(-1, 1, (_POINTS, len(sizes)))
    return drawn * score / np.where(sizes > 0, sizes, 1.0) / np.sqrt(len(sizes))


def _tolerance(exercise: Exercise, theta: Array) -> Array:
    terms = abs(exercise.errors(theta)) + 0.01 * abs(exercise.y)
    return _TOLERANCE * replace(exercise, A=abs(exercise.A)).averaged(terms) + 1e-300


def _gradient_slip(exercise: Exercise, points: Array, given: Array, right: Array, tolerance: Array, rule: Rule) -> Slip:
    line = slips.gradient_line(exercise)
    if factor := common_factor(given, right, tolerance):
        return slips.factor_slip(exercise, factor, "gradient", replace(rule, batch_size=None), line)
    for slip, formula in slips.gradient_slips(exercise):
        expected = np.array([formula(exercise, theta, theta) for theta in points])
        if common_factor(given, expected, _TOLERANCE * abs(expected).max(axis=0) + 0 * expected + 1e-300):
            return slip
    wrong = np.flatnonzero(~(abs(given - right) <= tolerance).all(axis=0))
    parts = ", ".join(f"gradient[{place}]" for place in wrong[:6]) + ", ..." * (len(wrong) > 6)
    if (abs(given + right) <= tolerance)[:, wrong].all():
        return Slip("sign", f"The sign of {parts} is wrong. The error is the prediction minus y.", line)
    where = f"The rest is right, so look at {parts}." if len(wrong) < given.shape[1] else "Compare it with this line."
    return Slip("unknown", f"Your gradient is wrong, in a way that isn't one of the usual slips. {where}", line)


def _loss_slip(exercise: Exercise, points: Array, given: Array, factor: float, rule: Rule) -> Slip | None:
    """None if the loss is ``factor`` times the right one, as the gradient is."""
    right, line = np.array([exercise.value(theta) for theta in points]), slips.loss_line(exercise)
    found = common_factor(given, right, _LOSS_TOLERANCE * right)
    if found and np.isclose(found, factor, rtol=_LOSS_TOLERANCE):
        return None
    if found and found > 0 and (slip := slips.factor_slip(exercise, found, "loss", rule, line)).is_convention:
        return slip
    text = f"At theta = {vector_text(points[0])} it is {given[0]:.7g}, and should be {factor * right[0]:.7g}."
    return Slip("loss", f"The gradient is right, but the loss is not. {text}", line)
