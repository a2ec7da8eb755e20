"""Time to a relative excess of 1e-6: gradfit with tol=1e-6, beside each peer at its loosest sufficient tolerance.

Usage: python benchmarks/solvers.py [PROBLEM ...] [--json FILE]
"""

import argparse
import json
import multiprocessing
import tracemalloc
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import peers
import problems
import scipy.sparse as sp
from scipy.special import log_softmax, xlogy
from timing import best_of, seconds

import gradfit

EXCESS = 1e-6
TOLERANCES = (1e-1, 1e-2, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6, 3e-7, 1e-7, 3e-8, 1e-8, 1e-10)


def value(problem, parameters):
    """The objective above the saturated loss, computed without gradfit."""
    coef, y = parameters[:, 1:], problem.y
    z = problem.X @ coef.T + parameters[:, 0]
    if problem.loss == "softmax":
        losses = -log_softmax(z, axis=1)[np.arange(len(y)), y.astype(int)]
    elif problem.loss == "logistic":
        losses = np.logaddexp(0, (1 - 2 * y) * z[:, 0])
    elif problem.loss == "poisson":
        losses = np.exp(z[:, 0]) - y * z[:, 0] - y + xlogy(y, y)
    else:
        losses = (z[:, 0] - y) ** 2 / 2
    return losses.mean() + problem.l1 * abs(coef).sum() + problem.l2 * (coef**2).sum() / 2


def ours(problem, tol):
    model = gradfit.fit(problem.X, problem.y, loss=problem.loss, l1=problem.l1, l2=problem.l2, tol=tol)
    assert model.status == "converged"
    return model.parameters


def try_peer(solver, problem, optimum, pipe):
    """Tighten the tolerance until the peer is accurate enough. Each run is announced, so that it can be cut short."""
    warnings.simplefilter("ignore")
    solver(replace(problem, X=problem.X[:300], y=problem.y[:300]), 0.1)  # imports and compiles
    for tol in TOLERANCES:
        pipe.send(None)
        took, found = seconds(lambda: solver(problem, tol))  # noqa: B023
        if value(problem, found) <= optimum * (1 + EXCESS):
            pipe.send(took)
            if took < 4:
                pipe.send(min(took, best_of(lambda: solver(problem, tol), budget=2)))  # noqa: B023
            return


def peer_time(solver, problem, optimum, limit):
    """None if a run takes longer than ``limit`` seconds, or the peer never gets there."""
    ours_end, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=try_peer, args=(solver, problem, optimum, theirs))
    process.start()
    theirs.close()
    took, patience = None, 120
    try:
        while ours_end.poll(patience):
            took = ours_end.recv()
            patience = limit if took is None else 60
    except EOFError:
        pass
    process.kill()
    return took


def race(name):
    title, make = problems.PROBLEMS[name]
    problem = make()
    optimum = value(problem, ours(problem, 1e-11))
    assert value(problem, ours(problem, EXCESS)) <= optimum * (1 + EXCESS)
    took = best_of(lambda: ours(problem, EXCESS), budget=3)
    tracemalloc.start()
    ours(problem, EXCESS)
    extra = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    X, ones = problem.X, np.ones(problem.X.shape[1])
    size = X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes
    read = best_of(lambda: X @ ones, budget=0.5)

    times = {}
    for peer, solver in peers.solvers(problem).items():
        if found := peer_time(solver, problem, optimum, 0.1 + 1.1 * min(times.values(), default=15)):
            times[peer] = found
    fastest = min(times, key=times.get)
    print(
        f"{title:<38}{took:>9.4f}{took / read:>7.1f}{extra / size:>8.0%}{times[fastest] / took:>7.1f}x  "
        + ", ".join(f"{peer} {times[peer]:.4g}" for peer in sorted(times, key=times.get)),
        flush=True,
    )
    return {"problem": title, "gradfit": took, "reads": took / read, "memory": extra / size, "peers": times}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PROBLEM", help=", ".join(problems.PROBLEMS))
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*fork")
    print(f"{'problem':<38}{'seconds':>9}{'reads':>7}{'memory':>8}{'ratio':>8}  peers that came near the fastest")
    results = [race(name) for name in arguments.names or problems.PROBLEMS]
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1))
