"""Tables that are read in parts must be encoded as they are when read whole."""

import json
from itertools import pairwise

import numpy as np
import pytest

import gradfit

pd = pytest.importorskip("pandas")
dd = pytest.importorskip("dask.dataframe")
dask = pytest.importorskip("dask")
pytest.importorskip("distributed")

EDGES = [0, 0, 1, 60, 60, 250, 400]


@pytest.fixture(scope="module")
def table():
    rng, rows = np.random.default_rng(0), np.arange(400)
    frame = pd.DataFrame(
        {
            "id": [f"row{row}" for row in rows],
            "size": np.where(rng.random(400) < 0.1, np.nan, rng.normal(size=400)),
            "late": np.where(rows < 70, np.nan, rng.normal(size=400)),
            "town": np.where(rows >= 380, "Zug", rng.choice(["Bern", "Chur", "Sion", None], 400)),
            "code": np.where(rows < 60, "7", rng.choice(["7", "a", "b"], 400)),
            "grade": pd.Categorical(rng.choice([3, 1, 2], 400)),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rows // 20, "D"),
            "hours": rng.integers(1, 4, 400),
        }
    )
    frame.loc[5, "town"] = "Rare"
    frame["amount"] = frame["size"].fillna(0) + (frame["town"] == "Zug") + rng.normal(size=400)
    frame["verdict"] = np.where(rows > 300, rng.choice(["yes", "no", "maybe"], 400), rng.choice(["yes", "no"], 400))
    return frame


def pieces(frame):
    return [frame.iloc[start:stop] for start, stop in pairwise(EDGES)]


def in_parts(frame):
    return dd.from_delayed([dask.delayed(piece) for piece in pieces(frame)], meta=frame.iloc[:0])


def assert_same(model, expected):
    for field in ("status", "names", "classes", "rows", "target", "notes"):
        assert getattr(model, field) == getattr(expected, field)
    assert model.objective == pytest.approx(expected.objective, rel=1e-9)
    np.testing.assert_allclose(model.parameters, expected.parameters, rtol=1e-5, atol=1e-8)
    assert model.test_metrics == (expected.test_metrics and pytest.approx(expected.test_metrics))
    assert model.encoding.layout == expected.encoding.layout


@pytest.mark.parametrize(
    ("where", "options"),
    [
        (
            "cluster",
            {
                "target": "amount ~ ns(size, 3) * town + poly(hours, 2) + text(code) | grade",
                "l2": 0.01,
                "holdout": 0.2,
                "groups": "day",
            },
        ),
        ("cluster", {"target": "amount", "missing": "mean", "weights": "hours", "min_count": 5, "holdout": 0.2}),
        ("threads", {"target": "verdict", "l2": 0.1, "categorical": "hours"}),
        ("threads", {"target": "hours", "features": ["town", "size"], "loss": "poisson", "intercept": False}),
    ],
)
def test_a_frame_in_uneven_parts(table, options, where, request):
    scheduler = request.getfixturevalue("cluster") if where == "cluster" else None
    assert_same(gradfit.fit(in_parts(table), **options, scheduler=scheduler), gradfit.fit(table, **options))


def test_series_and_arrays_beside_a_frame_go_by_position(table, cluster):
    features, weights = table[["size", "town"]], table["hours"].to_numpy()
    target = dd.from_pandas(table["verdict"], npartitions=3)
    model = gradfit.fit(in_parts(features), target, weights=weights, l2=0.1, scheduler=cluster)
    assert_same(model, gradfit.fit(features, table["verdict"], weights=weights, l2=0.1))


def test_a_shuffled_frame_keeps_step_with_its_target():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"key": rng.integers(0, 50, 600), "x": rng.normal(size=600)})
    shuffled = dd.from_pandas(frame.assign(y=3 * frame["x"] + 1), npartitions=8).shuffle("key")
    assert gradfit.fit(shuffled[["x"]], shuffled["y"], threads=4).parameters[0] == pytest.approx([1, 3])


def test_test_rows_may_be_local_or_in_parts(table):
    features, target = table[["size", "town"]], table["amount"]
    later = features.assign(town=features["town"].replace("Bern", "Olten"))
    expected = gradfit.fit(features, target, test=(later, target))
    for test in (later, in_parts(later)):
        assert_same(gradfit.fit(in_parts(features), target, test=(test, target)), expected)


def test_predictions_for_a_frame(table):
    model = gradfit.fit(table, "amount", missing="mean")
    with pytest.warns(gradfit.DataWarning, match="filled"):
        np.testing.assert_allclose(model.predict(in_parts(table)).compute(), model.predict(table))
    with pytest.raises(gradfit.InputError, match="town"):
        model.predict(in_parts(table.drop(columns="town")))


