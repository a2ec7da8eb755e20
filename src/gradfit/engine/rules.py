"""The textbook update rules, each beside its formula.

The built-in formulas use only operators and ``np.sqrt``, so one definition serves NumPy vectors, the numbers of the
compiled loop, and a tracer's symbols.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gradfit.engine.rule_base import SCHEDULES as SCHEDULES
from gradfit.engine.rule_base import Described, Update, Values
from gradfit.engine.rule_base import Rule as Rule

_TINY = 1e-200  # keeps 0 / 0 away when eps is 0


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


RULES: dict[str, type[Rule]] = {rule.name: rule for rule in (GD, Momentum, Adagrad, RMSProp, Adam)}
SAVED_RULES: dict[str, type[Rule]] = {**RULES, Described.name: Described}
NAMED_RULES: dict[str, Rule] = {
    "batch": GD(),
    "sgd": SGD(),
    "minibatch": GD(batch_size=10),
    "nesterov": Momentum(nesterov=True),
    **{name: rule() for name, rule in RULES.items()},
}
