"""100,000 steps of ``gradfit.minimize`` beside the same steps in a hand-written loop, which keeps no path."""

import warnings
from time import perf_counter

import numpy as np

import gradfit

STEPS, START = 100_000, np.array([-1.2, 1.0])
CURVATURES = np.array([1.0, 25.0])


def rosenbrock(v):
    return (1 - v[0]) ** 2 + 100 * (v[1] - v[0] ** 2) ** 2


def rosenbrock_gradient(v):
    return np.array([2 * (v[0] - 1) - 400 * v[0] * (v[1] - v[0] ** 2), 200 * (v[1] - v[0] ** 2)])


def plain_descent(gradient, lr):
    x = START
    for _ in range(STEPS):
        x = x - lr * gradient(x)
    return x


def plain_adam(gradient, lr):
    x, m, v = START, 0.0, 0.0
    for t in range(1, STEPS + 1):
        g = gradient(x)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        x = x - lr * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    return x


def fastest(function, *arguments):
    """The best of five times, and the result."""
    times = []
    for _ in range(5):
        began = perf_counter()
        result = function(*arguments)
        times.append(perf_counter() - began)
    return min(times), result


def main():
    warnings.simplefilter("ignore", gradfit.ConvergenceWarning)
    problems = {
        "Rosenbrock": (rosenbrock, rosenbrock_gradient),
        "quadratic": (lambda v: v @ (CURVATURES * v) / 2, lambda v: CURVATURES * v),
    }
    print(f"{'function':<12}{'rule':<6}{'by hand':>10}{'minimize':>10}{'ratio':>7}")
    for name, (f, gradient) in problems.items():
        for rule, loop in ((gradfit.GD, plain_descent), (gradfit.Adam, plain_adam)):
            lr = 1e-5  # so small that no run ends early
            by_hand, expected = fastest(loop, gradient, lr)
            ours, run = fastest(gradfit.minimize, f, START, rule(lr=lr, epochs=STEPS), gradient)
            assert run.steps == STEPS and np.allclose(run.x, expected, atol=1e-4)
            print(f"{name:<12}{rule.__name__:<6}{by_hand:>9.3f}s{ours:>9.3f}s{ours / by_hand:>7.2f}")


if __name__ == "__main__":
    main()
