"""The textbook update rules, each beside its formula.

The built-in formulas use only operators and ``np.sqrt``, so one definition serves NumPy vectors, the numbers of the
compiled loop, and a tracer's symbols.
"""

from __future__ import annotations

import difflib
import inspect
import math
from collections.abc import Callable
from dataclasses import FrozenInstanceError, asdict, dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.errors import InputError

Values: TypeAlias = float | Array  # one parameter's, or all of theirs
Update: TypeAlias = tuple[Values, ...]

SCHEDULES: dict[str, Callable[[Values], Values]] = {"constant": lambda t: 1.0, "sqrt": lambda t: 1 / np.sqrt(t + 1)}

_TINY = 1e-200  # keeps 0 / 0 away when eps is 0
_STEADY_UPDATES = 50  # enough for a memory like Momentum's to fill
_CUSTOM_STEP_SHARE = 0.02  # between those of RMSProp and Adam
# What other libraries call an option, and how it is written here.
_OTHER_NAMES = {
    **dict.fromkeys(("learning_rate", "alpha", "eta", "eta0", "rate", "step_size"), "lr"),
    **dict.fromkeys(("iterations", "iters", "max_iter", "n_iter", "num_iters", "steps"), "epochs"),
    "momentum": "beta",
    "epsilon": "eps",
    "random_state": "seed",
}


@dataclass(frozen=True)
class Rule:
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
        return all(type(self).update is not rule.update for rule in RULES.values())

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
        """This rule, or a description of it if it holds a user's code, which no file or pickle can be trusted to."""
        if type(self).__module__ == __name__ and isinstance(self.schedule, str):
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
        for name in sorted(options.keys() - vars(cls)["__dataclass_fields__"].keys()):
            raise InputError(_unknown_option(cls, name, options[name]))
        return super().__new__(cls)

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


def _unknown_option(rule: type[Rule], name: str, value: object) -> str:
    known, opening = [field.name for field in fields(rule)], f"{rule.__name__} has no option {name}."
    if hasattr(rule, name):
        return f"{opening} To make it one, give it a type in the class: `{name}: float = {value!r}`."
    meant = _OTHER_NAMES.get(name) or next(iter(difflib.get_close_matches(name, known, 1, 0.75)), name)
    if meant in known or meant == "beta":
        return f"{opening} Write {rule.__name__ if meant in known else 'Momentum'}({meant}={value!r})."
    return f"{opening} Its options are {', '.join(known)}."


