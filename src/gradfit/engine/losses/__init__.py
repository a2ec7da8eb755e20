"""The losses: value, slope and curvature as functions of score and target."""

from gradfit.engine.losses.base import LogLinkLoss, Loss
from gradfit.engine.losses.classification import Logistic, Softmax, SquaredHinge
from gradfit.engine.losses.regression import Gamma, Huber, Poisson, Squared, Tweedie

LOSSES: dict[str, type[Loss]] = {
    loss.name: loss for loss in (Squared, Logistic, Softmax, Poisson, Gamma, Tweedie, Huber, SquaredHinge)
}

__all__ = [
    "LOSSES",
    "Gamma",
    "Huber",
    "LogLinkLoss",
    "Logistic",
    "Loss",
    "Poisson",
    "Softmax",
    "Squared",
    "SquaredHinge",
    "Tweedie",
]
