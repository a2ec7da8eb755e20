"""Standard errors and likelihoods, from sums over the rows, so that they work wherever the rows live."""

from gradfit.model.inference.errors import Covariance, Errors
from gradfit.model.inference.estimate import errors_are_cheap, standard_errors
from gradfit.model.inference.likelihood import Likelihood, likelihood

__all__ = ["Covariance", "Errors", "Likelihood", "errors_are_cheap", "likelihood", "standard_errors"]
