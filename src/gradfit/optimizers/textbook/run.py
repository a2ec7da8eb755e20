"""Feeds a source's rows to the compiled loop, and yields the steps that it took."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gradfit.arrays import Array
from gradfit.blocks import rows
from gradfit.blocks.block import Block
from gradfit.blocks.jit import formula
from gradfit.blocks.tile import Scaling
from gradfit.objective import Objective
from gradfit.optimizers.history import Recorder
from gradfit.optimizers.rules import GD, Rule
from gradfit.optimizers.textbook.loop import Settings, State, descend

_WORK_PER_CALL = 20_000_000  # values; a call can't be interrupted, and this many take well under a second


@dataclass(frozen=True, eq=False)
class Stretch:
    """Some consecutive steps, with paths in the data's units.

    ``steps`` and ``trail`` are those on the recorder's stride. ``end_steps``, ``ends`` and ``end_values`` are the ends
    of epochs, where the objective is measured. ``settled`` says that the last step was under ``step_tol``.
    """

    steps: Array
    trail: Array
    end_steps: Array
    ends: Array
    end_values: Array
    settled: bool
    last: bool
    overflowed: bool = False

    def until_outside(self, low: float, high: float) -> Stretch:
        """Cut at the first epoch whose value is at most ``low`` or is over ``high``, and before any overflow."""
        outside = np.flatnonzero((self.end_values <= low) | ~(self.end_values <= high))
        if not len(outside) and np.isfinite(self.trail[-1:]).all():
            return self
        stop = self.end_steps[outside[0]] if len(outside) else self.steps[-1]
        overflowed = not len(outside) or not self.end_values[outside[0]] <= high
        kept = (self.steps <= stop) & (abs(self.trail) < 1e300).all(axis=(1, 2))
        ended = (self.end_steps <= stop) & (abs(self.ends) < 1e300).all(axis=(1, 2))
        ends = self.end_steps[ended], self.ends[ended], self.end_values[ended]
        return Stretch(self.steps[kept], self.trail[kept], *ends, settled=False, last=True, overflowed=overflowed)

    def merged(self) -> tuple[Array, Array, Array]:
        """Steps, path and values of both kinds in one order. A value that wasn't measured is NaN."""
        if np.array_equal(self.steps, self.end_steps):
            return self.end_steps, self.ends, self.end_values
        steps, first = np.unique(np.concatenate([self.end_steps, self.steps]), return_index=True)
        values = np.concatenate([self.end_values, np.full(len(self.steps), np.nan)])
        return steps, np.concatenate([self.ends, self.trail])[first], values[first]


