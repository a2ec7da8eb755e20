"""Quick checks of the installed gradfit, for systems on which the whole test suite would be too slow.

Usage: python .ci/smoke.py [CHECK ...]. With no names it runs them all, and needs pandas. It exits with 1 on a failure.
"""

# ruff: noqa: T201

import gzip
import json
import os
import platform
import subprocess
import sys
import tempfile
import traceback
from contextlib import chdir
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import gradfit

DIABETES = Path(__file__).resolve().parents[1] / "examples" / "diabetes.csv"
PROGRAM = [sys.executable, "-m", "gradfit"]
CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


def least_squares(X, y):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y)[0]


def write_table(path, rows):
    """A CSV file of three features and a target, and the same numbers as an array."""
    table = np.random.default_rng(0).normal(size=(rows, 4))
    table[:, 3] += table[:, :3] @ [1, 2, 3]
    table = table.round(3)
    np.savetxt(path, table, "%.3f", ",", header="a,b,c,y", comments="")
    return table


def run(*arguments, code=0, **options):
    done = subprocess.run([*PROGRAM, *map(str, arguments)], capture_output=True, **{"input": b"", **options})
    assert done.returncode == code, (done.returncode, done.stderr)
    return done


@check
def streaming():
    """More rows than the memory limit holds, with test rows beside them. It runs first, while memory is free."""
    from gradfit.engine.sources.memory import MemorySource

    table = write_table("part.csv", 50_000)
    header, rows = Path("part.csv").read_bytes().split(b"\n", 1)
    Path("large.csv").write_bytes(header + b"\n" + rows * 160)
    model = gradfit.fit("large.csv", "y", memory="400MB", test="part.csv")
    assert not isinstance(model.training.dataset.source, MemorySource)
    assert (model.status, model.rows) == ("converged", 8_000_000)
    assert_allclose(model.parameters[0], least_squares(table[:, :3], table[:, 3]), atol=2e-4)  # about √tol
    assert_allclose(model.test_metrics["rmse"], model.metrics["rmse"])
    os.unlink("large.csv")


@check
def files():
    """Tables as Windows programs save them, under Chinese names."""
    import pandas as pd

    frame = pd.read_csv(DIABETES)[["BMI", "BP", "Y"]].set_axis(["体重", "血压", "结果"], axis=1)
    expected = least_squares(frame.iloc[:, :2], frame["结果"])
    text, folder = frame.to_csv(index=False, lineterminator="\r\n"), Path("我的 数据")
    folder.mkdir()
    (folder / "excel.csv").write_bytes(text.encode("utf-8-sig"))
    (folder / "gbk.csv").write_bytes(text.encode("gbk"))
    (folder / "packed.csv.gz").write_bytes(gzip.compress(text.encode()))
    frame.to_parquet(folder / "table.parquet")
    for name in ("excel.csv", "gbk.csv", "packed.csv.gz", "table.parquet", "*.parquet"):
        model = gradfit.fit(str(folder / name), "结果", encoding="gbk" if "gbk" in name else None)
        assert_allclose(model.parameters[0], expected, rtol=1e-8)
    model = gradfit.fit(frame, "结果 ~ ns(体重, df=3) + log(血压)")
    for _ in range(2):  # the second replaces the first
        model.save(folder / "模型.json")
    assert_allclose(gradfit.load(folder / "模型.json").predict(folder / "excel.csv"), model.predict(frame))
    for file in folder.iterdir():
        file.unlink()  # Windows refuses while a file is open


@check
def kernel():
    """The fused pass of the logistic loss, whose vector code depends on the processor."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_003, 21))
    y = X @ rng.normal(size=21) > rng.logistic(size=len(X))
    model = gradfit.fit(X, y, l2=1e-3, tol=1e-12)
    assert model.status == "converged" and "gradfit.engine.blocks.kernels" in sys.modules
    scores = X @ model.coef + model.intercept
    loss = np.logaddexp(0, np.where(y, -scores, scores)).mean()
    assert_allclose(model.objective, loss + 1e-3 * model.coef @ model.coef / 2, rtol=1e-12)
    assert_allclose(X.T @ (1 / (1 + np.exp(-scores)) - y) / len(y) + 1e-3 * model.coef, 0, atol=1e-6)


@check
def commands():
    """Fit, predict and export, with a pipe as input and with the code page of Chinese Windows as output."""
    table = write_table("small.csv", 30_000)
    record = json.loads(run("fit", "small.csv", "--target", "y", "--save", "model.json", "--json").stdout)
    expected = least_squares(table[:, :3], table[:, 3])
    assert_allclose([record["intercept"], *record["coef"].values()], expected, atol=1e-6)
    lines = run("predict", "model.json", "-", input=Path("small.csv").read_bytes()).stdout.splitlines()
    assert_allclose(np.array(lines[1:], float), expected[0] + table[:, :3] @ expected[1:], atol=1e-6)
    assert b"converged" in run("fit", DIABETES, "--target", "Y", env=os.environ | {"PYTHONIOENCODING": "gbk"}).stdout
    assert b"SELECT" in run("export", "model.json", "--sql").stdout
    assert b"absent.csv" in run("fit", "absent.csv", "--target", "y", code=2).stderr

    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*PROGRAM, "predict", "model.json", "small.csv"], **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@check
def locked_output():
    """An output that another program holds open, as Excel does, is refused before the work. Only Windows locks so."""
    if sys.platform == "win32":
        import _winapi

        Path("held.csv").write_text("kept")
        share_reading = 1
        handle = _winapi.CreateFile("held.csv", _winapi.GENERIC_READ, share_reading, 0, _winapi.OPEN_EXISTING, 0, 0)
        done = run("fit", DIABETES, "--target", "Y", "--table", "held.csv", code=2)
        _winapi.CloseHandle(handle)
        assert b"Excel" in done.stderr and not done.stdout and Path("held.csv").read_text() == "kept"


@check
def figures():
    """A textbook run as a picture, a report and a playground."""
    flags = ["--target", "Y", "--features", "BMI"]
    run("fit", DIABETES, *flags, "--optimizer", "adam", "--plot", "下降.png", "--report", "report.html")
    run("explore", DIABETES, *flags, "--no-open", "--language", "zh", "--output", "play.html")
    assert Path("下降.png").read_bytes().startswith(b"\x89PNG")
    assert "BMI" in Path("report.html").read_text("utf-8")
    assert "BMI" in Path("play.html").read_text("utf-8")


def main():
    print(f"gradfit {gradfit.__version__}, Python {platform.python_version()}, {sys.platform}, {platform.machine()}")
    sys.stdout.reconfigure(errors="backslashreplace")
    failed = False
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in sys.argv[1:] or CHECKS:
            try:
                CHECKS[name]()
                print(f"{name}: passed", flush=True)
            except Exception:
                failed = True
                print(f"{name}: FAILED\n{traceback.format_exc()}", flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main())
