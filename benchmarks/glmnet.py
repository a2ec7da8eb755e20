"""``l1="auto"`` on 400 x 20,000 dense columns, beside R's cv.glmnet with five folds.

Usage: python benchmarks/glmnet.py [path of Rscript]
"""

import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import problems
from timing import best_of

import gradfit

SCRIPT = """
suppressMessages(library(glmnet))
given <- commandArgs(TRUE)
table <- matrix(readBin(given[1], "double", 400 * 20001), 400, byrow = TRUE)
x <- table[, -1]
cat(system.time(cv.glmnet(x, table[, 1], family = given[2], nfolds = 5))[["elapsed"]])
"""

if __name__ == "__main__":
    for loss, family in (("squared", "gaussian"), ("logistic", "binomial")):
        problem = problems.dense(loss, 400, 4000, 0.5, nonzero=10)
        X = np.hstack([problem.X, np.random.default_rng(1).normal(size=(400, 16_000))])
        ours = partial(gradfit.fit, X, problem.y, loss=loss, l1="auto")
        ours()  # compiles
        took = best_of(ours)
        with tempfile.TemporaryDirectory() as folder:
            np.column_stack([problem.y, X]).tofile(f"{folder}/rows")
            command = [sys.argv[1] if len(sys.argv) > 1 else "Rscript", "-e", SCRIPT, f"{folder}/rows", family]
            theirs = float(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
        print(f"{loss:<10}{took:>7.2f} s   cv.glmnet {theirs:.2f} s{theirs / took:>7.1f}x", flush=True)
