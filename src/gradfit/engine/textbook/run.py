"""Feeds a source's rows to the compiled loop, and yields the steps that it took."""

from __future__ import annotations

import math
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks import rows
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.jit import formula
from gradfit.engine.blocks.tile import Scaling, tiles
from gradfit.engine.history import Record, Recorder
from gradfit.engine.objective import Objective, Point
from gradfit.engine.rules import Rule
from gradfit.engine.sources.threads import thread_count
from gradfit.engine.textbook import sums
from gradfit.engine.textbook.custom_rule import CustomUpdate
from gradfit.engine.textbook.loop import LoopData, descend
from gradfit.engine.textbook.loop_setup import choose_method, first_state, rule_formulas, settings_for

_WORK_PER_CALL = 20_000_000  # values; a call can't be interrupted, and this many take well under a second
_SHARED_EPOCHS = 10_000  # up to here, a loop of the rule's own would save only a millisecond
_LONG_EPOCH = 200_000  # rows; shuffling so many takes longer than starting a thread
_ROWS_PER_PRODUCT = 2048  # they are copied


@dataclass(frozen=True, eq=False)
class Stretch:
    """Some consecutive steps, written in the recorder's room but not yet kept. Passes and seconds are left blank.

    The value is known at the ends of epochs and at a step under ``step_tol``. ``step_is_small`` says whether the last
    step was one. On much data, ``point`` is the last of those.
    """

    record: Record
    step_is_small: bool
    point: Point | None = None


