"""What a race gives: its runs, its table, and the further runs that explain them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from gradfit.model.result import Model
from gradfit.output.text import aligned, printable
from gradfit.teaching.comparison.shared_problem import Run, SharedProblem

_SWEEP_EPOCHS = 50
_SHARES_OF_LIMIT = (0.001, 0.003, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.95, 1.05, 2.0)


@dataclass(frozen=True)
class RunResult:
    """One line of the table. ``excess`` is the final loss minus the lowest, and ``gap`` is that in relative terms."""

    name: str
    lr: float | None
    steps: int
    passes: float
    seconds: float
    excess: float
    gap: float
    status: str

    @classmethod
    def of(cls, name: str, run: Run, seconds: float) -> RunResult:
        lr, steps = None if run.optimizer is None else float(run.optimizer.lr), int(run.history.step[-1])
        if isinstance(run, Model):
            assert run.training is not None
            excess = max(run.objective - run.training.optimum_objective, 0.0)
            return cls(name, lr, steps, run.passes, float(seconds), excess, run.gap, run.status)
        excess = math.nan if run.lowest is None else max(run.value - run.lowest, 0.0)
        return cls(name, lr, steps, float(steps), float(seconds), excess, math.nan, run.status)


@dataclass(frozen=True, eq=False)
class Sweep:
    """Batch gradient descent at several rates, the lowest first. Past ``limit`` it can't converge."""

    runs: Mapping[float, Run]
    limit: float
    epochs: int

    @property
    def results(self) -> tuple[RunResult, ...]:
        return tuple(RunResult.of("Batch GD", model, model.history.seconds[-1]) for model in self.runs.values())


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The outcome of a race. ``runs`` maps each optimizer's name to its run, and ``results`` is the table.

    ``sweep`` and ``by_scale`` are further runs, made when they are first read.
    """

    runs: Mapping[str, Run]
    results: tuple[RunResult, ...]
    notes: tuple[str, ...]
    _shared: SharedProblem
    _rates: tuple[float, ...]

    @property
    def conditions(self) -> Mapping[str, float | None]:
        """The condition number for "raw" and for "scaled" columns, or None with no optimum or too many columns."""
        return self._shared.conditions

    @property
    def stable_rate(self) -> float:
        """The largest rate at which batch gradient descent is stable at the optimum, on the race's own columns.

        It is infinite where there is no curvature at the end, as when the classes are completely separated.
        """
        return self._shared.stable_rate

    @cached_property
    def sweep(self) -> Sweep:
        shared, limit = self._shared, self.stable_rate
        rule = replace(shared.batch, epochs=min(shared.batch.epochs, _SWEEP_EPOCHS))
        unit = limit if limit < math.inf else 100 * shared.automatic_rate(rule)
        rates = self._rates or [float(f"{share * unit:.3g}") for share in _SHARES_OF_LIMIT]
        return Sweep({lr: shared.timed(replace(rule, lr=lr))[0] for lr in rates}, limit, rule.epochs)

    @cached_property
    def by_scale(self) -> Mapping[str, Model]:
        """Batch gradient descent on the "raw" and on the "scaled" columns, each at a rate that suits it."""
        return self._shared.by_scale()

    def table(self) -> list[list[str]]:
        """The results as text, under a row of headings."""
        return _table(self.results)

    def remarks(self) -> list[str]:
        """The stability limit, the condition numbers and the notes, a sentence each."""
        return [*self._shared.remarks(), *self.notes]

    def summary(self, sweep: bool = False) -> str:
        """The table and the remarks as text, with the sweep's table too if it is asked for."""
        tables = [self.table(), *([_table(self.sweep.results)] if sweep else [])]
        remarks = [f"- {printable(remark)}" for remark in self.remarks()]
        return "\n\n".join("\n".join(lines) for lines in (*map(aligned, tables), remarks))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from gradfit.output.html import notebook_html

        return notebook_html((), [self.table()], self.remarks())


def _table(results: Iterable[RunResult]) -> list[list[str]]:
    rows = [["optimizer", "lr", "steps", "passes", "time", "excess", "gap", "status"]]
    for each in results:
        lr = "-" if each.lr is None else f"{each.lr:.3g}"
        passes = f"{each.passes:,.1f}".removesuffix(".0")
        time = f"{each.seconds:.2f} s" if each.seconds >= 1 else f"{1000 * each.seconds:.1f} ms"
        excess, gap = ("-" if math.isnan(value) else f"{value:.1e}" for value in (each.excess, each.gap))
        rows.append([each.name, lr, f"{each.steps:,}", passes, time, excess, gap, each.status])
    return rows
