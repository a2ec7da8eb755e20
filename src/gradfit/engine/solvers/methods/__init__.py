"""The step methods, and the order in which they are tried: from the quickest to the surest."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from gradfit.engine.objective import Objective
from gradfit.engine.solvers.costs import Costs
from gradfit.engine.solvers.curvature.partition import EXACT_PARAMETERS, largest_category
from gradfit.engine.solvers.methods.gram_newton import GramNewton
from gradfit.engine.solvers.methods.interior_point import InteriorPoint
from gradfit.engine.solvers.methods.lbfgs import PreconditionedLbfgs
from gradfit.engine.solvers.methods.newton_cg import NewtonCG
from gradfit.engine.solvers.state import Seed, StepMethod

if TYPE_CHECKING:
    from gradfit.engine.sources.column_store import ColumnStore

_FEW_PARAMETERS = 600  # a Gram matrix this small is quicker than eliminating a category
_FEW_UNPENALISED = 64  # parameters, which the quick methods treat like any other. The duality gap solves for them


def column_store(objective: Objective) -> ColumnStore:
    from gradfit.engine.sources.column_store import ColumnStore  # it imports Numba, which small fits do without

    return ColumnStore(objective.source, objective.scaling)


def methods_for(costs: Costs, tol: float, seed: Seed, store: ColumnStore | None = None) -> Iterator[StepMethod]:
    """Each is made only when the one before it has given up."""
    objective, outputs = costs.objective, costs.objective.loss.outputs
    penalised = np.count_nonzero(objective.unpenalised[1:]) * outputs <= _FEW_UNPENALISED
    if not objective.penalty.is_smooth:
        if costs.starts_with_gram:
            yield GramNewton(costs, tol, seed)
        if penalised:
            from gradfit.engine.solvers.methods.coordinate_descent import CoordinateDescent

            yield CoordinateDescent(objective, tol, store or column_store(objective), costs.proving)
        yield InteriorPoint(objective, tol, largest_category(objective))
        return

    if costs.starts_with_dual_descent:
        from gradfit.engine.solvers.methods.dual_descent import DualDescent

        yield DualDescent(objective, tol, seed)
    if not costs.starts_with_gram and (penalised or not costs.proving) and not costs.starts_with_row_space:
        yield PreconditionedLbfgs(costs, tol, seed)
    parameters = outputs * objective.shape[1]
    levels = largest_category(objective) if parameters > _FEW_PARAMETERS else np.empty(0, np.intp)
    mostly_levels = parameters - outputs * len(levels) <= min(EXACT_PARAMETERS, parameters / 2)
    if not mostly_levels and (costs.starts_with_gram or costs.gram_in_passes < costs.row_space_in_passes):
        yield GramNewton(costs, tol, seed)
    else:
        yield NewtonCG(objective, tol, levels)
