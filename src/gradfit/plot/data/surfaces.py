"""The numbers behind a surface, for a model's loss or for a function: its heights, its window and the paths on it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.errors import InputError
from gradfit.model.result import Model
from gradfit.plot.data.contour_grid import SHAPE, ContourGrid, Proportions, choose_window, contour_grid, even_grid
from gradfit.plot.data.loss_slice import LossSlice
from gradfit.plot.data.planes import Plane, choose_plane
from gradfit.plot.data.runs import FunctionRun, Run, destination, path_of, readable_rows, spaced, training_of
from gradfit.plot.options import View

_MOST_POINTS = 4000

Track = tuple[Array, Array]  # rows of a history, and their coordinates


@dataclass(frozen=True, eq=False)
class Surface:
    """A value over a plane, or over a line if there is one parameter.

    values:  from points (..., axes) to the loss, or to the function's value.
    window:  (axes, 2), the low and high ends.
    grid:    the contours. A line has none.
    optima:  (optima, axes).
    notes:   what a caption must say of the plane.
    """

    values: Callable[[Array], Array]
    window: Array
    grid: ContourGrid | None
    tracks: Sequence[Track]
    optima: Array
    labels: Sequence[str]
    value_label: str
    notes: Sequence[str]

    @property
    def has_equal_units(self) -> bool:
        """Whether the window was chosen so that a unit can be as long on both axes."""
        size = np.ptp(self.window, axis=1)
        return len(size) == 2 and bool(np.isclose(size[0] / size[1], SHAPE[0], rtol=1e-3))


def surface_of(
    runs: Sequence[Run], view: View, plane: Plane | None = None, proportions: Proportions | None = None
) -> Surface:
    models = [run for run in runs if isinstance(run, Model)]
    if len(models) not in (0, len(runs)) or len({run.history.path.shape[1:] for run in runs}) > 1:
        raise InputError("Runs that share a surface must be of the same model or the same function.")
    if models:
        return _model_surface(models, view, plane, proportions)
    return _function_surface([run for run in runs if not isinstance(run, Model)], view)


def _model_surface(
    models: Sequence[Model], view: View, plane: Plane | None, proportions: Proportions | None
) -> Surface:
    training_of(models[0], "surface")
    # Of several optima, as with aliased columns, show the one that a textbook run reached.
    owner = next((model for model in models if model.status == "converged"), models[0])
    plane = plane or choose_plane([owner, *(each for each in models if each is not owner)], destination(owner), view)
    loss_slice = LossSlice(owner, plane)
    lowest = loss_slice.value + training_of(owner, "surface").problem.targets.saturated
    tracks = [_track(model, path_of(model), plane.coordinates) for model in models]
    window = choose_window(loss_slice, _in_view(models, tracks), view, proportions or _proportions(models, plane))
    has_optimum = all(model.status != "no_optimum" for model in models)
    grid = None
    if len(window) == 2:
        start = float(loss_slice.excess(tracks[0][1][:1])[0])
        ceiling = 1e3 * max(start, loss_slice.value) if owner.loss_function.largest_curvature is None else np.inf
        label = f"Loss above {'the optimum' if has_optimum else 'the lowest reached'}"
        grid = contour_grid(loss_slice, window, label, ceiling)
    sampled = loss_slice.sampled
    notes = [f"Contours from a weighted sample of {sampled:,} of the {owner.rows:,} rows"] if sampled else []
    return Surface(
        lambda points: lowest + loss_slice.excess(points).clip(max=1e290),
        window,
        grid,
        tracks,
        loss_slice.centre[None][: int(has_optimum)],
        plane.labels,
        "Loss",
        [*notes, plane.caption],
    )


def _proportions(models: Sequence[Model], plane: Plane) -> Proportions:
    if not plane.absolute:
        return "equal" if len(models) == 1 else "loose"
    if any(model.status == "no_optimum" for model in models):
        return "free"
    # In the coordinates that were descended, the bowl keeps its true shape. In any others its units are unrelated.
    return "true" if plane.descended else "round"


def _function_surface(runs: Sequence[FunctionRun], view: View) -> Surface:
    function, variables = runs[0].function, runs[0].history.path.shape[1]
    found = [run.minimum for run in runs if run.minimum is not None]
    origin, basis, labels, note = _function_plane(runs, view)
    tracks = [_track(run, run.history.path, lambda path: (path - origin) @ basis.T) for run in runs]
    minima = function.minima if len(function.minima) or not found else np.array(found if variables <= 2 else found[:1])
    optima = (minima - origin) @ basis.T

    known = function.window if view.axes is None else None
    fallen = all(run.status == "no_optimum" for run in runs)
    points = np.vstack([_in_view(runs, tracks), optima])
    low, high = points.min(axis=0), points.max(axis=0)
    if known is not None and (fallen or ((low >= known[:, 0]) & (high <= known[:, 1])).all()):
        window = known.copy()
    else:
        reach = float((high - low).max()) or max(float(abs(high).max()), 1.0)
        low = np.minimum(low - 0.15 * reach, optima.min(axis=0, initial=np.inf) - 0.5 * reach)
        high = np.maximum(high + 0.15 * reach, optima.max(axis=0, initial=-np.inf) + 0.5 * reach)
        shape = SHAPE[: len(low)]
        window = (low + high)[:, None] / 2 + ((high - low) / shape).max() * shape[:, None] * (-0.5, 0.5)
    window = view.ranged(window)

    def values(points: Array) -> Array:
        return function.values(origin + points @ basis)

    name = f"f({', '.join(labels)})" if variables <= 2 else "f"
    grid = even_grid(values, window, name) if len(basis) == 2 else None
    formula = f"{name} = {function.name}" if function.name else ""
    return Surface(values, window, grid, tracks, optima, labels, name, [formula, note])


def _function_plane(runs: Sequence[FunctionRun], view: View) -> tuple[Array, Array, list[str], str]:
    """A point is origin + coordinates @ basis. Also gives the axes' labels, and a note for the caption."""
    paths = [run.history.path[spaced(readable_rows(run), 200)] for run in runs]
    variables = paths[0].shape[1]
    names = list("xy"[:variables]) if variables <= 2 else [f"x{index}" for index in range(variables)]
    end = paths[0][-1] if runs[0].minimum is None else runs[0].minimum
    if view.axes is None and variables > 2:
        basis = np.linalg.svd(np.vstack([*paths, end, end]) - end, full_matrices=False)[2][:2]
        labels = ["First principal direction", "Second principal direction"]
        return end, basis, labels, f"The principal plane of the steps, in {variables:,} variables"
    chosen = names if view.axes is None else [str(name) for name in view.axes]
    if not set(chosen) <= set(names) or len(set(chosen)) < len(chosen):
        raise InputError(f"axes must name two different variables, from {names[0]} to {names[-1]}, not {view.axes!r}.")
    basis = np.array([[name == each for each in names] for name in chosen], np.float64)
    note = "Slice with the other variables where the descent ends" * (variables > 2)
    return end * (1 - basis.sum(axis=0)), basis, chosen, note


def _track(run: Run, path: Array, coordinates: Callable[[Array], Array]) -> Track:
    """A diverged path is cut soon after it leaves any sensible window."""
    readable = readable_rows(run)
    rows = spaced(min(len(path), readable + max(1, readable // 4)), _MOST_POINTS)
    points = np.nan_to_num(coordinates(path[rows]))
    return rows, points / np.maximum(abs(points).max(axis=1, keepdims=True) / 1e150, 1)


def _in_view(runs: Sequence[Run], tracks: Sequence[Track]) -> Array:
    """The points that the window must hold. A racer that diverged must not make the others too small to see."""
    crowded = len(runs) > 1 and any(run.status != "diverged" for run in runs)
    return np.concatenate(
        [
            points[:1] if crowded and run.status == "diverged" else points[rows < readable_rows(run)]
            for run, (rows, points) in zip(runs, tracks, strict=True)
        ]
    )
