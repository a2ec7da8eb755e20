"""The problem that every racer runs on: a model of some rows, or a function."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from time import perf_counter

import numpy as np

from gradfit.engine.rules import GD, Rule
from gradfit.engine.textbook.advice import rate_text, rounded
from gradfit.engine.textbook.driver import rehearse
from gradfit.engine.textbook.rates import batch_noise
from gradfit.engine.textbook.spectrum import Spectrum, spectrum_at
from gradfit.engine.textbook.standardisation import scaling_of
from gradfit.errors import InputError
from gradfit.model.result import Model, Training
from gradfit.model.solve import solve
from gradfit.options import Settings
from gradfit.teaching.minimization.driver import automatic_rate, run_on
from gradfit.teaching.minimization.local import Place, look_downhill, place_at
from gradfit.teaching.minimization.result import Minimization
from gradfit.teaching.minimization.user_function import UserFunction

Run = Model | Minimization

_ALL_FITTED = 0.01  # of the loss without X; so little leaves hardly a row with any curvature
_PACE = 0.03  # the share of the way that a step of batch descent covers along the flattest direction, at most


class SharedProblem(ABC):
    """``batch`` is plain gradient descent with the race's start, epochs and scaling."""

    batch: GD

    @abstractmethod
    def run(self, rule: Rule | None) -> Run: ...

    def timed(self, rule: Rule | None) -> tuple[Run, float]:
        run = self.run(rule)
        return run, float(run.history.seconds[-1])

    @abstractmethod
    def automatic_rate(self, rule: Rule) -> float: ...

    @property
    @abstractmethod
    def curvatures(self) -> tuple[float, float]:
        """The least and the greatest, at the optimum. Either is 0 if it isn't known."""

    def noise(self, rule: Rule) -> float:
        """The further curvature that one of this rule's mini-batches can have."""
        return 0.0

    @property
    def conditions(self) -> Mapping[str, float | None]:
        return {}

    @abstractmethod
    def remarks(self) -> list[str]: ...

    def by_scale(self) -> Mapping[str, Model]:
        raise InputError("A function has no columns to scale.")

    @property
    def stable_rate(self) -> float:
        return self.batch.stable_rate(self.curvatures[1]) if self.curvatures[1] > 0 else np.inf

    def classroom_rate(self, rule: Rule) -> float:
        """A round rate that shows what the rule is known for, where the quickest would end the race in a step or two.

        Gradient descent and Momentum share one rate, so that only the batch size or the momentum sets them apart.
        """
        if not rule.linear:
            return rounded(self.automatic_rate(rule) / 2)
        rate, (flattest, steepest) = self.automatic_rate(self.batch), self.curvatures
        if flattest > 0:
            rate = min(rate, _PACE / flattest * 1.01)  # a curvature of 1 give or take rounding gets the pace itself
        if (noise := self.noise(rule)) and (stable := rule.stable_rate(steepest, noise)):
            rate = min(rate, stable / 4)
        return rounded(rate)


@dataclass(frozen=True, eq=False)
class SharedModel(SharedProblem):
    """``settings`` holds the start and the optimum."""

    training: Training
    settings: Settings
    batch: GD
    has_optimum: bool

    def run(self, rule: Rule | None) -> Model:
        return solve(self.training.dataset, replace(self.settings, optimizer=rule))

    def timed(self, rule: Rule | None) -> tuple[Run, float]:
        """A textbook run's time is that of its steps: not of compiling them, nor of finding the reference optimum."""
        if rule is None:
            began = perf_counter()
            return self.run(None), perf_counter() - began
        rehearse(self.training.problem, rule)
        return super().timed(rule)

    def automatic_rate(self, rule: Rule) -> float:
        chosen = self.run(replace(rule, lr="auto", epochs=0)).optimizer
        return float(chosen.lr if chosen else 1)

    def noise(self, rule: Rule) -> float:
        return batch_noise(rule, self._spectrum)

    def by_scale(self) -> Mapping[str, Model]:
        runs = {}
        for name in ("raw", "scaled"):
            rule = replace(self.batch, scale=name == "scaled")
            runs[name] = self.run(replace(rule, lr=rounded(self.automatic_rate(rule) * (0.31 if rule.scale else 1))))
        return runs

    @cached_property
    def curvatures(self) -> tuple[float, float]:
        problem = self.training.problem
        left = self.training.optimum_objective - problem.targets.saturated
        if not self.has_optimum and left < _ALL_FITTED * problem.objective.value_of_intercept(problem.null_theta()):
            return 0.0, 0.0
        with np.errstate(all="ignore"):
            flattest = self._spectrum.flattest if self.has_optimum else None
            return flattest[0] if flattest else 0.0, self._spectrum.steepest[0]

    @cached_property
    def conditions(self) -> Mapping[str, float | None]:
        with np.errstate(all="ignore"):
            return {name: each.condition if self.has_optimum else None for name, each in self._spectra.items()}

    def remarks(self) -> list[str]:
        remarks = ["Excess is the final loss minus the lowest loss, and gap is the same in relative terms."]
        if self.stable_rate < np.inf:
            columns = "scaled" if self.batch.scale else "raw"
            where = "" if self.training.problem.objective.loss.quadratic else " near the optimum"
            limit = rate_text(float(f"{self.stable_rate:.3g}"))
            remarks.append(f"On the {columns} columns, batch descent is stable{where} below {limit}.")
        if (raw := self.conditions["raw"]) and (scaled := self.conditions["scaled"]):
            remarks.append(
                f"The condition number is {raw:.3g} on the raw columns, and {scaled:.3g} on the scaled ones."
            )
        return remarks

    @cached_property
    def _spectra(self) -> Mapping[str, Spectrum]:
        problem, optimum = self.training.problem, self.training.optimum
        return {
            name: spectrum_at(problem, scaling_of(problem, name == "scaled"), optimum) for name in ("raw", "scaled")
        }

    @property
    def _spectrum(self) -> Spectrum:
        return self._spectra["scaled" if self.batch.scale else "raw"]


@dataclass(frozen=True, eq=False)
class SharedFunction(SharedProblem):
    function: UserFunction
    tol: float
    batch: GD

    def run(self, rule: Rule | None) -> Minimization:
        if rule is None:
            raise InputError("The default optimizer fits models of data. Race a function with the textbook ones.")
        return run_on(self.function, rule, self.tol)

    def automatic_rate(self, rule: Rule) -> float:
        return automatic_rate(self.function, rule)

    @property
    def curvatures(self) -> tuple[float, float]:
        return max(float(self._bottom[1].curvatures[0]), 0.0), self._bottom[1].steepest

    def remarks(self) -> list[str]:
        remarks = ["Excess is the final value minus that of the local minimum downhill of it."]
        if self.stable_rate < np.inf:
            limit = rate_text(float(f"{self.stable_rate:.3g}"))
            remarks.append(f"At the {self._bottom[0]}, gradient descent is stable below {limit}.")
        return remarks

    @cached_property
    def _bottom(self) -> tuple[str, Place]:
        """The minimum downhill of the start, or else the start."""
        with np.errstate(all="ignore"):
            start = place_at(self.function, self.function.start)
            kind, bottom = look_downhill(self.function, start, 1e-4 * start.size)
        return ("nearest minimum", bottom) if kind == "minimum" else ("start", start)
