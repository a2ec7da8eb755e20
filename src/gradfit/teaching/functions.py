"""Functions to practise on, for ``gradfit.minimize``. Each knows its gradient, its minima and where to look at it.

>>> run = gradfit.minimize(gradfit.functions.rosenbrock, [-1.2, 1], gradfit.Adam(lr=0.1))

The formulas use only +, −, ×, / and whole powers, so they serve numbers, arrays and a tracer's symbols alike.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.rule_base import Values
from gradfit.errors import InputError

Point = Sequence[float] | Array


@dataclass(frozen=True, repr=False)
class Function:
    """Call it on a vector, such as ``bowl([1, 2])``.

    text:      the formula as it is printed.
    formula:   the value, from each variable as an argument of its own.
    partials:  the partial derivatives, likewise.
    window:    (low, high) for each variable: the part worth drawing.
    start:     a start that shows what the function is known for.
    minima:    every local minimum, the lowest first.
    """

    name: str
    text: str
    formula: Callable[..., Values]
    partials: Callable[..., tuple[Values, ...]]
    window: tuple[tuple[float, float], ...]
    start: tuple[float, ...]
    minima: tuple[tuple[float, ...], ...]

    def __call__(self, point: Point | float) -> Values:
        return self.formula(*self._variables(point))

    def gradient(self, point: Point | float) -> Array:
        return np.array(self.partials(*self._variables(point)))

    def _variables(self, point: Point | float) -> list[Values]:
        values = np.array(point, np.float64, copy=None, ndmin=1)
        if len(values) != len(self.start):
            example = list(self.start)
            raise InputError(f"{self.name} takes a vector of {len(example)}, such as {example}, not of {len(values)}.")
        return [values[index] for index in range(len(values))]

    def __reduce__(self) -> str:
        return self.name  # its lambdas can't be pickled, but it can be found here by name

    def __repr__(self) -> str:
        text = self.text.replace("−", "-").replace("²", "^2").replace("⁴", "^4")  # not every console has these
        return f"{self.name}: f({', '.join('xy'[: len(self.start)])}) = {text}"


bowl = Function(
    "bowl",
    "x² + y²",
    lambda x, y: x**2 + y**2,
    lambda x, y: (2 * x, 2 * y),
    window=((-4.4, 4.4), (-4, 4)),
    start=(-3, 2),
    minima=((0, 0),),
)
valley = Function(
    "valley",
    "x² + 25y²",
    lambda x, y: x**2 + 25 * y**2,
    lambda x, y: (2 * x, 50 * y),
    window=((-4.6, 2), (-3, 3)),
    start=(-4, 1.5),
    minima=((0, 0),),
)
# Rosenbrock, 1960: a narrow valley that bends.
rosenbrock = Function(
    "rosenbrock",
    "(1 − x)² + 100(y − x²)²",
    lambda x, y: (1 - x) ** 2 + 100 * (y - x**2) ** 2,
    lambda x, y: (2 * (x - 1) - 400 * x * (y - x**2), 200 * (y - x**2)),
    window=((-2, 2), (-1, 2.6)),
    start=(-1.2, 1),
    minima=((1, 1),),
)
# A run that starts on y = 0 ends at the saddle point. Any other falls without end.
saddle = Function(
    "saddle",
    "x² − y²",
    lambda x, y: x**2 - y**2,
    lambda x, y: (2 * x, -2 * y),
    window=((-2.2, 2.2), (-2, 2)),
    start=(-1.8, 0),
    minima=(),
)
double_well = Function(
    "double_well",
    "x⁴ − 3x² + x",
    lambda x: x**4 - 3 * x**2 + x,
    lambda x: (4 * x**3 - 6 * x + 1,),
    window=((-2.2, 2.2),),
    start=(2,),
    minima=((-1.3008395659415772,), (1.1309011226299859,)),
)
# Himmelblau, 1972: four minima of equal depth, with a maximum and four saddle points between them.
himmelblau = Function(
    "himmelblau",
    "(x² + y − 11)² + (x + y² − 7)²",
    lambda x, y: (x**2 + y - 11) ** 2 + (x + y**2 - 7) ** 2,
    lambda x, y: (4 * x * (x**2 + y - 11) + 2 * (x + y**2 - 7), 2 * (x**2 + y - 11) + 4 * y * (x + y**2 - 7)),
    window=((-5.5, 5.5), (-5, 5)),
    start=(0, 0),
    minima=(
        (3, 2),
        (-2.805118086952745, 3.131312518250573),
        (-3.779310253377747, -3.283185991286170),
        (3.584428340330492, -1.848126526964404),
    ),
)

FUNCTIONS = {each.name: each for each in (bowl, valley, rosenbrock, saddle, double_well, himmelblau)}
