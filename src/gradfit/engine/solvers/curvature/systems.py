"""The quickest way to solve with a Hessian of many parameters."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from gradfit.engine.arrays import Array
from gradfit.engine.objective.curvature import Hessian
from gradfit.engine.solvers.curvature.newton_system import NewtonSystem
from gradfit.engine.solvers.curvature.partition import EXACT_PARAMETERS

if TYPE_CHECKING:
    from gradfit.engine.solvers.curvature.sparse_schur import SparseSchurSystem

System: TypeAlias = "NewtonSystem | SparseSchurSystem"


def newton_system(hessian: Hessian, levels: Array) -> System:
    """``levels`` is what ``largest_category`` gave."""
    objective = hessian.objective
    needs_iterations = objective.free.sum() - len(levels) > EXACT_PARAMETERS
    if len(levels) and objective.precedence is not None and (objective.large or needs_iterations):
        from gradfit.engine.solvers.curvature.sparse_schur import sparse_system  # small fits do without Numba

        if system := sparse_system(hessian, levels):
            return system
    return NewtonSystem(hessian, levels)
