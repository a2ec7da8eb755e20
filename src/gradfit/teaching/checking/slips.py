"""The slips that students make, each as the formula that it amounts to.

A slip is named only if its formula reproduces the student's numbers, up to one constant factor.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.rule_base import Update, Values
from gradfit.engine.rules import GD, Adagrad, Adam, Momentum, RMSProp, Rule
from gradfit.teaching.checking.exercise import Exercise

# From the rows, the parameters before a step, and those after it.
Gradient = Callable[[Exercise, Array, Array], Array]


@dataclass(frozen=True)
class Slip:
    """``line`` is the code that would be right. A convention is no mistake: it only rescales the learning rate."""

    cause: str
    explanation: str
    line: str
    is_convention: bool = False


def right_gradient(rows: Exercise, theta: Array, after: Array) -> Array:
    return rows.gradient(theta)


def gradient_line(exercise: Exercise) -> str:
    return f"gradient = A.T @ ({_prediction(exercise)} - y) / len(y)"


def loss_line(exercise: Exercise) -> str:
    if exercise.loss.classifies:
        return f"p = {_prediction(exercise)}; loss = -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))"
    return "loss = np.mean((A @ theta - y) ** 2) / 2"


def _prediction(exercise: Exercise) -> str:
    return "1 / (1 + np.exp(-A @ theta))" if exercise.loss.classifies else "A @ theta"


def broadcast(exercise: Exercise) -> Slip:
    n = len(exercise.y)
    return Slip(
        "broadcast",
        f"An array of shape ({n}, 1) met one of shape ({n},). NumPy broadcasts them to ({n}, {n}), so every prediction "
        "was compared with every target. Give both the same shape.",
        f"error = ({_prediction(exercise)}).ravel() - y.ravel()",
    )


def forgotten_intercept(exercise: Exercise) -> Slip:
    return Slip(
        "intercept",
        "The intercept is forgotten. It is theta[0], and belongs to A's column of ones. It is part of every "
        "prediction, and its gradient is the mean error.",
        gradient_line(exercise),
    )


def gradient_slips(exercise: Exercise) -> list[tuple[Slip, Gradient]]:
    line, others = gradient_line(exercise), np.arange(exercise.A.shape[1]) > 0

    def by_errors(errors: Callable[[Exercise, Array], Array]) -> Gradient:
        return lambda rows, theta, _: rows.averaged(errors(rows, theta))

    squared = Slip(
        "squared_residual",
        "The error is squared in the gradient. The loss has the square, but differentiating it leaves the error "
        "itself, with its sign.",
        line,
    )
    absolute = Slip("absolute_residual", "The error has lost its sign, which says which way to step.", line)
    bare = Slip("missing_feature", "Each error must be multiplied by its row's x before the mean is taken.", line)
    slips: list[tuple[Slip, Gradient]] = [
        (squared, by_errors(lambda rows, theta: rows.errors(theta) ** 2)),
        (broadcast(exercise), by_errors(lambda rows, theta: rows.predictions(theta) - rows.y.mean())),
        (broadcast(exercise), by_errors(lambda rows, theta: rows.predictions(theta).mean() - rows.y)),
        (absolute, by_errors(lambda rows, theta: abs(rows.errors(theta)))),
        (bare, lambda rows, theta, _: np.full(len(theta), rows.errors(theta).mean())),
    ]
    if exercise.intercept:
        slips += [
            (forgotten_intercept(exercise), lambda rows, theta, _: rows.gradient(theta) * others),
            (forgotten_intercept(exercise), lambda rows, theta, _: rows.gradient(theta * others)),
            (forgotten_intercept(exercise), lambda rows, theta, _: rows.gradient(theta * others) * others),
        ]
    if not exercise.loss.classifies:
        return slips
    linear = Slip(
        "sigmoid",
        "The sigmoid is missing: the prediction is the score itself, and not a probability. (If you meant squared "
        'loss, give check loss="squared".)',
        line,
    )
    mirrored = Slip("sigmoid_sign", "The sigmoid has exp(z) where it needs exp(-z).", line)
    chained = Slip(
        "sigmoid_derivative",
        "The error is multiplied by the sigmoid's derivative, p * (1 - p). With the logistic loss that factor cancels.",
        line,
    )
    rounded = Slip("rounded", "The prediction is rounded to a class. The gradient needs the probability.", line)
    signed = Slip("labels", "This formula needs classes 0 and 1, but y holds -1 and 1.", "y = (y + 1) / 2")
    return [
        (linear, by_errors(lambda rows, theta: rows.A @ theta - rows.given_y)),
        (mirrored, by_errors(lambda rows, theta: rows.errors(-theta))),
        (
            chained,
            by_errors(lambda rows, theta: rows.errors(theta) * rows.predictions(theta) * rows.predictions(-theta)),
        ),
        (rounded, by_errors(lambda rows, theta: (rows.A @ theta >= 0) - rows.y)),
        (rounded, by_errors(lambda rows, theta: (rows.A @ theta > 0) - rows.y)),
        (signed, by_errors(lambda rows, theta: rows.predictions(theta) - rows.given_y)),
        *slips,
    ]


def ordering_slips(exercise: Exercise) -> list[tuple[Slip, Gradient]]:
    """Updating one parameter before the next one's gradient is found, in each of the usual orders."""
    slip = Slip(
        "not_simultaneous",
        "One parameter is updated before the next one's gradient is found, so that gradient is taken at another point. "
        "Find the whole gradient first, and then update all the parameters together.",
        f"{gradient_line(exercise)}; theta = theta - lr * gradient",
    )

    def in_turn(turns: Array) -> Gradient:
        def gradient(rows: Exercise, theta: Array, after: Array) -> Array:
            parts = (rows.gradient(np.where(turns < turn, after, theta)) * (turns == turn) for turn in set(turns))
            return sum(parts, np.zeros(len(theta)))

        return gradient

    places = np.arange(exercise.A.shape[1])
    orders = places > 0, places == 0, places, -places, np.roll(places, 1)
    return [(slip, in_turn(order)) for order in orders]


