"""What absorbed categories take from a problem before it is solved: rows without an optimum, and aliased columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gradfit.engine.arrays import Array, namespace, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.dataset import TermColumns
from gradfit.engine.losses import Loss
from gradfit.engine.objective.problem import Problem
from gradfit.engine.sources.base import Source
from gradfit.errors import InputError
from gradfit.model.inference.fixed_effects import Levels
from gradfit.model.inference.separated_rows import reweighted
from gradfit.model.inference.weights import row_weights
from gradfit.output.wording import counted, shown

_CERTAIN = 30.0  # a move of this size in a score leaves a chance of 1e-13
_MAX_ROUNDS = 40  # the solver reports any separation that is left
_BYTES_PER_ROW = 8  # of the graph of two terms, as a share of the spare memory
_FEW_LEVELS, _SAMPLE_ROWS = 64, 4_000
_ROUNDING = 1e-12  # of a sum of squares


@dataclass(frozen=True, eq=False)
class LeftOut:
    """The problem without the rows whose effects have no optimum, and without some ``aliased`` columns.

    ``effects`` (levels,) moves the rows that were left out toward their limit, and no other row.
    """

    problem: Problem
    effects: Array
    notes: tuple[str, ...] = ()
    aliased: tuple[str, ...] = ()

    def completed(self, parameters: Array) -> Array:
        """With effects that predict those rows' limit."""
        parameters = parameters.copy()
        parameters[:, parameters.shape[1] - len(self.effects) :] += self.effects
        return parameters


def left_out(problem: Problem, terms: Sequence[TermColumns]) -> LeftOut:
    """What the absorbed terms take from the problem before it is solved. Without any, that is nothing."""
    if not (levels := Levels.among(terms)):
        return LeftOut(problem, np.empty(0))
    left = _without_separated_groups(problem, levels)
    problem, aliased = _without_explained_columns(left.problem, levels)
    free, spans_constant = problem.objective.free.copy(), problem.intercept
    for term in levels.terms:
        # A term's levels sum to a constant. Holding one at 0 spares the solver the passes that would find that out.
        if (own := free[1:][term.columns]).any():
            own[own.argmax()], spans_constant = not spans_constant, True
    return replace(left, problem=replace(problem, objective=replace(problem.objective, free=free)), aliased=aliased)


def _without_separated_groups(problem: Problem, levels: Levels) -> LeftOut:
    """Leave out the rows that the effects can fit ever better, such as those of a group whose counts are all 0.

    That may leave another group with one outcome only, so it is repeated until neither search finds more.
    """
    objective, effects = problem.objective, np.zeros(levels.count)
    source, loss, failures = objective.source, objective.loss, 0
    if not loss.can_escape:
        return LeftOut(problem, effects)
    if loss.is_multiclass:
        raise InputError("Fixed effects need a loss with one score. For softmax, move the category before the bar.")
    for search in (_single_groups, _pairs_of_groups) * _MAX_ROUNDS:
        direction = search(source, levels, loss)
        failures = 0 if direction.any() else failures + 1
        if failures == 2:
            break
        if not failures:
            source = source.transform(_without_moved, levels, direction)
            # A row that was left out earlier must keep its side, whatever this direction does to it.
            effects = (1 + len(levels.terms) * abs(direction).max()) * effects + direction
    if not effects.any():
        return LeftOut(problem, effects)
    if (rest := reweighted(problem, source)) is None:
        names = " or ".join(shown(term.name) for term in levels.terms)
        raise InputError(f"The target never varies within a group of {names}, so the effects leave nothing to fit.")

    free = objective.free.copy()
    free[1 + levels.first :] &= source.reduce(_has_rows, levels) > 0
    emptied = zip(levels.terms, levels.by_term((objective.free & ~free)[1 + levels.first :]), strict=True)
    groups = [f"{counted(int(part.sum()), 'group')} of {shown(term.name)}" for term, part in emptied if part.any()]
    rows = counted(problem.targets.weighted_rows - rest.targets.weighted_rows, "row")
    outcome = "has one outcome only" if loss.gives_probabilities else "is always 0"
    note = f"Left out {rows} whose fixed effects have no optimum, because the target {outcome} there."
    note += f" They include all of {' and '.join(groups)}." * bool(groups)
    return LeftOut(replace(rest, objective=replace(rest.objective, free=free)), _CERTAIN * effects, (note,))


def _single_groups(source: Source, levels: Levels, loss: Loss) -> Array:
    """1 for each level whose effect can rise for ever and harm no row, and −1 for each that can fall."""
    rise_harms, fall_harms = source.reduce(_harm_counts, levels, loss)
    return 1.0 * (rise_harms == 0) - (fall_harms == 0)


