"""Marks a recorded path.

Each step is compared with the one that should follow from the student's own previous point, so a difference is found
where it is made, and rounding errors don't add up.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import islice

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.rule_base import Update, checked_update
from gradfit.engine.rules import GD, Momentum, Rule
from gradfit.errors import InputError
from gradfit.teaching.checking import slips
from gradfit.teaching.checking.exercise import Exercise
from gradfit.teaching.checking.finding import Finding, finite_part, vector_text
from gradfit.teaching.checking.slips import Gradient, Slip, common_factor

# Shares of a step. A slip that shows only within the second is named if it fits within the first.
_TOLERANCES = 1e-9, 1e-4
_LARGEST_EPS = 1e-3  # courses add as much as 1e-6 under the root, which is at most this beside it
_EXPLAINED_STEPS = 30  # past the first that differs
_LONGEST_GAP, _MOST_UNRECORDED_STEPS = 2_000, 200_000


@dataclass(frozen=True, eq=False)
class Reading:
    """One way to understand a recorded path. ``resolution`` is how finely its numbers were written down."""

    exercise: Exercise
    rule: Rule
    path: Array
    resolution: Array
    note: str = ""

    def head(self, steps: int) -> Reading:
        return replace(self, path=self.path[: steps + 1], resolution=self.resolution[: steps + 1])

    @cached_property
    def steps(self) -> Array:
        return np.diff(self.path, axis=0)

    def expected(self, rule: Rule, gradient: Gradient = slips.right_gradient) -> tuple[Array, Array]:
        """The steps that this rule and gradient take from each point of the path, and how uncertain those are."""
        steps = self._steps_from(self.path, rule, gradient)
        signs = np.random.default_rng(0).choice((-1, 1), self.path.shape)
        others = [self._steps_from(self.path + sign * self.resolution, rule, gradient) for sign in (1, signs)]
        blur = 4 * sum(abs(each - steps) for each in others) + self.resolution[1:] + self.resolution[:-1]
        if hasattr(rule, "eps"):
            blur += abs(self._steps_from(self.path, replace(rule, eps=_LARGEST_EPS), gradient) - steps)  # type: ignore[call-arg]
        return steps, blur + 1e-300

    def first_difference(self, tolerance: float) -> int | None:
        steps, blur = self._right
        wrong = np.flatnonzero(~(abs(self.steps - steps) <= blur + tolerance * abs(steps)).all(axis=1))
        return int(wrong[0]) + 1 if len(wrong) else None

    def factor(self, tolerance: float, rule: Rule, gradient: Gradient = slips.right_gradient) -> float | None:
        steps, blur = self.expected(rule, gradient)
        return common_factor(self.steps, steps, blur + tolerance * abs(steps))

    def evidence(self, step: int) -> str:
        before = self.path[step - 1]
        return (
            f"Step {step:,} is the first that differs. From {vector_text(before)} yours goes to "
            f"{vector_text(self.path[step])}, and gradfit's to {vector_text(before + self._right[0][step - 1])}."
        )

    @cached_property
    def _right(self) -> tuple[Array, Array]:
        return self.expected(self.rule)

    def _steps_from(self, path: Array, rule: Rule, gradient: Gradient) -> Array:
        steps = np.empty(self.steps.shape)
        state: Update = (path[0], np.zeros(path.shape[1]), np.zeros(path.shape[1]))
        rates = (float(rule.lr) * rule.factors(0, len(steps))).tolist()
        for t, rows in enumerate(islice(self.exercise.batches(rule), len(steps))):
            state = checked_update(rule, gradient(rows, path[t], path[t + 1]), state[1], state[2], rates[t], t + 1)
            steps[t] = state[0]
        return steps


def check_path(exercise: Exercise, path: Array, rule: Rule, start: Array) -> Finding:
    size = exercise.A.shape[1]
    if rule.lr == "auto":
        rule = replace(rule, lr=_own_rate(exercise, path, replace(rule, lr=1.0), start))
    if exercise.intercept and path.shape[1] == size - 1:
        return Finding.of(slips.forgotten_intercept(exercise), 1, "", np.pad(path, ((0, 0), (1, 0))), exercise, rule)
    if len(finite_part(path)) < 2:
        text = "Your path holds NaN or infinity from its first step."
        return Finding.of(Slip("unknown", text, slips.gradient_line(exercise)), 1, "", None, exercise, rule)

    for tolerance in _TOLERANCES:
        readings = list(_readings(exercise, path, rule, start, may_be_rounded=tolerance == _TOLERANCES[-1]))
        for reading in readings:
            # The first steps rule out most readings, before the whole path is read.
            if not reading.head(_EXPLAINED_STEPS).first_difference(tolerance) and not reading.first_difference(
                tolerance
            ):
                steps = len(reading.steps)
                return _correct(reading, f"All {steps:,} steps of yours are" if steps > 1 else "Your numbers are")
        if (path == path[0]).all():
            return Finding.of(_SAME_ARRAY, 1, "", path, exercise, rule)
        for reading in readings:
            if finding := _explained(reading, tolerance):
                return finding
    for reading in readings:
        if _has_gaps(reading):
            return _correct(reading, "Your path leaves some steps out, and all its points are")
    if rule.shuffle and (rule.batch_size or len(exercise.y)) < len(exercise.y):
        raise InputError(
            "The path can't be checked, as the order of its rows isn't known. Take the rows in turn, "
            "or take each epoch's order from numpy.random.default_rng(seed).permutation."
        )
    reading = max(readings, key=lambda each: (each.first_difference(_TOLERANCES[-1]) or 0, -len(each.path)))
    step = reading.first_difference(_TOLERANCES[-1]) or 1
    text = f"Your path isn't that of {rule.label} at lr={rule.lr:g}, in a way that isn't one of the usual slips."
    slip = Slip("unknown", f"{text} Check your gradient alone, with gradient=.", _update_line(reading))
    return Finding.of(slip, step, reading.evidence(step), reading.path, reading.exercise, rule)


_SAME_ARRAY = Slip(
    "same_array",
    "Every row of your path is the same. `theta -= ...` changes one array in place, so the list holds it many times.",
    "path.append(theta.copy())",
)


def _readings(exercise: Exercise, path: Array, rule: Rule, start: Array, may_be_rounded: bool) -> Iterator[Reading]:
    """Correct code may record from the start or after the first step, on raw or scaled columns, and so on."""
    path = finite_part(path)
    decimals = next((count for count in range(1, 11) if may_be_rounded and (path.round(count) == path).all()), None)
    single = may_be_rounded and (path.astype(np.float32) == path).all()

    def reading(rows: Exercise, points: Array, note: str, rule: Rule = rule) -> Reading:
        sizes = abs(points) + 0.01 * np.maximum.accumulate(abs(points), axis=0)
        resolution = sizes * (3e-7 if single else 1e-14) + (0.5 * 10.0**-decimals if decimals else 0.0)
        return Reading(rows, rule, points, resolution, note)

    forms = [(exercise, path, "")]
    if rule.scale and exercise.intercept:
        for lost in (1, 0):
            centre, spread = exercise.A[:, 1:].mean(axis=0), exercise.A[:, 1:].std(axis=0, ddof=lost)
            spread = np.where(spread > 0, spread, 1.0)
            scaled = replace(exercise, A=np.column_stack([exercise.A[:, 0], (exercise.A[:, 1:] - centre) / spread]))
            restated = np.column_stack([path[:, 0] + path[:, 1:] @ centre, path[:, 1:] * spread])
            forms += [(scaled, points, " on scaled columns") for points in (path, restated)]
    if exercise.intercept:
        forms.append((exercise, np.roll(path, 1, axis=1), ", with the intercept recorded last"))
    for rows, points, note in forms:
        for whole in ([np.vstack([start, points])] if (points[0] != start).any() else []) + [points]:
            yield reading(rows, whole, note)
            if rule.batch_size and rule.shuffle:
                yield reading(rows, whole, f"{note}, with the rows in turn", replace(rule, shuffle=False))
            if isinstance(rule, Momentum) and rule.nesterov:
                ahead = whole + rule.beta * np.diff(whole, axis=0, prepend=whole[:1])
                yield reading(rows, ahead, f"{note}, in the form that takes the gradient at a look-ahead point")


def _own_rate(exercise: Exercise, path: Array, unit_rule: Rule, start: Array) -> float:
    """The rate that the student used, where the path shows it. Otherwise one that can be drawn."""
    if path.shape[1] == exercise.A.shape[1] and len(finite_part(path)) > 1:
        for reading in _readings(exercise, path, unit_rule, start, may_be_rounded=True):
            if factor := reading.head(_EXPLAINED_STEPS).factor(_TOLERANCES[-1], reading.rule):
                return abs(factor)
    return 1 / exercise.steepest


def _explained(reading: Reading, tolerance: float) -> Finding | None:
    """The first slip that gives this path's steps."""
    if (step := reading.head(10 * _EXPLAINED_STEPS).first_difference(tolerance)) is None:
        return None
    head, exercise, rule = reading.head(step + _EXPLAINED_STEPS), reading.exercise, reading.rule

    def found(slip: Slip) -> Finding:
        return Finding.of(slip, step, head.evidence(step), reading.path, exercise, rule)

    if factor := head.factor(tolerance, rule):
        return found(slips.factor_slip(exercise, factor, "step", rule, _update_line(reading)))
    for slip, kind in [] if rule.is_custom else slips.RULE_SLIPS.get(rule.name, []):
        if head.factor(tolerance, kind(**{field.name: getattr(rule, field.name) for field in fields(kind)})):
            return found(slip)
    for slip, gradient in slips.gradient_slips(exercise) + slips.ordering_slips(exercise):
        if head.factor(tolerance, rule, gradient):
            return found(slip)
    return None