class TextbookRun:
    """One run at the rate ``lr``, from ``start`` in the data's units, on the columns under ``scaling``."""

    def __init__(self, objective: Objective, rule: Rule, lr: float, scaling: Scaling, start: Array) -> None:
        self.objective, self.rule = objective, rule
        source = objective.source
        self.batch_size = min(rule.batch_size or source.rows, source.rows)
        self.batches = -(-source.rows // self.batch_size)
        self._rng = np.random.default_rng(rule.seed) if rule.shuffle and self.batches > 1 else None
        head = source.take(np.arange(1))
        self._method = choose_method(objective, rule, lr, self.batch_size, head)
        self._sums_itself = self._method.add_up is not sums.already_summed
        self._settings = settings_for(objective, rule, lr, self.batch_size, head, scaling, self._method)
        self._state = first_state(start, scaling, self._settings, self._method)
        self._measured_steps = self.batches
        self._next_order: Future[Array] | None = None
        self._custom = None
        if rule.is_custom:
            self._custom = CustomUpdate(rule, objective.shape, self._settings.has_l1, self.batches * rule.epochs)
            self._settings = self._settings._replace(custom_update=self._custom.address)
            self._state = self._state._replace(vectors=self._custom.vectors)

    def stretches(self, recorder: Recorder, every: int | None, last_value_only: bool = False) -> Iterator[Stretch]:
        """The whole run, with each step that the recorder wants or that is a multiple of ``every``.

        ``last_value_only`` spares the pass that finds the objective at the end of each earlier epoch.
        """
        self._measured_steps = self.batches * (self.rule.epochs if last_value_only else 1)
        return self._by_rows(recorder, every) if self._sums_itself or self.batches > 1 else self._by_passes(recorder)

    def _by_rows(self, recorder: Recorder, every: int | None) -> Iterator[Stretch]:
        source, epochs, repeats = self.objective.source, 0, 16
        while epochs < self.rule.epochs:
            remaining = source.rows
            for block in source.visit(self._rng):
                remaining -= block.rows
                # Short epochs go many to a call: more each time, so that an early stop wastes little.
                fitting = self._call_size(block, recorder, every)[0] // block.rows
                most = min(8 * repeats, fitting, recorder.capacity, self.rule.epochs - epochs)
                whole, long = block.rows == source.rows, block.rows >= _LONG_EPOCH
                repeats = max(1, most) if whole and not long else 1
                data = self._unpacked(block)
                orders = self._orders(block.rows, repeats, prefetch=whole and long and epochs + 1 < self.rule.epochs)
                while orders.size:
                    size, stride = self._call_size(block, recorder, every)
                    part, orders = np.ascontiguousarray(orders[:, :size]), orders[:, size:]
                    if not self._sums_itself:
                        self._add_products(block.take(part[0]))
                    ends_epoch = not (remaining or orders.size)
                    yield self._measured(self._call(data, part, repeats, ends_epoch, recorder, stride))
            epochs += repeats

    def _by_passes(self, recorder: Recorder) -> Iterator[Stretch]:
        """Batch descent on much data: every core, or every worker, sums the gradient, and the loop only steps."""
        state, objective = self._state, self.objective
        # The objective's gradient has the L2 term, and is a mean already.
        self._settings = self._settings._replace(l2=0 * objective.l2, batch_size=1)
        own = Scaling(objective.scaling.centre - self._settings.centre, objective.scaling.scale)
        point = objective.evaluate(own.from_data_units(np.roll(state.coef, 1, axis=1)))
        for _ in range(self.rule.epochs):
            slopes = point.gradient[:, :1]
            state.gradient[:] = np.hstack([point.gradient[:, 1:] * own.scale + slopes * own.centre, slopes])
            stretch = self._call(None, np.zeros((1, 1), np.int64), 1, True, recorder, 1)
            point = objective.evaluate(own.from_data_units(np.roll(state.coef, 1, axis=1)))
            stretch.record.value[:] = point.value
            yield replace(stretch, point=point)

    def _orders(self, rows: int, epochs: int, prefetch: bool) -> Array:
        """(epochs, rows). With ``prefetch``, another core shuffles the next epoch's rows while this one runs."""
        if self._rng is None:
            return np.arange(rows)[None]
        if epochs == 1:
            order = self._next_order.result() if self._next_order else self._rng.permutation(rows)
            self._next_order = None
            if prefetch and thread_count() > 1:
                shuffler = ThreadPoolExecutor(1)
                self._next_order = shuffler.submit(self._rng.permutation, rows)
                shuffler.shutdown(wait=False)
            return order[None]
        orders = np.tile(np.arange(rows), (epochs, 1))
        return self._rng.permuted(orders, axis=1, out=orders)

    def _call_size(self, block: Block, recorder: Recorder, every: int | None) -> tuple[int, int]:
        """How many rows the next call may visit, and the stride of the steps that it records."""
        stride = math.gcd(recorder.stride, every or 0)
        if not self._sums_itself:
            return min(self.batch_size - int(self._state.counts[1]), _ROWS_PER_PRODUCT), stride
        outputs, width = self.objective.shape
        update = 0 if self._method.flush else 3 * width / self.batch_size
        size = _WORK_PER_CALL / (outputs * (block.entries / block.rows + update + 20))
        size = min(size, stride * recorder.capacity * self.batch_size)
        return max(int(size), block.rows if self.batches == 1 else 1), stride

    def _add_products(self, batch: Block) -> None:
        """Several scores a row make a batch's gradient two matrix products, which BLAS does best."""
        state, loss = self._state, self.objective.loss
        coef, centred = np.roll(state.coef, 1, axis=1), Scaling(self._settings.centre, np.ones(batch.columns))
        for tile in tiles(batch, centred, True, loss.outputs, coef.size):
            slopes = tile.weighted(tile.terms(loss, tile.scores(coef))[1]) * self._settings.weight_unit
            state.gradient[:] += np.roll(tile.tdot(slopes), -1, axis=1)

    def _unpacked(self, block: Block) -> LoopData | None:
        if not self._sums_itself:
            return None
        if self._method.add_up is sums.column_by_column:
            values = rows.frozen(block.dense.astype(np.float64, order="F").T).ravel()
            by_column = values, np.uint64(block.rows), np.uint64(block.columns)
            return LoopData(None, by_column, None, None, *rows.row_data(block))
        if not self.objective.large:
            # A small copy spares compiling the loop again for each dtype and layout.
            block = replace(block, dense=np.ascontiguousarray(block.dense, np.float64))
        return LoopData(*rows.unpack(block, self._settings.centre), *rows.row_data(block))

    def _call(
        self, data: LoopData | None, orders: Array, lines: int, ends_epoch: bool, recorder: Recorder, stride: int
    ) -> Stretch:
        loss, (add_up, move, flush) = self.objective.loss, self._method
        updates = lines * -(-orders.shape[1] // self._settings.batch_size) + 1
        room = recorder.room(min(updates, updates // stride + lines + 2), self.objective.shape)
        if self.rule.schedule != "constant":
            made = int(self._state.counts[0])
            due = min(updates, self.batches * self.rule.epochs - made)
            self._settings = self._settings._replace(factors=self.rule.factors(made, due))
        count = descend(
            formula(add_up),
            formula(loss.formula) if data and loss.outputs == 1 else None,
            formula(move),
            flush and formula(flush),
            rule_formulas(self.rule, shared=add_up is sums.column_by_column and self.rule.epochs <= _SHARED_EPOCHS),
            data,
            orders,
            lines,
            ends_epoch,
            self._settings,
            self._state,
            stride,
            room.step,
            room.path,
            room.value,
        )
        if self._custom:
            self._custom.raise_any_error()
        return Stretch(room.rows(slice(count)), step_is_small=bool(self._state.counts[2]))

    def _measured(self, stretch: Stretch) -> Stretch:
        """Fills in the objective at the ends of epochs. The loop may have given some of their losses."""
        objective, (steps, path, values, _, _) = self.objective, stretch.record
        if self._method.add_up is sums.column_by_column and (objective.l1.any() or objective.l2.any()):
            values += objective.penalty(objective.scaling.from_data_units(path))
        ends = np.flatnonzero(np.isnan(values))
        ends = ends[(steps[ends] % self._measured_steps == 0) | (stretch.step_is_small & (ends == len(steps) - 1))]
        if objective.large and len(ends):
            point = objective.evaluate(objective.scaling.from_data_units(path[ends[-1]]))
            stretch, values[ends[-1]], ends = replace(stretch, point=point), point.value, ends[:-1]
        values[ends] = objective.values_in_data_units(path[ends])
        return stretch