def _pairs_of_groups(source: Source, levels: Levels, loss: Loss) -> Array:
    """A direction in which the two largest terms' effects run off together, such as a firm's and its workers'.

    Call a level's height its move in the first term, and minus its move in the second. Each row then says that one
    height is at most another, which is an edge of a graph. The rows between its strong components can be separated.
    """
    heights = np.zeros(levels.count)
    if len(levels.terms) < 2 or source.rows * _BYTES_PER_ROW > source.spare_bytes:
        return heights
    from scipy.sparse import csgraph, csr_array

    sizes = [len(part) for part in levels.by_term(heights)]
    second, first = np.argsort(sizes)[-2:].tolist()
    low, high = np.hstack(source.reduce(_edges, levels, first, second, loss))
    graph = csr_array((np.ones(len(low)), (low, high)), (levels.count, levels.count))
    count, component = csgraph.connected_components(graph, connection="strong")
    between = component[low] != component[high]
    if not between.any():
        return heights
    low, high, main = component[low[between]], component[high[between]], np.bincount(component).argmax()
    # The largest component stays where it is. Those above it are raised, and the others are lowered.
    above, height = np.zeros(count, bool), np.zeros(count)
    above[component[csgraph.breadth_first_order(graph, (component == main).argmax(), return_predecessors=False)]] = True
    raises = above[high] & (high != main)
    while (wrong := height[low] >= height[high]).any():
        np.maximum.at(height, high[wrong & raises], height[low[wrong & raises]] + 1)
        np.minimum.at(height, low[wrong & ~raises], height[high[wrong & ~raises]] - 1)
    heights = height[component]
    levels.by_term(heights)[second] *= -1
    return heights


def _harmed(block: Block, loss: Loss) -> list[Array]:
    """The rows with weight that would be fitted worse if their score rose for ever, and those if it fell."""
    y, used = to_host(block.y), to_host(row_weights(block) > 0)
    return [used & (loss.margins(np.full((1, block.rows), sign), y) < 0).any(axis=0) for sign in (1.0, -1.0)]


def _harm_counts(block: Block, levels: Levels, loss: Loss) -> Array:
    found = levels.of(block)
    return np.array([levels.totals(found, rows) for rows in _harmed(block, loss)])


def _edges(block: Block, levels: Levels, first: int, second: int, loss: Loss) -> list[Array]:
    """(2, edges), from the lower level to the higher. A sorted panel's repeats are left out."""
    ends, (by_rise, by_fall) = levels.of(block)[[first, second]], _harmed(block, loss)
    edges = np.hstack([ends.compress(by_rise, axis=1), ends[::-1].compress(by_fall, axis=1)])
    return [edges.compress(np.diff(edges, prepend=-1).any(axis=0), axis=1)]


def _without_moved(block: Block, levels: Levels, direction: Array) -> Block:
    kept = sum(direction[each] for each in levels.of(block)) == 0
    return replace(block, weights=row_weights(block) * namespace(block.y).asarray(kept))


def _has_rows(block: Block, levels: Levels) -> Array:
    return levels.totals(levels.of(block), to_host(row_weights(block) > 0))


def _without_explained_columns(problem: Problem, levels: Levels) -> tuple[Problem, tuple[str, ...]]:
    """Hold at 0 the columns that are constant within each group of an absorbed term, and name them.

    The solver finds them when it solves exactly, which it can't do for more than one large term.
    """
    objective = problem.objective
    sizes = [term.columns.stop - term.columns.start for term in levels.terms]
    large = [index for index, size in enumerate(sizes) if size > _FEW_LEVELS]
    if len(large) < 2:
        return problem, ()
    rows = objective.source.rows
    sample = objective.source.take(np.unique(np.random.default_rng(0).integers(rows, size=_SAMPLE_ROWS)))
    free = objective.free.copy()
    for index in large:
        # Most columns show in a few rows that they vary.
        columns = np.flatnonzero(free[1 : 1 + levels.first])
        columns = columns[_have_no_spread(*_group_sums(Tile(sample, objective.scaling, False), levels, index, columns))]
        batches = -(-len(columns) * levels.count * 64 // objective.source.spare_bytes)
        for part in np.array_split(columns, batches) if batches else ():
            sums = objective.over_tiles(_group_sums, levels, index, part, result_size=len(part) * levels.count)
            free[1 + part[_have_no_spread(*sums)]] = False
    names = tuple(problem.names[place - 1] for place in np.flatnonzero(objective.free & ~free).tolist())
    return replace(problem, objective=replace(objective, free=free)), names


def _group_sums(tile: Tile, levels: Levels, term: int, columns: Array) -> tuple[Array, Array, Array]:
    """Each group's number of rows, each column's sum in each group, and each column's sum of squares."""
    used, size = to_host(row_weights(tile.block) > 0), levels.terms[term].columns
    groups = levels.of(tile.block)[term][used] - (size.start - levels.first)
    values = to_host(tile.of_columns(columns).to_dense())[used, 1:].T
    counts, *sums = (np.bincount(groups, each, size.stop - size.start) for each in (None, *values))
    return counts, np.reshape(sums, (len(columns), len(counts))), (values * values).sum(axis=1)


def _have_no_spread(counts: Array, sums: Array, squares: Array) -> Array:
    return squares - (sums * sums) @ (1 / np.maximum(counts, 1)) <= _ROUNDING * squares
