"""What a race gives: its runs, its table, and the further runs that explain them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gradfit.engine.textbook.driver import rehearse
from gradfit.engine.textbook.spectrum import Spectrum, spectrum_at
from gradfit.engine.textbook.standardisation import scaling_of
from gradfit.model.result import Model
from gradfit.output.text import aligned, printable
from gradfit.output.wording import option
from gradfit.teaching.comparison.shared_problem import SharedProblem

_ALL_FITTED = 0.01  # of the loss without X; so little leaves hardly a row with any curvature
_SWEEP_EPOCHS = 50
_SHARES_OF_LIMIT = (0.001, 0.003, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.95, 1.05, 2.0)


@dataclass(frozen=True)
class Result:
    """One line of the table. ``excess`` is the objective less the optimum's, and ``gap`` is that in relative terms."""

    name: str
    lr: float | None
    steps: int
    passes: float
    seconds: float
    excess: float
    gap: float
    status: str

    @classmethod
    def of(cls, name: str, model: Model, seconds: float) -> Result:
        assert model.training is not None
        excess = max(model.objective - model.training.optimum_objective, 0.0)
        lr = None if model.optimizer is None else float(model.optimizer.lr)
        return cls(name, lr, int(model.history.step[-1]), model.passes, float(seconds), excess, model.gap, model.status)


@dataclass(frozen=True, eq=False)
class Sweep:
    """Batch gradient descent at several rates, the lowest first. Past ``limit`` it can't settle on the optimum."""

    runs: Mapping[float, Model]
    limit: float
    epochs: int

    @property
    def results(self) -> tuple[Result, ...]:
        return tuple(Result.of("Batch GD", model, model.history.seconds[-1]) for model in self.runs.values())


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The outcome of a race. ``runs`` maps each optimizer's name to its model, and ``results`` is the table.

    ``sweep`` and ``by_scale`` are further runs, made when they are first read.
    """

    runs: Mapping[str, Model]
    results: tuple[Result, ...]
    notes: tuple[str, ...]
    _shared: SharedProblem
    _rates: tuple[float, ...]
    _has_optimum: bool

    @cached_property
    def spectra(self) -> Mapping[str, Spectrum]:
        """The objective's shape at the optimum, for "raw" and for "scaled" columns."""
        problem, optimum = self._shared.training.problem, self._shared.training.optimum
        return {
            name: spectrum_at(problem, scaling_of(problem, name == "scaled"), optimum) for name in ("raw", "scaled")
        }

    @cached_property
    def conditions(self) -> Mapping[str, float | None]:
        """The condition number for "raw" and for "scaled" columns, or None with no optimum or too many columns."""
        with np.errstate(all="ignore"):
            return {name: spectrum.condition if self._has_optimum else None for name, spectrum in self.spectra.items()}

    @cached_property
    def stable_rate(self) -> float:
        """The largest rate at which batch gradient descent is stable at the optimum, on the race's own columns.

        It is infinite where there is no curvature at the end, as when the classes are completely separated.
        """
        training = self._shared.training
        problem = training.problem
        left = training.optimum_objective - problem.targets.saturated
        if not self._has_optimum and left < _ALL_FITTED * problem.objective.value_of_intercept(problem.null_theta()):
            return np.inf
        with np.errstate(all="ignore"):
            curvature = self.spectra["scaled" if self._shared.batch.scale else "raw"].steepest[0]
        return self._shared.batch.stable_rate(curvature) if curvature > 0 else np.inf

    @cached_property
    def sweep(self) -> Sweep:
        common = self._shared
        limit, rule = self.stable_rate, replace(common.batch, epochs=min(common.batch.epochs, _SWEEP_EPOCHS))
        rehearse(common.training.problem, rule)
        unit = limit
        if limit == np.inf:
            automatic = common.run(replace(rule, epochs=0)).optimizer
            unit = 100 * float(automatic.lr if automatic else 1)
        rates = self._rates or [float(f"{share * unit:.3g}") for share in _SHARES_OF_LIMIT]
        return Sweep({lr: common.run(replace(rule, lr=lr)) for lr in rates}, limit, rule.epochs)

    @cached_property
    def by_scale(self) -> Mapping[str, Model]:
        """Batch gradient descent on the "raw" and on the "scaled" columns, each at its own automatic rate."""
        return {
            name: self._shared.run(replace(self._shared.batch, scale=name == "scaled")) for name in ("raw", "scaled")
        }

    def table(self) -> list[list[str]]:
        """The results as text, under a row of headings."""
        return _table(self.results)

    def remarks(self) -> list[str]:
        """The stability limit, the condition numbers and the notes, a sentence each."""
        remarks = ["Excess is the final objective less the optimum's, and gap is the same in relative terms."]
        if self.stable_rate < np.inf:
            columns = "scaled" if self._shared.batch.scale else "raw"
            where = "" if self._shared.training.problem.objective.loss.quadratic else " near the optimum"
            limit = option("lr", f"{self.stable_rate:.3g}")
            remarks.append(f"On the {columns} columns, batch descent is stable{where} below {limit}.")
        if (raw := self.conditions["raw"]) and (scaled := self.conditions["scaled"]):
            remarks.append(
                f"The condition number is {raw:.3g} on the raw columns, and {scaled:.3g} on the scaled ones."
            )
        return [*remarks, *self.notes]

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


def _table(results: Iterable[Result]) -> list[list[str]]:
    rows = [["optimizer", "lr", "steps", "passes", "time", "excess", "gap", "status"]]
    for each in results:
        lr = "-" if each.lr is None else f"{each.lr:.3g}"
        passes = f"{each.passes:,.1f}".removesuffix(".0")
        time = f"{each.seconds:.2f} s" if each.seconds >= 1 else f"{1000 * each.seconds:.1f} ms"
        rows.append(
            [each.name, lr, f"{each.steps:,}", passes, time, f"{each.excess:.1e}", f"{each.gap:.1e}", each.status]
        )
    return rows
