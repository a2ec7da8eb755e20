"""The quickest way to solve with a Hessian of many parameters."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from gradfit.engine.arrays import Array
from gradfit.engine.objective.curvature import Hessian
from gradfit.engine.solvers.curvature.newton_system import NewtonSystem

if TYPE_CHECKING:
    from gradfit.engine.solvers.curvature.sparse_schur import SparseSchurSystem

System: TypeAlias = "NewtonSystem | SparseSchurSystem"


def newton_system(hessian: Hessian, levels: Array) -> System:
    """``levels`` is what ``largest_category`` gave."""
    if hessian.objective.large and len(levels):
        from gradfit.engine.solvers.curvature.sparse_schur import sparse_system  # small fits do without Numba

        if system := sparse_system(hessian, levels):
            return system
    return NewtonSystem(hessian, levels)
