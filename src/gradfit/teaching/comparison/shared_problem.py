"""The problem that every racer runs on."""

from __future__ import annotations

from dataclasses import dataclass, replace
from time import perf_counter

from gradfit.engine.rules import GD, Rule
from gradfit.engine.textbook.driver import rehearse
from gradfit.model.result import Model, Training
from gradfit.model.solve import Settings, solve


@dataclass(frozen=True, eq=False)
class SharedProblem:
    """``settings`` holds the start and the optimum. ``batch`` is plain descent with the race's epochs and scaling."""

    training: Training
    settings: Settings
    batch: GD

    def run(self, rule: Rule | None) -> Model:
        return solve(self.training.dataset, replace(self.settings, optimizer=rule))

    def timed(self, rule: Rule | None) -> tuple[Model, float]:
        """A textbook run's time is that of its steps: not of compiling them, nor of the fit that judges them."""
        if rule is None:
            began = perf_counter()
            return self.run(None), perf_counter() - began
        rehearse(self.training.problem, rule)
        model = self.run(rule)
        return model, float(model.history.seconds[-1])
