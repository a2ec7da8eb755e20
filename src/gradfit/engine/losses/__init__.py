"""The losses: value, slope and curvature as functions of score and target, and all else that depends on the loss."""

from gradfit.engine.losses.base import LogLinkLoss, Loss
from gradfit.engine.losses.binomial import Logistic, Probit
from gradfit.engine.losses.classification import Softmax, SquaredHinge
from gradfit.engine.losses.negative_binomial import NegativeBinomial
from gradfit.engine.losses.regression import Gamma, Huber, Poisson, Squared, Tweedie

LOSSES: dict[str, type[Loss]] = {
    loss.name: loss
    for loss in (Squared, Logistic, Probit, Softmax, Poisson, NegativeBinomial, Gamma, Tweedie, Huber, SquaredHinge)
}

__all__ = [
    "LOSSES",
    "Gamma",
    "Huber",
    "LogLinkLoss",
    "Logistic",
    "Loss",
    "NegativeBinomial",
    "Poisson",
    "Probit",
    "Softmax",
    "Squared",
    "SquaredHinge",
    "Tweedie",
]
