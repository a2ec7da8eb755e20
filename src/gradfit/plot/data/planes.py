"""Which two directions a surface shows, and where a path lies along them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.tile import Scaling
from gradfit.engine.textbook.standardisation import scaling_of
from gradfit.errors import InputError
from gradfit.model.result import Model
from gradfit.plot.data.runs import path_of, readable_rows, spaced, training_of
from gradfit.plot.options import View, parameter_place
from gradfit.plot.text import shown


@dataclass(frozen=True, eq=False)
class Plane:
    """A plane through ``origin``, or a line if the model has one parameter.

    origin:    (outputs, 1 + columns) in the data's units.
    basis:     (axes, outputs, 1 + columns) orthonormal, for the columns under ``scaling``.
    absolute:  whether coordinates are the parameters themselves. Otherwise they are measured from the origin.
    follows:   whether the intercept moves with the coefficients, so as to stay at its best.
    descended: whether these are the coordinates that a textbook run took its steps in.
    """

    origin: Array
    basis: Array
    scaling: Scaling
    labels: Sequence[str]
    caption: str = ""
    absolute: bool = True
    follows: bool = False
    descended: bool = False

    @property
    def directions(self) -> Array:
        """A unit step along each axis, in the data's units."""
        return self.scaling.to_data_units(self.basis)

    def coordinates(self, parameters: Array) -> Array:
        """(..., outputs, 1 + columns) to (..., axes)."""
        with np.errstate(all="ignore"):
            scaled = self.scaling.from_data_units(parameters if self.absolute else parameters - self.origin)
            return np.tensordot(scaled, self.basis, axes=([-2, -1], [1, 2]))


def choose_plane(models: Sequence[Model], origin: Array, view: View) -> Plane:
    """In the coordinates that were descended, unless the view asks for others or the runs differ."""
    descended = {"scaled" if model.optimizer.scale else "data" for model in models if model.optimizer}
    ranged = view.x_range is not None or view.y_range is not None
    units = view.units or ("scaled" if descended == {"scaled"} and not ranged else "data")
    problem = training_of(models[0], "surface").problem
    scaling = scaling_of(problem, True) if units == "scaled" and len(problem.names) else None
    plane = _plane(models, origin, view.axes, scaling, raw=view.units == "data" or descended == {"data"})
    note = ""
    if scaling is not None:
        note = f"On scaled columns ({'mean 0, ' * problem.intercept}SD 1)" + ", as descended" * (descended == {units})
    elif "scaled" in descended and len(problem.names) and (plane.absolute or view.units):
        note = "In the data's units, though the descent was on scaled columns"
    return replace(plane, caption="\n".join(filter(None, [note, plane.caption])), descended=descended == {units})


def _plane(
    models: Sequence[Model], origin: Array, axes: Sequence[str] | None, scaling: Scaling | None, raw: bool
) -> Plane:
    """The named parameters, else the only ones, else the principal plane of the models' paths."""
    model = models[0]
    free = free_parameters(model)
    if axes is not None:
        classes = model.classes if model.classes and len(model.parameters) > 1 else ()
        places = [parameter_place(name, model.column_names, classes) for name in axes]
        if places[0] == places[1]:
            raise InputError(f"axes must name two different parameters, not {axes[0]!r} twice.")
        if not all(free[place] for place in places):
            raise InputError(f"axes names a parameter that is held at 0: {axes[bool(free[places[0]])]!r}.")
        return parameter_plane(model, origin, places, scaling)
    if not free.any():
        raise InputError("Every parameter is held at 0, so there is no surface to draw.")
    if free.sum() <= 2:
        return parameter_plane(model, origin, [tuple(place) for place in np.argwhere(free)], scaling)
    problem = training_of(model, "surface").problem
    if scaling is None and raw:
        return _principal_plane(models, origin, free, scaling_of(problem, False), "raw")
    return _principal_plane(models, origin, free, scaling or problem.objective.scaling, "scaled")


def free_parameters(model: Model) -> Array:
    objective = training_of(model, "surface").problem.objective
    return np.broadcast_to(objective.free, objective.shape)


