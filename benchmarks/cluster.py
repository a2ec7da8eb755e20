"""Logistic regression on two Dask workers, beside dask-glm: the time to a relative excess of 1e-6.

    python benchmarks/cluster.py [--rows 1000000] [--columns 100]

The rows are on the workers before any clock starts. dask-glm gets the fewest iterations that reach the excess.
"""

import argparse
import warnings

import dask.array as da
import numpy as np
from dask_glm import algorithms
from distributed import Client, LocalCluster, wait
from timing import best_of

import gradfit

EXCESS = 1e-6
BUDGET = 15  # seconds for each contestant's repeats


def newton(X, y, steps):
    """dask-glm's quickest solver here. It needs no scaling, so it is spared those passes."""
    return algorithms.newton(X, y, max_iter=steps, tol=0, normalize=False)


def make_rows(rows, columns, chunks):
    """Gaussian columns whose neighbours are correlated at 0.9."""
    rng, size = da.random.default_rng(0), -(-rows // chunks)
    mixing = np.linalg.cholesky(0.9 ** abs(np.subtract.outer(np.arange(columns), np.arange(columns))))
    X = rng.standard_normal((rows, columns), chunks=(size, -1)).map_blocks(np.dot, mixing.T)
    coef = np.random.default_rng(1).standard_normal(columns) / np.sqrt(columns)
    return X, (rng.logistic(size=rows, chunks=size) < X @ coef + 0.3).astype(float)


def mean_loss(with_ones, y, parameters):
    return float(da.logaddexp(0, (1 - 2 * y) * (with_ones @ parameters)).mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=100)
    parser.add_argument("--chunks", type=int, default=8)
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        X, y = client.persist(make_rows(args.rows, args.columns, args.chunks))
        # dask-glm takes its intercept as a column.
        with_ones = client.persist(X.map_blocks(np.insert, 0, 1.0, axis=1, chunks=(X.chunks[0], args.columns + 1)))
        wait([X, y, with_ones])
        # The optimum comes from the peer, so that gradfit isn't its own judge.
        optimum = mean_loss(with_ones, y, newton(with_ones, y, 7))
        print(f"{args.rows:,} x {args.columns} logistic in {args.chunks} chunks, on 2 workers of 1 thread")

        model = gradfit.fit(X, y, tol=EXCESS)  # the workers import Numba and load the kernels
        own = best_of(lambda: gradfit.fit(X, y, tol=EXCESS), BUDGET)
        excess = mean_loss(with_ones, y, model.parameters[0]) / optimum - 1
        print(f"{'gradfit':<18}{own:7.2f} s   excess {excess:8.1e}   {model.passes:.1f} passes, {model.status}")

        for steps in range(20):
            if (excess := mean_loss(with_ones, y, newton(with_ones, y, steps)) / optimum - 1) <= EXCESS:
                break
        seconds = best_of(lambda: newton(with_ones, y, steps), BUDGET)
        print(f"{'dask-glm Newton':<18}{seconds:7.2f} s   excess {excess:8.1e}   {seconds / own:.1f}x gradfit's time")


if __name__ == "__main__":
    main()
