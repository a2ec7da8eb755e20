"""Naming the columns that a fit held at 0 because they repeat earlier ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gradfit.engine.arrays import EPSILON, Array, to_host
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.losses import Squared
from gradfit.engine.objective import Objective
from gradfit.engine.objective.curvature import Hessian, UnitCurvature
from gradfit.engine.solvers.curvature.dual_point import DualPoint
from gradfit.engine.solvers.curvature.exact_block import ExactBlock
from gradfit.engine.solvers.curvature.partition import Partition
from gradfit.engine.solvers.state import Gram

_CLEAR_MOVE = 1e-6  # of a typical value; an aliased direction moves no row by this much
_SWAMPED_SHARE = 0.1  # of the rows. If more move along an aliased direction, a few huge rows have hidden them

NONE_ALIASED = np.empty(0, np.intp), False


def aliased_columns(objective: Objective, evidence: Gram | Callable[[], DualPoint], theta: Array) -> tuple[Array, bool]:
    """Their columns of theta, and whether they only seem aliased because huge rows swamp the rest."""
    if not objective.penalty.is_smooth:
        return NONE_ALIASED
    held = np.empty(0, np.intp)
    if isinstance(evidence, Gram):
        factor, rows, partition = evidence.factor, evidence.sample.objective, Partition(np.arange(theta.shape[1] - 1))
    elif objective.unpenalised[1:].any():
        block = evidence().block
        factor, rows, partition, held = block.factor, objective, block.partition, block.held
    else:
        return NONE_ALIASED
    dropped, null = factor.dropped, factor.null
    if len(dropped) and not (isinstance(evidence, Gram) and objective.loss.quadratic):
        # Rows that are fitted perfectly have no curvature, but their columns still differ.
        block = ExactBlock(Hessian(replace(rows, loss=Squared()), UnitCurvature(1)), partition)
        dropped, null = block.factor.dropped, block.lifted(block.factor.null)[:, 0]
    if not len(dropped) + len(held):
        return NONE_ALIASED
    columns = np.union1d(held, np.concatenate([[0], partition.columns + 1])[dropped])
    columns = columns[columns > 0]
    moved = rows.over_tiles(_rows_moved, null, vectors=len(null)).max() if len(dropped) and len(columns) else 0
    if not isinstance(evidence, Gram):
        columns = columns[~theta[:, columns].any(axis=0)]  # a cheaper method may have shared their effect out
    return columns, bool(moved > _SWAMPED_SHARE * rows.source.rows)


def _rows_moved(tile: Tile, null: Array) -> Array:
    moved = abs(to_host(tile.dot(null))) > (abs(null) @ (_CLEAR_MOVE + 16 * EPSILON * tile.scaling.remoteness))[:, None]
    return (moved if tile.weights is None else moved & to_host(tile.weights > 0)).sum(axis=1)
