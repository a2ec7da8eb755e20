"""Whole processes: the command line beside the scripts that people write for the same job.

Usage: python benchmarks/commands.py [--rows 3000000] [--repeats 3]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import seconds

DIABETES = Path(__file__).resolve().parents[1] / "examples" / "diabetes.csv"

WRITE = """
import sys, numpy as np, polars as pl, problems
problem = problems.dense("logistic", int(sys.argv[1]), 20)
table = pl.DataFrame(problem.X, schema=[f"x{j}" for j in range(20)]).with_columns(y=problem.y.astype(np.int8))
table.write_csv(sys.argv[2], float_precision=4)
features = [pl.format(f"x{j}:{{}}", pl.col(f"x{j}").round(4)) for j in range(20)]
lines = table.select(pl.concat_str([2 * pl.col("y") - 1, pl.lit("|"), *features], separator=" "))
lines.write_csv(sys.argv[3], include_header=False)
"""
PANDAS = """
import sys, pandas as pd
from sklearn.linear_model import LinearRegression
table = pd.read_csv(sys.argv[1])
print(LinearRegression().fit(table.drop(columns="Y"), table["Y"]).coef_)
"""
POLARS = """
import sys, polars as pl
from sklearn.linear_model import LogisticRegression
table = pl.read_csv(sys.argv[1])
print(LogisticRegression(solver="newton-cholesky").fit(table.drop("y").to_numpy(), table["y"].to_numpy()).coef_)
"""
POLARS_PREDICT = """
import sys, numpy as np, polars as pl
from scipy.special import expit
p = expit(pl.read_csv(sys.argv[1]).drop("y").to_numpy() @ np.full(20, 0.1))
pl.DataFrame({"y": (p > 0.5).astype(int), "p0": 1 - p, "p1": p}).write_csv(sys.argv[2])
"""
VOWPAL = """
import sys, vowpalwabbit
vowpalwabbit.Workspace(arg_list=["-d", sys.argv[1], "--loss_function", "logistic", "--quiet"]).finish()
"""


def run(arguments, environment):
    """Peak megabytes."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, stdout=subprocess.DEVNULL)
    _, code, usage = os.wait4(process.pid, 0)
    process.returncode = code
    assert code == 0, arguments
    return usage.ru_maxrss * 1024 / 1e6


def main(rows, repeats, folder):
    csv, vw, model, out = (folder / name for name in ("rows.csv", "rows.vw", "model.json", "out.csv"))
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(folder), "PYTHONDONTWRITEBYTECODE": ""}
    run(["-c", WRITE, rows, csv, vw], {**environment, "PYTHONPATH": str(Path(__file__).parent)})
    os.sync()
    print(f"{rows:,} x 20, {csv.stat().st_size / 1e6:.0f} MB of CSV")
    command = ["-m", "gradfit"]
    fit = [*command, "fit", csv, "--target", "y"]
    jobs = {
        "gradfit --help": [*command, "--help"],
        "diabetes: gradfit": [*command, "fit", DIABETES, "--target", "Y"],
        "diabetes: pandas + scikit-learn": ["-c", PANDAS, DIABETES],
        "CSV: gradfit": fit,
        "CSV: gradfit --save": [*fit, "--save", model],
        "CSV: Polars + scikit-learn": ["-c", POLARS, csv],
        "CSV: gradfit --memory 500MB": [*fit, "--memory", "500MB"],
        "CSV: Vowpal Wabbit, one pass": ["-c", VOWPAL, vw],
        "predict: gradfit": [*command, "predict", model, csv, "--output", out],
        "predict: Polars + NumPy": ["-c", POLARS_PREDICT, csv, out],
    }
    for name, arguments in jobs.items():
        # The first run fills the caches of bytecode and kernels.
        took, peak = min([seconds(partial(run, arguments, environment)) for _ in range(1 + repeats)][1:])
        print(f"{name:<34}{took:>7.2f} s{peak:>7.0f} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    with tempfile.TemporaryDirectory() as scratch:
        main(**vars(parser.parse_args()), folder=Path(scratch))
