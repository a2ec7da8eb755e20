"""The status and the gap on wide problems whose optimum is planted. It prints each fault, and the counts so far.

Usage: python benchmarks/status.py [FIRST_SEED [COUNT]] [--largest PARAMETERS] [--slow SECONDS]
"""

import argparse
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from planted import planted

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("count", type=int, nargs="?", default=2000)
    parser.add_argument("--largest", type=int, default=20_000)
    parser.add_argument("--slow", type=float, default=30, help="also print the fits that take longer than this")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    counts = Counter()
    for seed in range(arguments.first, arguments.first + arguments.count):
        problem, tol = planted(seed, arguments.largest), 1e-4 if seed % 5 == 4 else 1e-8
        began = time.process_time()
        model = problem.fit(tol=tol)
        took, fault = time.process_time() - began, problem.fault(model, tol)
        counts[fault.partition(":")[0] if fault else f"rightly {model.status}"] += 1
        if fault or took > arguments.slow:
            print(f"{seed}: {problem.title}: {fault or 'right'}, {took:.1f} s, {model.passes:.0f} passes", flush=True)
        if counts.total() % 100 == 0 or counts.total() == arguments.count:
            print(f"After {counts.total():,}: {dict(counts)}", flush=True)