def parameter_plane(
    model: Model, origin: Array, places: Sequence[tuple[int, int]], scaling: Scaling | None = None
) -> Plane:
    """A slice along single parameters, in the data's units unless ``scaling`` scales the columns."""
    basis = np.zeros((len(places), *origin.shape))
    for axis, place in enumerate(places):
        basis[axis][place] = 1.0
    labels = [_label(model, output, column, scaled=scaling is not None) for output, column in places]
    # With the intercept held, any two uncentred columns would pen like the same thin valley.
    follows = model.has_intercept and all(column for _, column in places)
    caption = ""
    if others := int(free_parameters(model).sum()) - len(places) - follows * len(origin):
        caption = f"Slice with the other {'parameter' if others == 1 else f'{others:,} parameters'} at the optimum"
    if follows:
        caption += "; intercept refitted" if caption else "Slice with the intercept refitted"
    columns = origin.shape[1] - 1
    return Plane(origin, basis, scaling or Scaling(np.zeros(columns), np.ones(columns)), labels, caption, True, follows)


def _label(model: Model, output: int, column: int, scaled: bool) -> str:
    label = f"Coefficient of {'scaled ' * scaled}{shown(model.column_names[column - 1])}" if column else "Intercept"
    label += " on scaled columns" * (scaled and not column)
    return label if len(model.parameters) == 1 else f"{label}, class {shown((model.classes or ())[output])}"


def _principal_plane(models: Sequence[Model], origin: Array, free: Array, scaling: Scaling, columns: str) -> Plane:
    objective = training_of(models[0], "surface").problem.objective
    runs = [model for model in models if model.status != "diverged"] or models
    offsets = np.concatenate([_travel(model, origin, scaling) for model in runs]) * free
    if len(origin) > 1:
        # Softmax can't see a shift common to the classes.
        offsets -= offsets.mean(axis=1, keepdims=True) * objective.unpenalised
    flat = offsets.reshape(len(offsets), -1) / (abs(offsets).max() or 1.0)
    _, lengths, directions = np.linalg.svd(flat, full_matrices=False)
    basis = list(directions[:2][lengths[:2] > 1e-7 * lengths[0]])
    share = (lengths[:2] @ lengths[:2]) / (lengths @ lengths) if len(basis) else 1.0
    subject = "path's" if len(models) == 1 else "paths'"
    caption = f"The {subject} principal plane: {share:.0%} of the spread in {int(free.sum()):,} parameters"
    # A path of one step is a line. The largest coefficients then give the plane its second direction.
    sizes = (abs(scaling.from_data_units(origin)) + 1e-300) * free
    sizes[:, 0] = 1e-301 * free[:, 0]
    for index in np.argsort(-sizes.ravel(), kind="stable")[:3]:
        unit = np.zeros(free.size)
        unit[index] = 1.0
        unit -= sum(direction * direction[index] for direction in basis)
        if len(basis) < 2 and unit @ unit > 1e-3:
            basis.append(unit / np.linalg.norm(unit))
    # The start is on the left, and the path bends upward.
    signs = -np.sign(flat[0] @ basis[0]) or 1.0, np.sign((flat @ basis[1]).sum()) or 1.0
    shaped = np.array([sign * direction for sign, direction in zip(signs, basis, strict=True)]).reshape(2, *free.shape)
    labels = [f"{rank} principal direction ({columns} columns)" for rank in ("First", "Second")]
    return Plane(origin, shaped, scaling, labels, caption, absolute=False)


def _travel(model: Model, origin: Array, scaling: Scaling) -> Array:
    """Points spread along the path's length, so that a long crawl at its end doesn't outvote the way there."""
    path = path_of(model)
    offsets = scaling.from_data_units(path[spaced(readable_rows(model), 400)] - origin)
    length = np.concatenate([[0.0], np.cumsum(abs(np.diff(offsets, axis=0)).max(axis=(1, 2)))])
    return offsets[np.unique(np.searchsorted(length, np.linspace(0, length[-1], 40)))]
