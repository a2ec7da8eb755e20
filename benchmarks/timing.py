"""Clocks for the benchmarks."""

import time


def seconds(job):
    """How long a call took, and what it returned."""
    began = time.perf_counter()
    result = job()
    return time.perf_counter() - began, result


def best_of(job, budget=2.0):
    """The shortest of as many calls as fit in about ``budget`` seconds, and of at least one."""
    time.sleep(0.2)  # the last contestant's BLAS threads spin for a while
    times = [spent := seconds(job)[0]]
    while spent + times[-1] < budget:
        times.append(seconds(job)[0])
        spent += times[-1]
    return min(times)
