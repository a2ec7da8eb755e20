"""Rows that are streamed from a temporary file."""

import errno
import gc
import io
import os
import signal
import subprocess
import sys
import tempfile

import numpy as np
import psutil
import pytest
from data.reading import arrays, read

import gradfit
from gradfit.data import ReadOptions, Roles, read_dataset
from gradfit.engine.blocks.block import Block
from gradfit.engine.sources import budget, spill
from gradfit.errors import DataWarning, InputError

linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.fixture
def streamed(monkeypatch, in_pieces, tmp_path):
    """Leaves no memory for rows. Gives the temporary folder."""
    monkeypatch.setattr(spill, "SURELY_FITS", 500)
    monkeypatch.setattr(budget.Budget, "shares", budget.Shares(rows=500, levels=10**8, solver=10**8))
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    return tempfile.tempdir


@pytest.fixture
def claims(write):
    """Sorted by the target, with gaps, and with a level that only the last rows have."""
    rng = np.random.default_rng(0)
    counts = np.sort(rng.poisson(1.0, 300))
    rows = [
        f"{'' if row % 11 == 3 else round(rng.normal(count), 2)},{'late' if row > 295 else 'abc'[row % 3]},"
        f"{1 + row % 2},{rng.uniform(0.5, 1):.2f},{count}\n"
        for row, count in enumerate(counts)
    ]
    return write("x,group,w,years,y\n" + "".join(rows))


def held_open(folder, pid="self"):
    links = (os.path.realpath(f"/proc/{pid}/fd/{fd}") for fd in os.listdir(f"/proc/{pid}/fd"))
    return [link for link in links if link.startswith(str(folder))]


@pytest.mark.parametrize("options", [{}, {"missing": "mean", "min_count": 5}, {"holdout": 0.3}])
def test_streamed_rows_are_the_same_rows(claims, request, options):
    options = {"weights": "w", "exposure": "years", **options}
    expected = read(claims, **options)
    request.getfixturevalue("streamed")
    table = read(claims, **options)
    assert isinstance(table.source, spill.SpillSource)
    assert table.names == expected.names
    assert (table.source.rows, table.source.entries) == (expected.source.rows, expected.source.entries)
    for part in ("X", "y", "weights", "offset"):
        np.testing.assert_allclose(getattr(table, part), getattr(expected, part), rtol=1e-14)
    if table.held_out:
        np.testing.assert_array_equal(arrays(table.held_out).X, arrays(expected.held_out).X)


def test_a_streamed_source_takes_transforms_and_shuffles(claims, streamed):
    table = read(claims)
    source = table.source
    np.testing.assert_array_equal(source.take(np.array([0, 100, 250])).to_dense(), table.X[[0, 100, 250]])
    doubled = source.transform(lambda block, factor: Block(block.dense, None, factor * block.y), 2)
    assert (doubled.columns, doubled.reduce(lambda block: block.y.sum())) == (3, 2 * table.y.sum())
    firsts = [block.first for block in source.visit(np.random.default_rng(0))]
    assert firsts != sorted(firsts) == [block.first for block in source.visit()]


def test_libsvm_and_frames_stream_too(write, streamed):
    import pyarrow

    table = read(write("".join(f"{i % 2} {1 + i % 5}:{i}\n" for i in range(200))), None)
    assert isinstance(table.source, spill.SpillSource)
    assert table.X.sum(axis=1).tolist() == list(range(200))
    table = read(pyarrow.table({"x": range(200), "y": range(200)}), memory="100GB")
    assert isinstance(table.source, spill.SpillSource)
    assert table.column("x") == list(range(200))


@pytest.mark.parametrize(
    "options", [{}, {"l1": 0.01}, {"optimizer": gradfit.Adam(batch_size=20, epochs=1, shuffle=False), "tol": 0}]
)
@pytest.mark.filterwarnings("ignore::gradfit.errors.ConvergenceWarning")
def test_a_streamed_fit_is_the_same_fit(claims, request, options):
    expected = gradfit.fit(claims, "y", exposure="years", **options)
    request.getfixturevalue("streamed")
    model = gradfit.fit(claims, "y", exposure="years", **options)
    assert "streamed" in " ".join(model.notes)
    assert model.status == expected.status
    assert model.objective == pytest.approx(expected.objective, rel=1e-7)
    assert model.metrics == pytest.approx(expected.metrics, rel=1e-5)
    if not options:
        np.testing.assert_allclose(model.stderr, expected.stderr, rtol=1e-6)


