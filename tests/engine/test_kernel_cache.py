"""Whatever happens to the disk cache, a kernel computes its own formula."""

import errno
import logging
import os

import numba
import pytest

from gradfit.engine.blocks import jit


def times(factor):
    return lambda x: factor * x


@pytest.fixture
def fresh(tmp_path, monkeypatch, caplog):
    """Call it as a new process would: it returns the formula's value at 1, and whether it had to be compiled."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def run(function):
        def applied(formula, x):
            return jit.call(formula, (x,))

        caplog.clear()
        with caplog.at_level(logging.INFO, "gradfit"):
            return jit.kernel(applied)(jit.Formula(function), 1.0), bool(caplog.records)

    return run


def test_formulas_that_differ_only_in_a_closure_a_constant_or_a_global_have_their_own_kernels(fresh):
    cells = [eval(f"lambda x: {text} * x", {"a": a}) for text, a in [("4.0", 0), ("5.0", 0), ("a", 6.0), ("a", 7.0)]]
    functions = [times(2.0), times(3.0), *cells]
    for compiles in (True, False):
        assert [fresh(function) for function in functions] == [(value, compiles) for value in range(2, 8)]


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: other,
        lambda own, other: b"",
        lambda own, other: own[:-50],
        lambda own, other: own[:999] + bytes(200) + own[1199:],
    ],
    ids=["another kernel", "empty", "cut short", "overwritten in part"],
)
def test_a_wrong_or_damaged_file_is_compiled_again_and_repaired(fresh, tmp_path, damage):
    fresh(times(2.0))
    (own,) = tmp_path.rglob("*.nbc")
    fresh(times(3.0))
    (other,) = set(tmp_path.rglob("*.nbc")) - {own}
    own.write_bytes(damage(own.read_bytes(), other.read_bytes()))
    assert [fresh(times(2.0)), fresh(times(2.0))] == [(2, True), (2, False)]


def test_a_full_disk_costs_only_time(fresh, tmp_path, monkeypatch):
    def full(*paths):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert [fresh(times(2.0)), fresh(times(2.0))] == [(2, True), (2, True)]
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
