"""The textbook update rules, each beside its formula.

``update`` moves one parameter. It takes the gradient g, two numbers of state m and v (0 at first), the rate lr, the
number t of this update (from 1) and the rule's ``constants``. It returns the step, the new m and v, and the step that
a steady unit gradient would cause, which is what the proximal step of an L1 penalty shrinks by.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Literal

from gradfit.errors import InputError

Update = tuple[float, float, float, float]
Constants = tuple[float, float, float]


@dataclass(frozen=True)
class Rule:
    """The options that every textbook optimizer takes.

    lr:          the learning rate. "auto" sets it from the curvature, and halves it and restarts if it diverges.
    batch_size:  None for all the rows, 1 for stochastic descent, k for mini-batches.
    schedule:    "constant", or "sqrt" for lr / √(t + 1), where t counts the updates already made.
    epochs:      passes over the data. A run also stops on reaching ``tol``, unless that is 0.
    start:       [intercept, *coef] in the data's units, or "random". Zeros by default.
    scale:       descend on columns with mean 0 and standard deviation 1. Results are in the data's units either way.
    step_tol:    stop after a step whose absolute values sum to less than this.
    shuffle:     visit the rows in a new order each epoch.
    seed:        for that order and for a random start.
    """

    name: ClassVar[str]
    idle_without_gradient: ClassVar[bool] = False  # whether a zero gradient leaves parameter and state alone
    linear: ClassVar[bool] = False  # whether the step is linear in the gradients
    counts_updates: ClassVar[bool] = False  # whether it depends on t
    step_share: ClassVar[float | None] = None  # for rules whose rate is a step length: its share of the way down

    lr: float | Literal["auto"] = "auto"
    batch_size: int | None = None
    schedule: Literal["constant", "sqrt"] = "constant"
    epochs: int = 1500
    start: Any = None
    scale: bool = True
    step_tol: float | None = None
    shuffle: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        self._require("lr", self.lr == "auto" or _within(self.lr, 0, math.inf), 'a positive number or "auto"')
        self._require("batch_size", self.batch_size is None or _counts(self.batch_size, 1), "1 or more, or None")
        self._require("schedule", self.schedule in ("constant", "sqrt"), '"constant" or "sqrt"')
        self._require("epochs", _counts(self.epochs, 0), "a whole number")
        self._require("step_tol", not self.step_tol or _within(self.step_tol, 0, math.inf), "a positive number")
        self._require("seed", _counts(self.seed, 0), "a whole number, 0 or more")
        for option, value in vars(self).items():
            if option in ("beta", "beta1", "beta2", "rho", "eps"):
                self._require(option, value == 0 or _within(value, 0, 1), "at least 0 and below 1")

    def _require(self, option: str, holds: bool, rule: str) -> None:
        if not holds:
            raise InputError(f"{type(self).__name__}'s {option} must be {rule}, not {getattr(self, option)!r}.")

    @staticmethod
    def update(g: float, m: float, v: float, lr: float, t: float, constants: Constants) -> Update:
        raise NotImplementedError

    @property
    def constants(self) -> Constants:
        return 0.0, 0.0, 0.0

    def stable_rate(self, curvature: float, noise: float = 0.0) -> float | None:
        """The largest rate that converges on a quadratic with this curvature, or None if steps are bounded anyway.

        ``noise`` is the further curvature that an unlucky mini-batch can have.
        """
        return None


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
    idle_without_gradient = linear = True

    @staticmethod
    def update(g: float, m: float, v: float, lr: float, t: float, constants: Constants) -> Update:
        return -lr * g, m, v, lr

    def stable_rate(self, curvature: float, noise: float = 0.0) -> float:
        return 2 / (curvature + noise)


@dataclass(frozen=True, kw_only=True)
class Momentum(Rule):
    """The heavy ball (Polyak, 1964), or Nesterov's look-ahead in the form of Sutskever et al. (2013).

        m ← beta·m + g
        θ ← θ − lr·m,  or with nesterov  θ ← θ − lr·(g + beta·m)

    >>> gradfit.fit(X, y, optimizer=gradfit.Momentum(beta=0.9, nesterov=True))
    """

    name = "momentum"
    linear = True
    beta: float = 0.9
    nesterov: bool = False

    @staticmethod
    def update(g: float, m: float, v: float, lr: float, t: float, constants: Constants) -> Update:
        beta, nesterov, _ = constants
        m = beta * m + g
        return -lr * (g + beta * m if nesterov else m), m, v, lr / (1 - beta)

    @property
    def constants(self) -> Constants:
        return float(self.beta), float(self.nesterov), 0.0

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
    idle_without_gradient = True
    step_share = 0.5
    eps: float = 1e-10

    @staticmethod
    def update(g: float, m: float, v: float, lr: float, t: float, constants: Constants) -> Update:
        v = v + g * g
        rate = lr / (math.sqrt(v) + constants[0])
        return -rate * g, m, v, rate

    @property
    def constants(self) -> Constants:
        return max(float(self.eps), 1e-200), 0.0, 0.0


@dataclass(frozen=True, kw_only=True)
class RMSProp(Rule):
    """Adagrad with a fading memory (Tieleman and Hinton, 2012).

        v ← rho·v + (1 − rho)·g²
        θ ← θ − lr·g / (√v + eps)

    >>> gradfit.fit(X, y, optimizer=gradfit.RMSProp(lr=0.1, schedule="sqrt"))
    """

    name = "rmsprop"
    step_share = 0.005
    rho: float = 0.9
    eps: float = 1e-8

    @staticmethod
    def update(g: float, m: float, v: float, lr: float, t: float, constants: Constants) -> Update:
        rho, eps, _ = constants
        v = rho * v + (1 - rho) * g * g
        rate = lr / (math.sqrt(v) + eps)
        return -rate * g, m, v, rate

    @property
    def constants(self) -> Constants:
        return float(self.rho), max(float(self.eps), 1e-200), 0.0


@dataclass(frozen=True, kw_only=True)
class Adam(Rule):
    """Momentum and RMSProp together, corrected for starting at 0 (Kingma and Ba, 2015).

        m ← beta1·m + (1 − beta1)·g
        v ← beta2·v + (1 − beta2)·g²
        θ ← θ − lr · m/(1 − beta1ᵗ) / (√(v/(1 − beta2ᵗ)) + eps)

    >>> gradfit.fit(X, y, optimizer=gradfit.Adam(lr=0.1, batch_size=32))
    """

    name = "adam"
    counts_updates = True
    step_share = 0.05
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8

    @staticmethod
    def update(g: float, m: float, v: float, lr: float, t: float, constants: Constants) -> Update:
        beta1, beta2, eps = constants
        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g * g
        rate = lr / (math.sqrt(v * (1 / (1 - beta2**t))) + eps)
        return -rate * m * (1 / (1 - beta1**t)), m, v, rate

    @property
    def constants(self) -> Constants:
        return float(self.beta1), float(self.beta2), max(float(self.eps), 1e-200)


RULES: dict[str, type[Rule]] = {rule.name: rule for rule in (GD, Momentum, Adagrad, RMSProp, Adam)}