class _AdagradWithoutSum(Adagrad):
    def update(self, g: Values, m: Values, v: Values, lr: float, t: float) -> Update:
        return super().update(g, m, 0.0, lr, t)


class _AdagradWithoutRoot(Adagrad):
    def update(self, g: Values, m: Values, v: Values, lr: float, t: float) -> Update:
        return -lr * g / (v + g * g + self.eps), m, v + g * g


class _AdagradWithOneSum(Adagrad):
    def update(self, g: Values, m: Values, v: Values, lr: float, t: float) -> Update:
        return super().update(g, m, v + np.sum(g * g) - g * g, lr, t)


class _RMSPropWithoutRoot(RMSProp):
    def update(self, g: Values, m: Values, v: Values, lr: float, t: float) -> Update:
        v = super().update(g, m, v, lr, t)[2]
        return -lr * g / (v + self.eps), m, v


class _AdamWithoutCorrection(Adam):
    def update(self, g: Values, m: Values, v: Values, lr: float, t: float) -> Update:
        return super().update(g, m, v, lr, np.inf)


_ADAGRAD = "v = v + g**2; theta = theta - lr * g / (np.sqrt(v) + eps)"
_NO_ROOT = "The step is divided by v, and not by its square root."
_NO_SUM = "The step is divided by this gradient alone. Adagrad keeps the sum of all the squared gradients so far."
_ONE_SUM = "All the parameters share one sum of squared gradients. Adagrad keeps one for each."
_NO_MEMORY = "These are the steps of plain gradient descent: the velocity isn't carried from one step to the next."
_NO_CORRECTION = "The bias correction is missing. m and v start at 0, so their first values are too small."

# For each optimizer, its slips and the rules that they amount to.
RULE_SLIPS: dict[str, list[tuple[Slip, type[Rule]]]] = {
    "momentum": [(Slip("no_momentum", _NO_MEMORY, "m = beta * m + g; theta = theta - lr * m"), GD)],
    "adagrad": [
        (Slip("no_accumulation", _NO_SUM, _ADAGRAD), _AdagradWithoutSum),
        (Slip("no_root", _NO_ROOT, _ADAGRAD), _AdagradWithoutRoot),
        (Slip("shared_sum", _ONE_SUM, _ADAGRAD), _AdagradWithOneSum),
    ],
    "rmsprop": [(Slip("no_root", _NO_ROOT, "theta = theta - lr * g / (np.sqrt(v) + eps)"), _RMSPropWithoutRoot)],
    "adam": [
        (
            Slip("no_bias_correction", _NO_CORRECTION, "m_hat = m / (1 - beta1**t); v_hat = v / (1 - beta2**t)"),
            _AdamWithoutCorrection,
        )
    ],
}


def factor_slip(exercise: Exercise, factor: float, what: str, rule: Rule, line: str) -> Slip:
    """For a gradient, a step or a loss (``what``) that is a constant multiple of the right one."""
    n = min(rule.batch_size or len(exercise.y), len(exercise.y))
    if factor < 0:
        advice = "The error is the prediction minus y, and the gradient is subtracted from the parameters."
        return Slip("sign", f"The sign of your {what} is wrong, so the run climbs. {advice}", line)
    half = "" if exercise.loss.classifies else "the squared error has no 1/2 in front, so its derivative keeps the 2"
    summed = f"it is a sum over the {n:,} rows, where gradfit takes their mean"
    conventions = [
        (2, "double", half),
        (n, "sum", summed),
        (2 * n, "sum", half and f"{summed}, and {half}"),
        (n / 2, "sum", half and f"{summed}, and it is halved"),
    ]
    if isinstance(rule, Momentum) and what == "step":
        conventions.append((1 - rule.beta, "averaged_momentum", "the velocity takes (1 - beta) times the gradient"))
    for multiple, cause, reason in conventions:
        if reason and np.isclose(factor, multiple, rtol=2e-3):
            effect = f"It is the same as a learning rate {multiple:g} times as large"
            if rule.stable_rate(1.0) and multiple > 1:
                effect += f", so the largest stable rate is {multiple:g} times smaller"
            if what == "loss":
                effect = "The gradient is that of gradfit's loss, so the steps and the optimum are the same"
            text = (
                f"Your {what} is {multiple:g} times gradfit's, because {reason}. That is a convention, not a mistake."
            )
            return Slip(cause, f"{text} {effect}.", line, is_convention=True)
    return Slip(
        "factor", f"Your {what} is right but for a constant factor: it is {factor:.4g} times the true one.", line
    )


def common_factor(given: Array, expected: Array, tolerance: Array) -> float | None:
    """The constant c for which ``given`` is c × ``expected``, within the tolerance, if there is one."""
    clear = np.isfinite(expected) & (tolerance > 0)
    if not clear.any():
        return None
    weighted = (expected / tolerance)[clear]
    factor = float(weighted @ (given / tolerance)[clear] / (weighted @ weighted))
    fits = abs(given - factor * expected) <= tolerance * max(abs(factor), 1)
    return factor if fits.all() and abs(factor * weighted).max() > 10 * max(abs(factor), 1) else None
