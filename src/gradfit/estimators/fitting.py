"""An estimator's models: one, or one for each class against the rest."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.dataset import Dataset
from gradfit.engine.history import History
from gradfit.engine.objective.problem import Problem, build_problem, limited_blas
from gradfit.engine.online import FitRecord, column_moments, record_of_fit
from gradfit.engine.sources.threads import ordered_map, using_threads
from gradfit.model.result import Model
from gradfit.model.solve import model_and_solution
from gradfit.options import Settings

_MOST_PATH_NUMBERS = 50_000

Fit = tuple[Model, FitRecord | None]


def fitted_models(dataset: Dataset, settings: Settings, count: int, start: Array | None, growing: bool) -> list[Fit]:
    """Each model without its rows and, for an array, the record of them that ``partial_fit`` carries on from.

    count:    if above 1, the target holds that many classes, and each is fitted against the rest.
    growing:  whether later rows may use more columns.
    """
    if count == 1:
        return [_fit(dataset, _warmed(settings, start), growing)]

    def rows_for(event: int) -> Dataset:
        return replace(dataset, source=dataset.source.transform(against_rest, event))

    first, large = build_problem(rows_for(0), settings.loss, settings.intercept), dataset.source.is_large
    moments = column_moments(first.objective) if large else None

    def fit_class(event: int) -> Fit:
        # A class to a thread keeps every core busy, even where a method is sequential.
        with using_threads(1 if large else None):
            own = _warmed(settings, None if start is None else start[[event]])
            return _fit(rows_for(event), own, growing, first, moments)

    return list((ordered_map if large else map)(fit_class, range(count)))


def against_rest(block: Block, event: int) -> Block:
    return replace(block, y=(block.y == event).astype(np.float64))


def _fit(
    dataset: Dataset, settings: Settings, growing: bool, like: Problem | None = None, moments: Array | None = None
) -> Fit:
    model, solution = model_and_solution(dataset, settings, like)
    training, record = model.training, None
    assert training is not None
    with np.errstate(all="ignore"), limited_blas(dataset.source.entries + dataset.source.rows):
        model = replace(model, history=_shortened(model.history)).without_rows()
        if dataset.encoding is None:
            anchor = training.optimum if model.status == "diverged" else model.parameters
            record = record_of_fit(training.problem, anchor, solution[1] if solution else None, growing, moments)
    return model, record


def _warmed(settings: Settings, start: Array | None) -> Settings:
    if start is None or not np.isfinite(start).all():
        return settings
    rule = settings.optimizer and replace(settings.optimizer, start=start[0] if len(start) == 1 else start)
    return replace(settings, start=start, optimizer=rule)


def _shortened(history: History) -> History:
    """Only the ends of a large path, which would otherwise outweigh the coefficients many times in a pickle."""
    if history.path.size <= _MOST_PATH_NUMBERS:
        return history
    ends = np.array([0, len(history) - 1])
    return History(
        history.step[ends], history.path[ends], history.objective_at(ends), history.passes[ends], history.seconds[ends]
    )
