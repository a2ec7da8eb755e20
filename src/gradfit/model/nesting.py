"""Whether one model is a special case of another, and by which constraints."""

from __future__ import annotations

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.columns import select_columns
from gradfit.errors import InputError
from gradfit.model.inference.estimate import MAX_PARAMETERS
from gradfit.model.result import Model
from gradfit.output.wording import counted, named, shown

_SAMPLE_ROWS, _ROWS_PER_COLUMN = 5_000, 4
_ROUNDING = 1e-6  # of a column's spread; single precision stays within it


def require_same_rows(small: Model, large: Model) -> None:
    assert small.likelihood and large.likelihood
    # A constant that each model estimated for itself is one more parameter of both.
    own_constants = small.loss_function.dispersion == "unit" and small.loss == large.loss
    if small.loss_function != large.loss_function and not own_constants:
        raise InputError(f"The models have different losses, {small.loss_function} and {large.loss_function}.")
    if small.rows != large.rows:
        raise InputError(
            f"The models were fitted to different rows: {small.rows:,} and {large.rows:,}. A row is dropped when it "
            "lacks a value that a model uses, so remove such rows from the table first."
        )
    if small.likelihood.fingerprint != large.likelihood.fingerprint:
        raise InputError(
            f"The models were fitted to different rows. Each has {counted(small.rows, 'row')}, but their targets, "
            "weights, offsets or order differ."
        )
    if small.likelihood.parameters == large.likelihood.parameters:
        raise InputError("The models have as many parameters as each other, so neither is smaller. Compare their aic.")


def restrictions(small: Model, large: Model) -> Array | None:
    """Constraints C, with C · estimates = 0, that turn the large model into the small one. None if they aren't known.

    While the models have their rows, a sample of them shows how the small one's columns are made of the large one's.
    Otherwise only their names can.
    """
    small_absorbed, large_absorbed = ({term.name for term in each.terms if term.absorbed} for each in (small, large))
    if not small_absorbed <= large_absorbed:
        raise InputError("The models aren't nested: the larger one lacks a fixed effect. Compare their aic instead.")
    if small_absorbed != large_absorbed or len(large.names) > MAX_PARAMETERS:
        return None
    # An aliased column has no estimate, so the constraints are among the others.
    assert large.stderr is not None
    estimated = ~np.isnan(np.atleast_2d(large.stderr)).all(axis=0)
    places = {name: place for place, name in enumerate(large.names, 1) if estimated[place]}
    mixing = np.zeros((1 + len(large.names), 1 + len(small.names)))  # the small one's columns in the large one's
    mixing[0, 0] = 1.0
    for column, name in enumerate(small.names, 1):
        mixing[places.get(name, 0), column] = name in places
    if small.training and large.training:
        _correct_on_sample(mixing, small, large)
    elif not mixing.any(axis=0).all():
        return None
    used = np.concatenate([[small.has_intercept or bool(small_absorbed)], np.ones(len(small.names), bool)])
    left, spread, _ = np.linalg.svd(_unit_columns(mixing[estimated][:, used]))
    rank = np.count_nonzero(spread > 1e-10)
    constraints = np.zeros((len(left) - rank, len(estimated)))
    constraints[:, estimated] = left[:, rank:].T
    return constraints


def _correct_on_sample(mixing: Array, small: Model, large: Model) -> None:
    """In place, by least squares, for the columns that aren't what their names say."""
    assert small.training and large.training
    total = large.training.problem.objective.source.rows
    size = min(total, max(_SAMPLE_ROWS, _ROWS_PER_COLUMN * len(mixing)))
    rows = np.sort(np.random.default_rng(0).choice(total, size, replace=False))
    own, wider = (_design(model, rows) for model in (small, large))
    [unknown] = (abs(wider @ mixing - own) > _ROUNDING * np.ptp(own, axis=0)).any(axis=0).nonzero()
    if not len(unknown):
        return
    usable = large.training.estimated[: len(mixing)]
    centre = np.concatenate([[0.0], wider[:, 1:].mean(axis=0)]) * usable[0]
    scale = abs(wider - centre).max(axis=0) + 1e-300
    found = np.linalg.lstsq(((wider - centre) / scale)[:, usable], own[:, unknown], rcond=None)[0]
    mixing[:, unknown] = 0.0
    mixing[np.ix_(usable, unknown)] = (
        np.where(abs(found) > 1e-10 * abs(found).max(axis=0), found, 0) / scale[usable, None]
    )
    mixing[0, unknown] -= centre @ mixing[:, unknown]
    missed = abs(wider @ mixing - own).max(axis=0) > _ROUNDING * np.ptp(own, axis=0) + 1e-12 * abs(own).max(axis=0)
    if missed.any():
        names = [small.names[column - 1] for column in np.flatnonzero(missed).tolist() if column]
        raise InputError(
            f"The models of {shown(large.target)} aren't nested: the larger one's columns can't make "
            f"{named(names) or 'the intercept'}. Compare their aic instead."
        )


def _design(model: Model, rows: Array) -> Array:
    assert model.training
    model.training.require_unchanged()
    block = select_columns(model.training.problem.objective.source.take(rows), np.arange(len(model.names)))
    return np.column_stack([np.ones(block.rows), block.to_dense()])


def _unit_columns(matrix: Array) -> Array:
    return matrix / (abs(matrix).max(axis=0, initial=0.0) + 1e-300)
