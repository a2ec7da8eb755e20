"""How much a fit slows when every core has other work. With one rival for each core, its fair share is 2x.

Usage: python benchmarks/busy.py
"""

import os
import statistics
import subprocess
import sys

import problems
from timing import seconds

import gradfit


def typical(problem):
    times = []
    while sum(times) < 1 or len(times) < 3:
        times.append(seconds(lambda: gradfit.fit(problem.X, problem.y, loss=problem.loss, l2=problem.l2))[0])
    return statistics.mean(times[1:])


if __name__ == "__main__":
    shapes = (500, 10), (300, 100), (2000, 100), (10_000, 30), (1500, 500), (200_000, 50)
    cases = {f"{rows:,} x {columns}": problems.dense("logistic", rows, columns, 0.5) for rows, columns in shapes}
    alone = {title: typical(problem) for title, problem in cases.items()}
    rivals = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(os.cpu_count())]
    try:
        for title, problem in cases.items():
            print(f"{title:<16}{alone[title] * 1000:>8.1f} ms alone{typical(problem) / alone[title]:>7.1f}x when busy")
    finally:
        for rival in rivals:
            rival.kill()
