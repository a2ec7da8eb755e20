"""How long the figures take.

Usage: python benchmarks/figures.py [--rows 1000000] [--columns 100] [--repeats 5]
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import problems
from timing import seconds

import gradfit

HERE = Path(__file__).resolve().parent
ADAGRAD = ["--target=y", "--optimizer=adagrad", "--lr=1", "--start=-120,-4", "--no-scale", "--epochs=100000"]


def surface(loss, rows, columns, repeats):
    """From the model to the bytes of a PNG."""
    problem = problems.dense(loss, rows, columns)
    model = gradfit.fit(problem.X, problem.y, loss=loss, l2=problem.l2)
    meter = model.training.problem.objective.meter
    before = meter.passes
    captions = [text.get_text() for text in gradfit.plot.surface(model).axes[0].texts]
    passes = meter.passes - before
    best = min(seconds(lambda: gradfit.plot.surface(model).savefig(io.BytesIO()))[0] for _ in range(repeats))
    sample = next((line for caption in captions for line in caption.split("\n") if "sample" in line), "All rows")
    print(f"{loss:<9}{rows:>12,}{passes:>8.2f}{best:>10.2f}   {sample}")


def adagrad_example(repeats):
    """Whole processes, taking turns. A first run of each fills the caches of bytecode, kernels and fonts."""
    data = str(HERE.parent / "examples" / "ten_points.csv")
    with tempfile.TemporaryDirectory() as folder:
        figure = os.path.join(folder, "figure.png")
        commands = {
            "gradfit fit --plot": [sys.executable, "-m", "gradfit", "fit", data, *ADAGRAD, "--plot", figure],
            "plain script": [sys.executable, str(HERE / "plain_adagrad.py"), data, figure],
        }
        environment = {**os.environ, "MPLBACKEND": "agg", "PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}

        def run(command):
            return seconds(lambda: subprocess.run(command, env=environment, check=True, capture_output=True))[0]

        rounds = [[run(command) for command in commands.values()] for _ in range(1 + repeats)]
    for name, best in zip(commands, np.min(rounds[1:], axis=0), strict=True):
        print(f"{name:<22}{best:>6.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    print(f"A 200 x 200 surface on {options.columns} columns, best of {options.repeats}")
    print(f"{'loss':<9}{'rows':>12}{'passes':>8}{'seconds':>10}")
    for rows in (options.rows // 1000, options.rows // 30, options.rows):
        surface("squared", rows, options.columns, options.repeats)
    for loss in ("logistic", "poisson"):
        surface(loss, options.rows, options.columns, options.repeats)
    print(f"\nThe 100,000-step Adagrad example, fitted and drawn, best of {options.repeats}")
    adagrad_example(options.repeats)


if __name__ == "__main__":
    main()
