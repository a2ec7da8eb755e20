"""What every textbook optimizer has: its options, its schedule, and the ``update`` that a subclass defines."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from dataclasses import FrozenInstanceError, asdict, dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.keywords import CheckedKeywords
from gradfit.errors import InputError

Values: TypeAlias = float | Array  # one parameter's, or all of theirs
Update: TypeAlias = tuple[Values, ...]

SCHEDULES: dict[str, Callable[[Values], Values]] = {"constant": lambda t: 1.0, "sqrt": lambda t: 1 / np.sqrt(t + 1)}

_BUILT_IN = "gradfit.engine.rules"
_STEADY_UPDATES = 50  # enough for a memory like Momentum's to fill
_CUSTOM_STEP_SHARE = 0.02  # between those of RMSProp and Adam


@dataclass(frozen=True)
class Rule(CheckedKeywords):
    """A textbook optimizer. A rule of your own is a subclass with an ``update`` method and any options of its own.

    >>> class SignMomentum(gradfit.Rule):
    ...     beta: float = 0.9
    ...
    ...     def update(self, g, m, v, lr, t):
    ...         m = self.beta * m + (1 - self.beta) * g
    ...         return -lr * np.sign(m), m, v

    Every rule takes these options:

    lr:          the learning rate. "auto" sets it from the curvature, and halves it and restarts if it diverges.
    batch_size:  None for all the rows, 1 for stochastic descent, k for mini-batches.
    schedule:    the factor on lr, as a function of t, the number of updates already made. Or "constant", or "sqrt"
                 for 1 / √(t + 1).
    epochs:      passes over the data. A run also stops on reaching ``tol``, unless that is 0.
    start:       [intercept, *coef] in the data's units, or "random". Zeros by default.
    scale:       descend on columns with mean 0 and standard deviation 1. Results are in the data's units either way.
    step_tol:    stop after a step whose absolute values sum to less than this.
    shuffle:     visit the rows in a new order each epoch.
    seed:        for that order and for a random start.
    """

    name: ClassVar[str] = "custom"
    formula: ClassVar[tuple[str, ...]] = ()  # the update as it is printed, a line for each assignment
    idle_without_gradient: ClassVar[bool] = False  # whether a zero gradient leaves parameter and state alone
    linear: ClassVar[bool] = False  # whether the step is linear in the gradients
    counts_updates: ClassVar[bool] = False  # whether it depends on t
    step_share: ClassVar[float | None] = None  # for rules whose rate is a step length: its share of the way down

    lr: float | Literal["auto"] = "auto"
    batch_size: int | None = None
    schedule: Literal["constant", "sqrt"] | Callable[[int], float] = "constant"
    epochs: int = 1500
    start: Any = None
    scale: bool = True
    step_tol: float | None = None
    shuffle: bool = True
    seed: int = 0

    def update(self, g: Values, m: Values, v: Values, lr: float, t: float) -> Update:
        """One update. It returns the step to add to the parameters, and the new m and v.

        g:     the gradient, a vector.
        m, v:  the rule's memory. They are vectors of zeros at first, and then whatever the last update returned.
        lr:    the learning rate, with the schedule applied.
        t:     the number of this update, from 1.

        An L1 penalty needs a fourth result: the size of the step that a steady gradient of 1 would cause. The proximal
        step shrinks by that times the penalty.
        """
        raise InputError(f"{self.label} has no update(self, g, m, v, lr, t) method, so it can't take a step.")

    def stable_rate(self, curvature: float, noise: float = 0.0) -> float | None:
        """The largest rate that converges on a quadratic with this curvature, or None if no limit is known.

        ``noise`` is the further curvature that an unlucky mini-batch can have.
        """
        return None

    def response(self) -> tuple[float, float | None]:
        """The step that a steady gradient of 1 comes to cause at a rate of 1, and the rule's ``step_share``.

        A user's rule is tried on a gentle and a steep gradient, to see whether its step grows with the gradient.
        """
        if not self.is_custom:
            return float(self.update(1.0, 0.0, 0.0, 1.0, 1.0)[3]), self.step_share
        gentle, steep = (self._steady_step(gradient) for gradient in (1.0, 1e4))
        if not 0 < gentle < math.inf:
            raise InputError(f"{self.label} takes no finite step on a steady gradient, so it needs a number for lr.")
        return gentle, None if steep > 100 * gentle else self.step_share or _CUSTOM_STEP_SHARE / gentle

    def _steady_step(self, gradient: float) -> float:
        state: Update = (np.zeros(1), np.zeros(1), np.zeros(1))
        for t in range(1, _STEADY_UPDATES):
            state = checked_update(self, np.full(1, gradient), state[1], state[2], 1.0, t)
        return float(np.abs(state[0]).max())

    @property
    def is_custom(self) -> bool:
        """Whether the update is a user's own."""
        return type(self).update.__module__ != _BUILT_IN

    @property
    def label(self) -> str:
        """Its name in a legend or a table."""
        return type(self).__name__ + ("" if self.batch_size is None else f" (batch {self.batch_size:,})")

    def factors(self, first: int, count: int) -> Array:
        """The schedule's factors on lr for ``count`` updates, when ``first`` have been made."""
        if isinstance(self.schedule, str):
            return np.full(count, SCHEDULES[self.schedule](np.arange(float(first), first + count)))
        try:
            given = [self.schedule(t) for t in range(first, first + count)]
        except ZeroDivisionError as error:
            raise InputError("schedule divided by zero. Its t starts at 0, so write 1 / (t + 1), not 1 / t.") from error
        try:
            factors = np.array(given, np.float64).reshape(count)
        except (TypeError, ValueError):
            factors = np.array([factor if isinstance(factor, Real) else np.nan for factor in given])
        if len(bad := np.flatnonzero(~((factors >= 0) & (factors < np.inf)))):
            raise InputError(
                f"schedule must return a finite number, 0 or more, but for t = {first + bad[0]} it gave "
                f"{given[bad[0]]!r}."
            )
        return factors

    def without_code(self) -> Rule:
        """This rule, or a description of it if it holds a user's code, which can't be saved."""
        if type(self).__module__ in (_BUILT_IN, __name__) and isinstance(self.schedule, str):
            return self
        common = {field.name: getattr(self, field.name) for field in fields(Rule)}
        if isinstance(self.schedule, str):
            return Described(**common, description=self.label)
        common["schedule"] = "constant"
        return Described(**common, description=f"{self.label} with its own schedule")

    def record(self) -> dict[str, Any]:
        """Its name and options as plain data. ``SAVED_RULES[name](**options)`` reads them back."""
        rule = self.without_code()
        return {"name": rule.name, **asdict(replace(rule, start=np.asarray(rule.start).tolist()))}

    def __init_subclass__(cls) -> None:
        if "__init__" in vars(cls):
            raise InputError(
                f"{cls.__name__} needs no __init__. Declare each option in the class, as in `beta: float = 0.9`, and "
                "keep what changes in m and v."
            )
        if "update" in vars(cls):
            if len(inspect.signature(cls.update).parameters) != len(inspect.signature(Rule.update).parameters):
                raise InputError(f"{cls.__name__}'s method must be declared as update(self, g, m, v, lr, t).")
            # What was true of a parent's formula says nothing of a new one.
            for trait in ("formula", "idle_without_gradient", "linear", "counts_updates", "step_share", "stable_rate"):
                setattr(cls, trait, vars(cls).get(trait, vars(Rule)[trait]))

    def __new__(cls, *values: Any, **options: Any) -> Self:
        if "__dataclass_fields__" not in vars(cls):
            dataclass(frozen=True, kw_only=True)(cls)  # so that a user's subclass needs no decorator
        return super().__new__(cls, **options)

    @classmethod
    def _advice(cls, name: str, meant: str, value: object) -> str:
        if hasattr(cls, name):
            return f"To make it one, give it a type in the class: `{name}: float = {value!r}`."
        if meant == "beta" and not hasattr(cls, meant):
            return f"Write Momentum(beta={value!r})."
        return super()._advice(name, meant, value)

    def __post_init__(self) -> None:
        self._require("lr", self.lr == "auto" or _within(self.lr, 0, math.inf), 'a positive number or "auto"')
        self._require("batch_size", self.batch_size is None or _counts(self.batch_size, 1), "1 or more, or None")
        named = isinstance(self.schedule, str) and self.schedule in SCHEDULES
        self._require("schedule", named or callable(self.schedule), '"constant", "sqrt" or a function of t')
        self._require("epochs", _counts(self.epochs, 0), "a whole number")
        self._require("step_tol", not self.step_tol or _within(self.step_tol, 0, math.inf), "a positive number")
        self._require("seed", _counts(self.seed, 0), "a whole number, 0 or more")
        for option, value in vars(self).items():
            if option in ("scale", "shuffle", "nesterov"):
                self._require(option, isinstance(value, Integral | np.bool_) and value in (0, 1), "True or False")
            if option in ("beta", "beta1", "beta2", "rho", "eps") and not self.is_custom:
                self._require(option, value == 0 or _within(value, 0, 1), "at least 0 and below 1")

    def _require(self, option: str, holds: bool, rule: str) -> None:
        if not holds:
            raise InputError(f"{type(self).__name__}'s {option} must be {rule}, not {getattr(self, option)!r}.")


def checked_update(rule: Rule, g: Array, m: Values, v: Values, lr: float, t: int, has_l1: bool = False) -> Update:
    """``rule.update``, refusing a result of the wrong form."""
    try:
        result = rule.update(g, m, v, lr, t)
    except FrozenInstanceError:
        raise InputError(f"{rule.label}'s update can't write to self. Keep what changes in m and v.") from None
    if not (isinstance(result, tuple) and len(result) in (3, 4)):
        raise InputError(f"{rule.label}'s update must end with `return step, m, v`.")
    if getattr(result[0], "shape", None) != g.shape:
        raise InputError(f"{rule.label}'s step must have the gradient's shape, {g.shape}, not {np.shape(result[0])}.")
    if has_l1 and len(result) < 4:
        raise InputError(
            f"With an L1 penalty, {rule.label}'s update must return a fourth value: the size of the step that a steady "
            "gradient of 1 would cause. For plain gradient descent that is lr."
        )
    return result


def _within(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and low < float(value) < high


def _counts(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and int(value) >= least


@dataclass(frozen=True, kw_only=True)
class Described(Rule):
    """What a saved model keeps of a rule or a schedule that was its user's own code. It can't be run."""

    description: str

    @property
    def label(self) -> str:
        return self.description
