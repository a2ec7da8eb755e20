"""Monitors one run at one rate: records it, tells the callback, and stops it when it has converged or blown up."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.history import Record, Recorder
from gradfit.engine.objective import Point
from gradfit.engine.objective.problem import Problem
from gradfit.engine.outcome import Callback, Progress
from gradfit.engine.textbook.reference import ReferenceOptimum

if TYPE_CHECKING:
    from gradfit.engine.textbook.run import TextbookRun

_NOISY_BATCHES, _FINE_TOL = 10_000, 1e-8
_BLOWN_UP = 1e30  # times the objective at the start; no schedule comes back from there


@dataclass(frozen=True, eq=False)
class Ending:
    """``values`` are those at the start and at the epochs' ends. On much data, ``point`` is near the end."""

    recorder: Recorder
    parameters: Array
    step: int
    value: float
    values: Array
    point: Point | None
    step_is_small: bool
    overflowed: bool


@dataclass(frozen=True, eq=False)
class Monitor:
    """``start`` is in the data's units, and ``worst`` is the higher of its value and that of a model without X.

    A run that starts within tol takes no step, provided that there is a ``start_point`` to measure it by.
    """

    problem: Problem
    reference: ReferenceOptimum
    start: Array
    start_value: float
    start_point: Point | None
    worst: float
    callback: Callback | None
    every: int | None

    def follow(self, new_run: Callable[[], TextbookRun]) -> Ending:
        # Most steps of a long epoch would be recorded only to be thinned out. They matter only if it ends early.
        run = new_run()
        if self.callback or run.rule.step_tol or not run.rule.epochs:
            return self._follow(run, 0)
        ending = self._follow(run, run.batches)
        cut_short = ending.overflowed and ending.step < run.batches and ending.recorder.stride > 1
        return self._follow(new_run(), 0) if cut_short else ending

    def _follow(self, run: TextbookRun, least_steps: int) -> Ending:
        total = run.batches * run.rule.epochs
        recorder = Recorder(self.start.size)
        recorder.expect(least_steps, total, self.start.shape)
        recorder.add(np.zeros(1, np.int64), self.start[None], np.array([self.start_value]), np.zeros(1), np.zeros(1))
        self._tell(recorder.last, total)
        values, point, step_is_small, overflowed = [np.array([self.start_value])], self.start_point, False, False
        done = point is not None and self.start_value <= self._goal(values[0], point)
        # A few epochs of small batches can't get within so fine a tol, so their ends need no pass to show it.
        noisy = self.reference.brief and run.batches >= _NOISY_BATCHES and self.reference.tol <= _FINE_TOL
        stretches = run.stretches(recorder, self.every if self.callback else None, noisy and not self.callback)
        began = perf_counter()
        for stretch in () if done else stretches:
            took, record, point = perf_counter() - began, stretch.record, stretch.point or point
            count, converged, overflowed = self._cut(record, point)
            step_is_small = stretch.step_is_small and not (converged or overflowed)
            if count:
                before = recorder.last
                np.subtract(record.step, before.step, out=record.seconds)
                record.seconds[:] *= took / record.seconds[-1]
                record.seconds[:] += before.seconds
                np.divide(record.step, run.batches, out=record.passes)
                record = record.rows(slice(count))
                values.append(record.value[~np.isnan(record.value)])
                self._tell(record, total)
                recorder.keep(count)
            if step_is_small or converged or overflowed:
                break
            began = perf_counter() - (0 if count else took)

        last, ends = recorder.last, np.concatenate(values)
        value = self.problem.objective.values_in_data_units(last.path)[0] if overflowed else ends[-1]
        return Ending(
            recorder, last.path[0].copy(), int(last.step[0]), float(value), ends, point, step_is_small, overflowed
        )

    def _goal(self, values: Array, point: Point | None) -> float:
        lowest = float(np.fmin.reduce(values, initial=np.inf))
        return self.reference.good_enough(lowest, point) if self.reference.tol and lowest < np.inf else -np.inf

    def _cut(self, record: Record, point: Point | None) -> tuple[int, bool, bool]:
        """How many of these steps belong to the run, and whether it has then converged, or overflowed."""
        goal, values = self._goal(record.value, point), record.value
        outside = np.flatnonzero((values <= goal) | (values > _BLOWN_UP * self.worst))
        if len(outside) and values[outside[0]] <= goal:
            return outside[0] + 1, True, False
        if not len(outside) and np.isfinite(record.path[-1:]).all():
            return len(values), False, False
        path = record.path[: outside[0] + 1] if len(outside) else record.path
        return int(np.logical_and.accumulate((abs(path) < 1e300).all(axis=(1, 2))).sum()), False, True

    def _tell(self, record: Record, total: int) -> None:
        """Of every step that is a multiple of ``every``, or else of the last whose value is known."""
        if self.callback is None:
            return
        values = record.value
        told = np.flatnonzero(record.step % self.every == 0) if self.every else np.flatnonzero(~np.isnan(values))[-1:]
        unknown = told[np.isnan(values[told])]
        values[unknown] = self.problem.objective.values_in_data_units(record.path[unknown])
        for row in told.tolist():
            objective = float(values[row]) + self.problem.targets.saturated
            self.callback(Progress(int(record.step[row]), total, objective, float(record.passes[row])))
