"""Logistic regression on a GPU, beside PyTorch's L-BFGS: the time to a relative excess of 1e-6.

    python benchmarks/gpu.py [--rows 20000000] [--columns 128]

It needs CuPy and PyTorch. The float32 rows are on the GPU before any clock starts, and both solvers share them.
PyTorch gets the fewest iterations that reach the excess.
"""

import argparse

import numpy as np
from timing import best_of

import gradfit

EXCESS = 1e-6
SLAB = 1 << 19  # rows that are made, or widened to float64, at a time


def make_rows(xp, rows, columns):
    """Gaussian columns whose neighbours are correlated at 0.9."""
    rng = xp.random.default_rng(0)
    mixing = np.linalg.cholesky(0.9 ** abs(np.subtract.outer(np.arange(columns), np.arange(columns))))
    X = xp.empty((rows, columns), np.float32)
    for start in range(0, rows, SLAB):
        slab = X[start : start + SLAB]
        slab[:] = rng.standard_normal(slab.shape, dtype=np.float32) @ xp.asarray(mixing.T, np.float32)
    z = X @ (rng.standard_normal(columns, dtype=np.float32) / columns**0.5) + 0.3
    return X, (rng.random(rows) < 1 / (1 + xp.exp(-z))).astype(np.float32)


def slabs(xp, X, y):
    for start in range(0, len(X), SLAB):
        part = X[start : start + SLAB]
        yield xp.hstack([xp.ones((len(part), 1)), part]), y[start : start + SLAB]


def mean_loss(xp, X, y, parameters):
    parameters = xp.asarray(parameters, np.float64)
    return sum(float(xp.logaddexp(0, (1 - 2 * t) * (A @ parameters)).sum()) for A, t in slabs(xp, X, y)) / len(X)


def newton(xp, X, y):
    """The optimum in float64, so that gradfit isn't its own judge."""
    parameters = xp.zeros(X.shape[1] + 1)
    for _ in range(10):
        gradient = hessian = 0
        for A, t in slabs(xp, X, y):
            p = 1 / (1 + xp.exp(-(A @ parameters)))
            gradient, hessian = gradient + (p - t) @ A, hessian + (A.T * (p * (1 - p))) @ A
        parameters -= xp.linalg.solve(hessian, gradient)
    return parameters


def torch_lbfgs(torch, X, y, steps):
    X, y = torch.from_dlpack(X), torch.from_dlpack(y)
    parameters = torch.zeros(X.shape[1] + 1, device=X.device, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [parameters], max_iter=steps, tolerance_grad=0, tolerance_change=0, line_search_fn="strong_wolfe"
    )

    def closure():
        optimizer.zero_grad()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(X @ parameters[1:] + parameters[0], y)
        loss.backward()
        return loss

    optimizer.step(closure)
    return parameters.detach().cpu().numpy()


def timed(solve, synchronize):
    """The least time, after a run that compiles the kernels, and the answer."""
    answer = solve()
    synchronize()
    return best_of(lambda: (solve(), synchronize())), answer


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--columns", type=int, default=128)
    args = parser.parse_args()
    try:
        import cupy
        import torch

        name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    except (ImportError, RuntimeError) as error:
        parser.exit(2, f"This needs a GPU, CuPy and PyTorch: {error}\n")

    X, y = make_rows(cupy, args.rows, args.columns)
    optimum, synchronize = mean_loss(cupy, X, y, newton(cupy, X, y)), cupy.cuda.Device().synchronize
    print(f"{args.rows:,} x {args.columns} float32 logistic on {name}")
    print(f"{'one read of X':<16}{1000 * timed(torch.from_dlpack(X).sum, synchronize)[0]:8.1f} ms")

    own, model = timed(lambda: gradfit.fit(X, y, tol=EXCESS), synchronize)
    excess = mean_loss(cupy, X, y, model.parameters[0]) / optimum - 1
    print(f"{'gradfit':<16}{1000 * own:8.1f} ms   excess {excess:8.1e}   {model.passes:.1f} passes, {model.status}")

    for steps in range(5, 205, 5):
        if (excess := mean_loss(cupy, X, y, torch_lbfgs(torch, X, y, steps)) / optimum - 1) <= EXCESS:
            break
    seconds, _ = timed(lambda: torch_lbfgs(torch, X, y, steps), synchronize)
    print(f"{'PyTorch L-BFGS':<16}{1000 * seconds:8.1f} ms   excess {excess:8.1e}   max_iter={steps}")


if __name__ == "__main__":
    main()