@linux
def test_the_spill_has_no_name_and_goes_with_its_source(claims, streamed):
    table = read(claims)
    assert (os.listdir(streamed), len(held_open(streamed))) == ([], 1)
    del table
    gc.collect()
    assert not held_open(streamed)


@linux
def test_an_interrupted_fit_closes_its_spill(claims, streamed):
    with pytest.raises(KeyboardInterrupt), read_dataset(claims, Roles("y"), ReadOptions()):
        raise KeyboardInterrupt
    assert not held_open(streamed)


def test_a_full_disk_is_explained(claims, streamed, monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            if self.tell() > 20_000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    disk = Full()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda prefix: disk)
    with pytest.raises(InputError, match=r"No space left on device.*TMPDIR"):
        read(claims)
    assert disk.closed


@pytest.mark.parametrize("addition", ["1,a,1,1,1\n", "1,a"])
def test_a_file_that_changes_while_it_is_read_is_refused(claims, streamed, monkeypatch, addition):
    append = spill.Store.append

    def meddle(store, chunk):
        if not len(store):
            with claims.open("a") as file:
                file.write(addition)
        append(store, chunk)

    monkeypatch.setattr(spill.Store, "append", meddle)
    with pytest.raises(InputError, match="changed while it was being read"):
        read(claims)


def test_a_file_that_changes_later_leaves_the_rows_as_they_were(claims, streamed):
    expected = read(claims)
    with (
        pytest.warns(DataWarning, match="changed during the fit"),
        read_dataset(claims, Roles("y"), ReadOptions()) as rows,
    ):
        claims.write_text("x,y\n1,2\n")
    np.testing.assert_array_equal(arrays(rows.source).X, expected.X)


@pytest.mark.parametrize(("size", "expected"), [("500MB", 5e8), ("1.5 GiB", 1.5 * 2**30), ("2g", 2e9), (1e9, 1e9)])
def test_sizes(size, expected):
    assert budget.parse_size(size) == expected


@pytest.mark.parametrize(
    ("memory", "message"), [("50MB", r"too small.*needs \d+MB"), ("lots", "a size"), (-1, "a size")]
)
def test_an_unworkable_budget_is_refused(claims, memory, message):
    with pytest.raises(InputError, match=message):
        read(claims, memory=memory)


@pytest.mark.parametrize(
    ("membership", "folder", "limit", "held"),
    [
        ("0::/jobs/mine", "jobs", "memory.max", "anon"),
        ("4:memory:/gone", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_control_groups_limit_is_found(write, tmp_path, membership, folder, limit, held):
    write("max\n", "root/jobs/mine/memory.max")
    write("1000\n", f"root/{folder}/{limit}")
    write(f"file 500\n{held} 300\n", f"root/{folder}/memory.stat")
    assert budget._cgroup_room(tmp_path / "root", write(f"2:cpu:/\n{membership}\n", "cgroup")) == 700


def test_streaming_needs_no_flag_when_memory_is_short(write, monkeypatch):
    path = write("x,y\n" + "1,2\n" * 600_000)
    assert not isinstance(read(path).source, spill.SpillSource)
    monkeypatch.setattr(budget, "_cgroup_room", lambda: 10**8)
    assert isinstance(read(path).source, spill.SpillSource)


CHILD = """
import sys
from gradfit.engine.sources import budget
from gradfit.data import *
budget.Budget.shares = budget.Shares(0, 10**8, 10**8)
with read_dataset([sys.argv[1]] * int(sys.argv[2]), Roles("y"), ReadOptions()) as dataset:
    total = dataset.source.reduce(lambda block: block.dense.sum())
    peak = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
    print(total, int(peak) * 1024, flush=True)
    sys.stdin.read()
"""


@linux
def test_memory_stays_flat_at_ten_times_the_rows_and_a_killed_process_leaves_nothing(write, tmp_path):
    path = write("a,b,c,y\n" + "1.25,2.25,3.25,0.25\n" * 500_000)
    folder = tempfile.mkdtemp(dir=tmp_path)
    peaks = []
    for copies in (1, 10):
        command = [sys.executable, "-c", CHILD, path, str(copies)]
        environment = os.environ | {"TMPDIR": folder, "OMP_NUM_THREADS": "2"}
        with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as child:
            total, peak = map(float, child.stdout.readline().split())
            assert held_open(folder, child.pid)
            child.send_signal(signal.SIGTERM)
        assert (total, os.listdir(folder)) == (3.375e6 * copies, [])
        peaks.append(peak)
    assert peaks[1] - peaks[0] < 60e6  # the further rows take 144 MB
