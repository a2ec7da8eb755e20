"""What ``minimize`` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.history import History
from gradfit.engine.rules import Rule
from gradfit.engine.status import Status
from gradfit.teaching.minimization.user_function import UserFunction

if TYPE_CHECKING:
    from gradfit.model.explanation import Explanation


@dataclass(frozen=True, eq=False, repr=False)
class Minimization:
    """A run on a function. It ended at ``x``, where the function has ``value``.

    status:     "converged" at a local minimum, "no_optimum" on a fall without end, "diverged", or else "unfinished".
    ended_at:   "minimum", "saddle point", "maximum" or "plateau", or None if it ended anywhere else.
    history:    as for a model. A row of ``path`` is a value of x, and a pass is one gradient.
    optimizer:  the rule, with the rate that it ran at.
    minimum:    the local minimum that lies downhill of x, if one was found. ``lowest`` is the value there.
    is_close:   whether an unfinished run is so near that minimum that it serves for most uses.
    """

    x: Array
    value: float
    status: Status
    ended_at: str | None
    message: str
    history: History
    optimizer: Rule
    function: UserFunction
    minimum: Array | None
    lowest: float | None
    is_close: bool = False

    @property
    def steps(self) -> int:
        return int(self.history.step[-1])

    def explain_step(self, step: int = 1) -> Explanation:
        """One update with its numbers: the gradient, the rule's state and the step."""
        from gradfit.model.explanation import replay, require_step

        def gradient(x: Array) -> Array:
            return np.array(self.function.gradient(x.copy()), np.float64)

        require_step(step, self.history)
        names = list("xy") if len(self.x) <= 2 else [f"x{index}" for index in range(len(self.x))]
        return replay(self.optimizer, self.history.step, self.history.path, gradient, step, names, 0 * self.x)

    def __repr__(self) -> str:
        return f"<gradfit.Minimization: {self.status}, f({point_text(self.x)}) = {self.value:.6g}\n  {self.message}>"


def point_text(x: Array, resolution: float = 0.0) -> str:
    """The first few coordinates. Those below the resolution are shown as 0."""
    shown = np.where(abs(x) < max(resolution, 1e-9 * abs(x).max()), 0.0, x)[:6]
    return ", ".join(f"{each + 0.0:.5g}" for each in shown) + ", ..." * (len(x) > len(shown))