class TextbookRun:
    """One run at the rate ``lr``, from ``start`` in the data's units, on the columns as ``frame`` scales them."""

    def __init__(self, objective: Objective, rule: Rule, lr: float, frame: Scaling, start: Array) -> None:
        self.objective, self.rule, self.frame = objective, rule, frame
        source = objective.source
        self.batch_size = min(rule.batch_size or source.rows, source.rows)
        self.batches = -(-source.rows // self.batch_size)
        self._rng = np.random.default_rng(rule.seed) if rule.shuffle and self.batches > 1 else None
        self._head = source.take(np.arange(1))

        # Dense columns are centred as they are read. Sparse ones stay sparse, and are centred through the intercept.
        width = self._head.dense.shape[1]
        centre = np.concatenate([frame.centre[:width], objective.scaling.centre[width:] * rule.scale])
        decay = objective.l2.max(initial=0.0)
        touched_only = (
            rule.idle_without_gradient
            and not (width or rule.scale or rule.step_tol or objective.has_lasso)
            and (not decay or (isinstance(rule, GD) and (objective.l2 == decay).all() and lr * decay < 0.5))
            and self.batch_size * source.entries < source.rows * source.columns
            and not objective.scaling.centre.any()
        )
        self._settings = Settings(
            float(lr),
            rule.schedule == "sqrt",
            rule.constants,
            float(rule.step_tol or 0),
            int(self.batch_size),
            source.rows / objective.total_weight,
            bool(objective.free[0]),
            bool(touched_only),
            centre,
            frame.centre - centre,
            frame.inverse_scale * objective.free[1:],
            objective.l1.copy(),
            objective.l2.copy(),
        )
        theta = frame.from_data_units(start)
        coef = Scaling(self._settings.shift, frame.scale).to_data_units(theta)
        theta, coef = np.roll(theta, -1, axis=1), np.roll(coef, -1, axis=1)
        m, v, gradient = np.zeros((3, *theta.shape))
        self._state = State(
            theta, m, v, coef, gradient, np.empty((3, len(theta), 1)), np.empty((3, 1)), np.zeros(3, dtype=np.int64)
        )

    def stretches(self, recorder: Recorder, every: int | None) -> Iterator[Stretch]:
        """The whole run. Each step that the recorder wants, or that is a multiple of ``every``, is in a trail."""
        if self.batches == 1 and (self.objective.large or not self.objective.source.is_local):
            yield from self._by_fused_passes()
            return
        epochs, repeats = 0, 16
        while epochs < self.rule.epochs:
            remaining = self.objective.source.rows
            for block in self.objective.source.visit(self._rng):
                remaining -= block.rows
                stride = math.gcd(recorder.stride, every or 0)
                size = self._rows_per_call(block, stride * recorder.capacity)
                whole = block.rows == self.objective.source.rows
                # Short epochs go many to a call: more each time, so that an early stop wastes little.
                repeats = max(1, min(4 * repeats, size // block.rows, self.rule.epochs - epochs)) if whole else 1
                order = np.arange(block.rows)[None]
                if self._rng is not None:
                    order = np.tile(order, (repeats, 1))
                    self._rng.permuted(order, axis=1, out=order)
                while order.size:
                    part, order = order[:, :size], order[:, size:]
                    stretch = self._call(block, part, repeats, not (remaining or order.size), stride)
                    yield replace(stretch, end_values=self.objective.values_in_data_units(stretch.ends))
                    if stretch.settled:
                        return
                    stride = math.gcd(recorder.stride, every or 0)
                    size = self._rows_per_call(block, stride * recorder.capacity) if repeats == 1 else size
            epochs += repeats

    def _rows_per_call(self, block: Block, most_steps: int) -> int:
        outputs, width = self.objective.shape
        update = 0 if self._settings.touched_only else 3 * width / self.batch_size
        size = _WORK_PER_CALL / (outputs * (block.entries / block.rows + update + 20))
        return max(1, int(min(size, most_steps * self.batch_size)))

    def _by_fused_passes(self) -> Iterator[Stretch]:
        """Batch descent on much data: every core, or every worker, sums the gradient, and the loop only steps."""
        state, objective = self._state, self.objective
        none = np.zeros(objective.source.columns)
        unscaled = Scaling(self._settings.centre, none + 1)
        bare = replace(objective, scaling=unscaled, l1=none, l2=none, free=np.ones_like(objective.free))
        point = bare.evaluate(np.roll(state.coef, 1, axis=1))
        for _ in range(self.rule.epochs):
            state.gradient[:], state.counts[1] = np.roll(point.gradient, -1, axis=1), 1
            stretch = self._call(self._head, np.empty((1, 0), dtype=np.int64), 1, True, 1)
            point = bare.evaluate(np.roll(state.coef, 1, axis=1))
            penalty = objective.penalty(objective.scaling.from_data_units(stretch.ends))
            yield replace(stretch, end_values=point.value + penalty)
            if stretch.settled:
                return

    def _call(self, block: Block, order: Array, repeats: int, ends_epoch: bool, stride: int) -> Stretch:
        loss, state = self.objective.loss, self._state
        if not self.objective.large or not order.size:
            # A small copy spares compiling the loop again for each dtype and layout.
            block = replace(block, dense=np.ascontiguousarray(block.dense, np.float64))
        before = int(state.counts[0])
        most_updates = repeats * -(-order.shape[1] // self.batch_size) + 1
        trail = np.empty((most_updates // stride + 1, *state.theta.shape))
        ends = np.empty((repeats, *state.theta.shape))
        done = descend(
            formula(loss.formula) if loss.outputs == 1 else None,
            loss.constant,
            formula(self.rule.update),
            *rows.unpack(block, self._settings.centre),
            *rows.row_data(block),
            np.ascontiguousarray(order),
            ends_epoch,
            self._settings,
            state,
            stride,
            trail,
            ends,
        )
        after, settled = int(state.counts[0]), bool(state.counts[2])
        steps = np.arange((before // stride + 1) * stride, after + 1, stride)
        done *= ends_epoch or settled
        end_steps = np.minimum((before // self.batches + np.arange(1, done + 1)) * self.batches, after)
        trail, ends = self.frame.to_data_units(trail[: len(steps)]), self.frame.to_data_units(ends[:done])
        return Stretch(steps, trail, end_steps, ends, np.empty(0), settled, last=settled)
