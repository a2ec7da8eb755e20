"""The optimizer's picture of the curvature: which preconditioner, on which rows, and when to measure it again."""

import numpy as np

from gradfit.objective import Objective
from gradfit.optimizers.default.metrics.base import Metric
from gradfit.optimizers.default.metrics.gram import GramMetric
from gradfit.optimizers.default.metrics.plan import Plan
from gradfit.optimizers.default.metrics.wide import WideMetric

__all__ = ["GramMetric", "Metric", "WideMetric", "first_metric"]


def first_metric(objective: Objective, tol: float, rng: np.random.Generator) -> Metric:
    plan = Plan(objective, tol)
    return WideMetric(plan, rng) if plan.starts_wide else GramMetric(plan, rng)