def _within(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and low < float(value) < high


def _counts(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and int(value) >= least


@dataclass(frozen=True)
class GD(Rule):
    """Gradient descent: batch, stochastic (Robbins and Monro, 1951) or mini-batch, by ``batch_size``.

        θ ← θ − lr·g

    >>> gradfit.fit(X, y, optimizer=gradfit.GD(lr=0.01, batch_size=10))
    """

    name = "gd"
    formula = ("step = -lr * g",)
    idle_without_gradient = linear = True

    def update(self, g: Values, m: Values, v: Values, lr: float, t: float) -> Update:
        return -lr * g, m, v, lr

    def stable_rate(self, curvature: float, noise: float = 0.0) -> float:
        return 2 / (curvature + noise)

    @property
    def label(self) -> str:
        if self.is_custom:
            return super().label
        size = self.batch_size
        return "Batch GD" if size is None else "Stochastic GD" if size == 1 else f"Mini-batch GD ({size:,})"


@dataclass(frozen=True)
class SGD(GD):
    """Stochastic gradient descent: ``GD`` with a batch of one row."""

    batch_size: int | None = 1


@dataclass(frozen=True, kw_only=True)
class Momentum(Rule):
    """The heavy ball (Polyak, 1964), or Nesterov's look-ahead in the form of Sutskever et al. (2013).

        m ← beta·m + g
        θ ← θ − lr·m,  or with nesterov  θ ← θ − lr·(g + beta·m)

    >>> gradfit.fit(X, y, optimizer=gradfit.Momentum(beta=0.9, nesterov=True))
    """

    name = "momentum"
    formula = "m = beta * m + g", "step = -lr * m, or with nesterov -lr * (g + beta * m)"
    linear = True
    beta: float = 0.9
    nesterov: bool = False

    def update(self, g: Values, m: Values, v: Values, lr: float, t: float) -> Update:
        m = self.beta * m + g
        return -lr * (g + self.beta * m if self.nesterov else m), m, v, lr / (1 - self.beta)

    @property
    def label(self) -> str:
        return super().label.replace("Momentum", "Nesterov", self.nesterov)

    def stable_rate(self, curvature: float, noise: float = 0.0) -> float:
        reach = (1 + self.beta) / (1 + 2 * self.beta if self.nesterov else 1)
        return 2 / (curvature / reach + noise / (1 - self.beta))


@dataclass(frozen=True, kw_only=True)
class Adagrad(Rule):
    """A rate for each parameter, from its own past gradients (Duchi, Hazan and Singer, 2011).

        v ← v + g²
        θ ← θ − lr·g / (√v + eps)

    >>> gradfit.fit(X, y, optimizer=gradfit.Adagrad(lr=1, epochs=100_000, scale=False))
    """

    name = "adagrad"
    formula = "v = v + g**2", "step = -lr * g / (sqrt(v) + eps)"
    idle_without_gradient = True
    step_share = 0.5
    eps: float = 1e-10

    def update(self, g: Values, m: Values, v: Values, lr: float, t: float) -> Update:
        v = v + g * g
        rate = lr / (np.sqrt(v) + (self.eps + _TINY))
        return -rate * g, m, v, rate


@dataclass(frozen=True, kw_only=True)
class RMSProp(Rule):
    """Adagrad with a fading memory (Tieleman and Hinton, 2012).

        v ← rho·v + (1 − rho)·g²
        θ ← θ − lr·g / (√v + eps)

    >>> gradfit.fit(X, y, optimizer=gradfit.RMSProp(lr=0.1, schedule="sqrt"))
    """

    name = "rmsprop"
    formula = "v = rho * v + (1 - rho) * g**2", "step = -lr * g / (sqrt(v) + eps)"
    step_share = 0.005
    rho: float = 0.9
    eps: float = 1e-8

    def update(self, g: Values, m: Values, v: Values, lr: float, t: float) -> Update:
        v = self.rho * v + (1 - self.rho) * g * g
        rate = lr / (np.sqrt(v) + (self.eps + _TINY))
        return -rate * g, m, v, rate


@dataclass(frozen=True, kw_only=True)
class Adam(Rule):
    """Momentum and RMSProp together, corrected for starting at 0 (Kingma and Ba, 2015).

        m ← beta1·m + (1 − beta1)·g
        v ← beta2·v + (1 − beta2)·g²
        θ ← θ − lr · m/(1 − beta1ᵗ) / (√(v/(1 − beta2ᵗ)) + eps)

    >>> gradfit.fit(X, y, optimizer=gradfit.Adam(lr=0.1, batch_size=32))
    """

    name = "adam"
    formula = (
        "m = beta1 * m + (1 - beta1) * g",
        "v = beta2 * v + (1 - beta2) * g**2",
        "step = -lr * m / (1 - beta1**t) / (sqrt(v / (1 - beta2**t)) + eps)",
    )
    counts_updates = True
    step_share = 0.05
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8

    def update(self, g: Values, m: Values, v: Values, lr: float, t: float) -> Update:
        m = self.beta1 * m + (1 - self.beta1) * g
        v = self.beta2 * v + (1 - self.beta2) * g * g
        rate = lr / (np.sqrt(v * (1 / (1 - self.beta2**t))) + (self.eps + _TINY))
        return rate * m * (-1 / (1 - self.beta1**t)), m, v, rate


@dataclass(frozen=True, kw_only=True)
class Described(Rule):
    """What a saved model keeps of a rule or a schedule that was its user's own code. It can't be run."""

    description: str

    @property
    def label(self) -> str:
        return self.description


RULES: dict[str, type[Rule]] = {rule.name: rule for rule in (GD, Momentum, Adagrad, RMSProp, Adam)}
SAVED_RULES: dict[str, type[Rule]] = {**RULES, Described.name: Described}
NAMED_RULES: dict[str, Rule] = {
    "batch": GD(),
    "sgd": SGD(),
    "minibatch": GD(batch_size=10),
    "nesterov": Momentum(nesterov=True),
    **{name: rule() for name, rule in RULES.items()},
}
