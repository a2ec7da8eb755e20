"""A traced formula, printed and run, gives what the formula itself gives."""

import itertools
import math
import random
from math import sqrt

import numpy as np
import pytest
from plot.browser import shared_browser

from gradfit.engine.losses import Huber, Logistic, Squared
from gradfit.engine.tracing import FUNCTIONS, JAVASCRIPT, PYTHON, TraceError, statements, trace, written

POINTS = list(itertools.product([-2.5, -0.5, 0.0, 1.0, 3.0], [-1.5, 0.25, 2.0]))


def helper(x):
    return sqrt(math.fabs(x) + 1)


def branching(x, y):
    total = float(x)
    if x > 0 and not y > 1:
        total += helper(y)
    elif -1 < x < y:
        return max(x, y, 0.5), 0
    for power in range(3):
        total *= min(x**power, 2)
    return total, math.cos(math.pi * y)


FORMULAS = [
    branching,
    lambda x, y: (x - (y - x), x / (y * 2), np.negative(-x), (-2.0) ** 2 * x, -(y**2), (-y) ** 2, 2 ** -abs(y)),
    lambda x, y: ((y**2) ** x, x % y, 3 * (x // y), (x > 0) * y, np.float64(3) * x, np.square(x), np.clip(x, -1, 1)),
    lambda x, y: (np.where((x > 0) & (y > 0), x, y), np.where((x == 0) | (y <= 0), 1, 2), math.copysign(y, x)),
    lambda x, y: [getattr(np, name)(*[abs(y), x][: getattr(np, name).nin]) for name in FUNCTIONS],
    *(lambda z, y, loss=loss: loss.formula(z, y, 1.0) for loss in (Squared, Logistic, Huber)),
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_python_is_printed_faithfully(formula):
    results = trace(formula, "x", "y")
    lines, names = statements(results, PYTHON)
    for x, y in POINTS:
        exec("\n".join(lines), scope := {"np": np, "x": x, "y": y})
        for printed in (names, [written(result, PYTHON) for result in results]):
            assert [eval(code, scope) for code in printed] == pytest.approx(np.array(formula(x, y), float), rel=1e-14)


def test_javascript_is_printed_faithfully():
    browser = shared_browser() or pytest.skip("Chromium isn't on the PATH")
    for formula in FORMULAS:
        results = trace(formula, "x", "y")
        lines, names = statements(results, JAVASCRIPT)
        printed = ", ".join([*names, *(written(result, JAVASCRIPT) for result in results)])
        code = f"{[*map(list, POINTS)]}.map(([x, y]) => {{ {' '.join(lines)} return [{printed}].map(Number); }})"
        expected = np.array([formula(x, y) for x, y in POINTS], float)
        assert browser.evaluate(code) == pytest.approx(np.tile(expected, 2), rel=1e-13, abs=1e-15)


def test_each_operation_is_computed_once_and_only_if_needed():
    value, slope, _ = trace(lambda z, y: Logistic.formula(z, y, 0.0), "z", "y")
    assert "".join(statements([value, slope], PYTHON)[0]).count("np.exp") == 1
    assert "log1p" not in "".join(statements([slope], PYTHON)[0])


def halved_until_small(x):
    while x > 1:
        x = x / 2
    return x


def running_total(x, seen=[]):  # noqa: B006
    seen.append(x)
    return sum(seen)


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        (lambda x: x + random.random(), "different result"),
        (lambda x: x / np.linalg.norm(x), "norm"),
        (lambda x: x / np.asarray(x).sum(), "array"),
        (lambda x: np.add.reduce(x), "whole vector"),
        (lambda x: [1, 2][int(x)], "single numbers"),
        (lambda x: "x", "in place of a number"),
        (halved_until_small, "loop"),
        (running_total, "from one call to the next"),
    ],
)
def test_what_cannot_be_traced_is_refused(formula, reason):
    with pytest.raises(TraceError, match=reason):
        trace(formula, "x")
