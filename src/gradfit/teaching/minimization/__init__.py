"""``gradfit.minimize``: a textbook optimizer on any function of a vector."""

from gradfit.teaching.minimization.driver import minimize
from gradfit.teaching.minimization.result import Minimization

__all__ = ["Minimization", "minimize"]
