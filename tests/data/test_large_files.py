"""Rows that are streamed from a temporary file."""

import errno
import gc
import io
import mmap
import os
import signal
import subprocess
import sys
import tempfile

import numpy as np
import psutil
import pyarrow
import pyarrow.parquet
import pytest
from data.reading import arrays, read

import gradfit
from gradfit.data import ReadOptions, Roles, read_dataset
from gradfit.data.readers import record_batches
from gradfit.data.readers.header import Hints
from gradfit.data.readers.input import Input
from gradfit.data.training import scan
from gradfit.data.training.levels import LevelSketch
from gradfit.data.types.cells import Request
from gradfit.engine.blocks.block import Block
from gradfit.engine.objective.targets import resolve_targets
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
    assert held_open(streamed) and not os.listdir(streamed)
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


@pytest.mark.parametrize("maps", [True, False])
def test_test_rows_never_overwrite_training_rows(claims, write, request, monkeypatch, maps):
    """As on Windows, where mapping or reading a file moves its position."""
    test = write("x,group,w,years,y\n" + "9,a,1,1,7\n" * 100, "test.csv")
    expected, mappings, real = read(claims, test=test), [], mmap.mmap

    def rewinding(descriptor, *arguments):
        mappings.append(real(descriptor, *arguments))
        os.lseek(descriptor, 0, os.SEEK_SET)
        return mappings[-1]

    request.getfixturevalue("streamed")
    monkeypatch.setattr(mmap, "mmap", rewinding)
    if not maps:
        monkeypatch.delattr(mmap, "MADV_DONTNEED", raising=False)
    table = read(claims, test=test)
    np.testing.assert_array_equal(table.X, expected.X)
    np.testing.assert_array_equal(arrays(table.held_out).X, arrays(expected.held_out).X)
    assert len(mappings) <= 2 * maps  # once for the training rows, and again when the file has grown


def test_recoded_labels_keep_the_solvers_share(write):
    path = write("x,y\n" + "1,-1\n2,1\n3,-1\n4,1\n")
    with read_dataset(path, Roles("y"), ReadOptions(), memory="64GB") as dataset:
        assert resolve_targets(dataset, "auto").source.spare_bytes == 1 << 30


@pytest.fixture
def little_room_for_levels(monkeypatch, in_pieces):
    monkeypatch.setattr(scan, "SURELY_FITS", 0)
    monkeypatch.setattr(budget.Budget, "shares", budget.Shares(rows=10**8, levels=20_000, solver=10**8))


@pytest.mark.parametrize("order", [lambda row: row % 300, lambda row: row // 4])
def test_memory_never_turns_a_category_into_an_identifier(write, request, order):
    path = write("id,customer,x,y\n" + "".join(f"r{row},c{order(row)},{row % 7},{row}\n" for row in range(1200)))
    assert set(read(path).encoding.columns) == {"x", "customer"}
    request.getfixturevalue("little_room_for_levels")
    with pytest.raises(InputError, match="'customer' has at least 300 levels, and they don't fit"):
        read(path)
    assert read(path, exclude="customer").names == ("x",)
    with pytest.raises(InputError, match="'id' has at least"):
        read(path, features="id,x")


@pytest.mark.parametrize("count", [1000, 200_000])
def test_the_sketch_of_levels_is_a_close_lower_bound_in_any_order(count):
    levels, ones = [f"user{number}" for number in range(count)], np.ones(count, int)
    whole, first, second = LevelSketch(), LevelSketch(), LevelSketch()
    whole.add([*levels, ""], np.append(ones, 5))
    first.add(levels[: count // 3 : -1], ones[: count // 3 : -1])
    second.add(levels[: count // 2], ones[: count // 2])
    first.absorb(second)
    assert 0.96 * count <= first.distinct == whole.distinct <= count == whole.rows


def test_long_text_makes_batches_short(tmp_path):
    for texts in ([f"{row} {'word ' * 400}" for row in range(6000)], ["word " * 400] * 6000):
        pyarrow.parquet.write_table(pyarrow.table({"text": texts}), tmp_path / "text.parquet")
        with Input(tmp_path / "text.parquet", ReadOptions(), Hints()) as source:
            sizes = [batch.rows for batch in source.batches(["text"], Request({}))]
        assert sum(sizes) == 6000 and max(sizes) * 2000 < 5e6


def test_a_wide_parquet_file_is_read_in_strips(tmp_path, monkeypatch):
    values = np.random.default_rng(0).normal(size=(700, 40))
    columns = {f"x{at}": column for at, column in enumerate(values.T)}
    table = pyarrow.table(columns | {"g": pyarrow.array([*"aab" * 233, "a"]).dictionary_encode(), "y": range(700)})
    pyarrow.parquet.write_table(table, tmp_path / "wide.parquet", row_group_size=400)
    monkeypatch.setattr(record_batches, "_OPEN_BYTES", 100_000)
    monkeypatch.setattr(record_batches, "_BATCH_BYTES", 1)
    found = read(tmp_path / "wide.parquet", memory="64GB")
    np.testing.assert_array_equal(found.X, np.column_stack([values, np.arange(700) % 3 == 2]))
    assert found.y.tolist() == [*range(700)]