def _has_gaps(reading: Reading) -> bool:
    """Whether the points lie on the right path in order, as when only every hundredth step was recorded."""
    exercise, rule, path = reading.exercise, reading.rule, reading.path

    def places_of(row: int, right: Array) -> Array:
        return np.flatnonzero(
            (abs(right - path[row]) <= 2 * reading.resolution[row] + 1e-7 * abs(path[row])).all(axis=1)
        )

    first = places_of(1, exercise.descend(rule, path[0], _LONGEST_GAP)[1:])
    if not len(first):
        return False
    second = places_of(min(2, len(path) - 1), exercise.descend(rule, path[0], 2 * _LONGEST_GAP))
    if not len(second):
        return False
    gap = max(first[0] + 1, second[0] - first[0])
    right, place = exercise.descend(rule, path[0], min(gap * len(path), _MOST_UNRECORDED_STEPS)), 0
    for row in range(1, len(path)):
        if not len(found := places_of(row, right[place + 1 : place + 2 + gap])):
            return place + 1 + gap >= _MOST_UNRECORDED_STEPS  # all that can be checked is right
        place += 1 + int(found[0])
    return True


def _correct(reading: Reading, subject: str) -> Finding:
    exercise, rule = reading.exercise, reading.rule
    text = f"Correct. {subject} those of {rule.label} at lr={rule.lr:.4g}{reading.note}."
    if exercise.value(reading.path[-1]) > 2 * exercise.value(reading.path[0]):
        stable = rule.stable_rate(exercise.steepest)
        text += " The loss rises because the rate is too large." + (f" Keep it below {stable:.3g}." if stable else "")
    return Finding(None, text, None, False, None, reading.path, exercise, rule)


def _update_line(reading: Reading) -> str:
    update = "theta = theta - lr * gradient" if reading.rule.formula == GD.formula else ""
    return "; ".join(filter(None, [slips.gradient_line(reading.exercise), update]))
