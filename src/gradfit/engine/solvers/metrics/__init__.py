"""The optimizer's picture of the curvature: which preconditioner, on which rows, and when to measure it again."""

import numpy as np

from gradfit.engine.objective import Objective
from gradfit.engine.solvers.metrics.base import Metric
from gradfit.engine.solvers.metrics.gram import GramMetric
from gradfit.engine.solvers.metrics.plan import Plan
from gradfit.engine.solvers.metrics.wide import WideMetric

__all__ = ["GramMetric", "Metric", "WideMetric", "first_metric"]


def first_metric(objective: Objective, tol: float, rng: np.random.Generator) -> Metric:
    plan = Plan(objective, tol)
    return WideMetric(plan, rng) if plan.starts_wide else GramMetric(plan, rng)
