"""The problem that every racer runs on."""

from __future__ import annotations

from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from gradfit.model.result import Model, Training
from gradfit.optimizers.history import Recorder
from gradfit.optimizers.rules import GD, Rule
from gradfit.optimizers.textbook.driver import frame_of
from gradfit.solve import Settings, solve


@dataclass(frozen=True, eq=False)
class Course:
    """``settings`` holds the shared start. ``batch`` is plain descent with the race's own epochs and scaling."""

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
        self.rehearse(rule)
        model = self.run(rule)
        return model, float(model.history.seconds[-1])

    def rehearse(self, rule: Rule) -> None:
        """A first stretch of steps, which compiles or loads the rule's loop."""
        from gradfit.optimizers.textbook.run import TextbookRun

        problem = self.training.problem
        run = TextbookRun(problem.objective, replace(rule, epochs=1), 1e-300, frame_of(problem, rule.scale), rule.start)
        with np.errstate(all="ignore"):
            next(run.stretches(Recorder(rule.start.size), None))