def test_a_row_without_a_label_is_none_in_any_partition(table):
    model = gradfit.fit(table[["size"]], table["amount"] > 0)
    rows = table[["size"]].assign(size=table["size"].mask(table.index < 100, 0.0))
    with pytest.warns(gradfit.DataWarning, match="No prediction"):
        assert model.predict(in_parts(rows)).compute().tolist() == model.predict(rows).tolist()


def test_a_stray_cell_is_named_with_its_partition():
    frame = pd.DataFrame({"x": np.arange(400).astype(str), "y": np.arange(400) % 7})
    frame.loc[62, "x"] = "6O"
    with pytest.raises(gradfit.InputError, match=r"partition 4 of the data frame, row 3, column 'x': '6O'"):
        gradfit.fit(in_parts(frame), "y")


def test_workers_read_a_glob(table, cluster, tmp_path, monkeypatch):
    """The early files' dates could be either way round, one file has no rows, and one has its columns reversed."""
    folder = tmp_path / "data[1]"
    folder.mkdir()
    monkeypatch.chdir(folder)
    for number, piece in enumerate(pieces(table.drop(columns="code"))[1:]):
        piece = piece.iloc[:, ::-1] if number == 3 else piece
        piece.to_csv(f"part{number + 8}.csv", index=False, date_format="%d/%m/%Y", sep=";", decimal=".")
    table.iloc[::3].to_parquet("test.parquet")
    options = {"missing": "mean", "test": "test.parquet", "decimal": "."}
    expected = gradfit.fit("*.csv", "amount", **options)
    model = gradfit.fit("*.csv", "amount", **options, scheduler=cluster)
    assert_same(model, expected)
    assert [number.date_order for number in model.encoding.variables if number.name == "day"] == ["dmy"]


def test_the_command_takes_a_scheduler(table, cluster, tmp_path, capsys):
    from gradfit.cli.app import run

    table[["size", "amount"]].to_csv(tmp_path / "rows.csv", index=False)
    flags = ["--target", "amount", "--json", "--scheduler", cluster.scheduler.address]
    assert run(["fit", str(tmp_path / "*.csv"), *flags]) == 0
    complete = table.dropna(subset="size")
    slope = np.polyfit(complete["size"], complete["amount"], 1)[0]
    assert json.loads(capsys.readouterr().out)["coef"] == {"size": pytest.approx(slope)}
    assert run(["compare", str(tmp_path / "*.csv"), *flags, "--optimizers=default"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"] == len(complete)


def test_a_workers_message_is_spelled_for_the_command_line(cluster, tmp_path, capsys):
    from gradfit.cli.app import run

    (tmp_path / "1.csv").write_text("x,y\n1,2\n2,1\n")
    (tmp_path / "2.csv").write_text("x,y\n3,2\noops,1\n")
    assert run(["fit", str(tmp_path / "*.csv"), "--target=y", "--scheduler", cluster.scheduler.address]) == 2
    assert capsys.readouterr().err.endswith("with --exclude.\n")


def test_workers_read_libsvm_text(cluster, tmp_path):
    rng = np.random.default_rng(0)
    for number, first in enumerate((1, 0, 3)):
        lines = (f"{rng.normal()} {first}:{rng.normal()} {first + 1}:{rng.normal()}\n" for _ in range(30))
        (tmp_path / f"{number}.svm").write_text("".join(lines))
    for options in ({"holdout": 0.2}, {"test": tmp_path / "1.svm"}):
        model = gradfit.fit(tmp_path / "*.svm", **options, scheduler=cluster)
        assert_same(model, gradfit.fit(tmp_path / "*.svm", **options))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "No file matches"),
        (["x,y\n"], "has no rows"),
        (["x,y\n1,2\n2,3\n", "z,y\n1,2\n"], r"1\.csv.* 'x'"),
        (["x,y\n1,2\n2,3\n", "x,y\n3,4\n$5,6\n"], r"1\.csv, row 2 \(line 3\), column 'x'"),
        (["x,y\n13/01/2024,2\n", "x,y\n01/13/2024,4\n"], r"1\.csv, row 1 .* is not a date"),
        (["x,y\n02/01/2024,2\n", "x,y\n01/03/2024,4\n"], "is ambiguous"),
    ],
)
def test_a_fault_in_any_file_is_named(cluster, tmp_path, files, message):
    for number, text in enumerate(files):
        (tmp_path / f"{number}.csv").write_text(text)
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit(tmp_path / "*.csv", "y", scheduler=cluster)
