"""The query gives what ``predict`` gives, in SQLite, DuckDB and PostgreSQL."""

import datetime
import glob
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing

import numpy as np
import pytest

import gradfit
from gradfit.cli.app import run
from gradfit.errors import InputError

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("ignore::gradfit.DataWarning", "ignore:No optimum exists")
TABLE, TOWN = 'new "rows"', 'it\'s a "town"'
TYPES = {"id": "INTEGER", "x": "DOUBLE PRECISION", "z": "DOUBLE PRECISION", "years": "DOUBLE PRECISION", TOWN: "TEXT"}
TYPES |= {"code": "INTEGER", "zip": "TEXT", "day": "TIMESTAMP", "clock": "TIME", "flag": "BOOLEAN"}
TYPES |= {"rate": "NUMERIC(6, 3)", "third": "DOUBLE PRECISION", "midnight": "TIMESTAMP"}


def made(rows, seed):
    rng = np.random.default_rng(seed)
    towns = ["O'Hare", 'say "hi"', "北京", "a\\b %s", "x'); DROP TABLE t; --", "Oslo", "two\n  lines", None]
    frame = pd.DataFrame({"id": range(rows), "x": rng.uniform(1, 9, rows), "z": rng.normal(size=rows)})
    frame["years"], frame[TOWN] = rng.uniform(0.5, 2, rows), rng.choice(towns, rows)
    frame["code"], frame["zip"] = rng.integers(1, 5, rows), [f"z{each}" for each in rng.integers(0, 260, rows)]
    frame["day"] = pd.Timestamp("1969-06-01") + pd.to_timedelta(rng.integers(0, 20_000, rows), "h")
    frame["clock"], frame["flag"] = frame.day.dt.time, rng.random(rows) < 0.5
    frame["rate"], frame["third"] = frame.code / 2, frame.id % 5 / 3
    frame["midnight"] = pd.Timestamp("2024-02-27") + pd.to_timedelta(frame.id % 7, "D")
    frame["y"] = rng.poisson(np.exp(0.1 * frame.x + 0.3 * frame.z))
    return frame.assign(label=np.array(["it's low", "mid", "high"])[frame.y.clip(1, 3) - 1])


TRAINING, NEW = made(1500, 0), made(60, 1)
NEW.loc[:5, TOWN] = ["unseen", " OSLO ", "NA", "", "oslo.", None]
NEW.loc[6:11, "x"] = [np.nan, -3.0, 0.0, 20.0, -200.0, 5.0]
NEW.loc[12, ["code", "zip"]] = 99, "unseen"
NEW.loc[13:14, "years"] = 0.0, np.nan
NEW.loc[15, "day"] = pd.NaT


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


@pytest.fixture(scope="module")
def postgres():
    """A server of our own, on a free loopback port."""
    psycopg = pytest.importorskip("psycopg")
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if initdb is None or os.name != "posix":
        pytest.skip("PostgreSQL isn't installed")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
        probe.close()
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            program = os.path.join(os.path.dirname(os.path.realpath(initdb)), program)
            subprocess.run(
                [program, "-D", "data", *arguments], cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL
            )

        call("initdb", "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        call("pg_ctl", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F", "start")
        try:
            with psycopg.connect(
                host="127.0.0.1", port=port, user="tester", dbname="postgres", autocommit=True
            ) as opened:
                yield opened
        finally:
            call("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgres"])
def database(request):
    """A function from a model to the rows of its query."""
    dialect = request.param
    if dialect == "postgres":
        connection = request.getfixturevalue("postgres")
    else:
        connection = (sqlite3 if dialect == "sqlite" else pytest.importorskip("duckdb")).connect(":memory:")
    connection.execute(f"CREATE TABLE {quoted(TABLE)} ({', '.join(f'{quoted(name)} {TYPES[name]}' for name in TYPES)})")
    for row in NEW[list(TYPES)].astype(object).itertuples(index=False):
        cells = [
            None if pd.isna(cell) else str(cell) if isinstance(cell, datetime.date | datetime.time) else cell
            for cell in row
        ]
        marks = ", ".join(["%s" if dialect == "postgres" else "?"] * len(cells))
        connection.execute(f"INSERT INTO {quoted(TABLE)} VALUES ({marks})", cells)

    def scored(model):
        found = connection.execute(model.to_sql(TABLE, dialect=dialect, keep="id"))
        return pd.DataFrame(found.fetchall(), columns=[column[0] for column in found.description])

    with closing(connection):
        yield scored


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (f"y ~ x + z + `{TOWN}` + C(code) + flag + day + clock", {"na": -200}),
        (f"y ~ ns(x, df=4) * `{TOWN}` + bs(z, df=5) + poly(years, 6)", {"loss": "poisson"}),
        (f"y ~ log(x) + sqrt(x - 1) + I(z / x) + C(code) * `{TOWN}` + zip", {"exposure": "years", "l2": 0.01}),
        (
            "y ~ poly(x, 2):ns(z, 2) + cut(z, [-1, 0, 1]) + zip + offset(log(years))",
            {"loss": "poisson", "min_count": 3},
        ),
        ("y ~ month(day) + weekday(day) + I(hour(day)) + year(day) + hour(clock)", {"l2": 0.01}),
        (f"y ~ I(x > 5 & `{TOWN}` != 'oslo') + pmax(z, 0) + I(x^0.5) + exp(z) + log10(x) + I(z^2) + abs(z)", {}),
        ("y ~ x + log1p(years) + flag:z | zip + code", {"missing": "mean"}),
        (f"I(y > 1) ~ x + `{TOWN}`", {}),
        (f"label ~ ns(x, 2) + z + `{TOWN}`", {}),
        ("I(y > 1) ~ x + z", {"loss": "squared_hinge"}),
        ("y ~ C(rate) + C(third) | midnight", {}),
        ("y ~ 1", {}),
    ],
)
def test_the_query_predicts_as_the_model_does(database, formula, options):
    training = TRAINING.assign(x=TRAINING.x.where(TRAINING.id % 9 > 0))
    model = gradfit.fit(
        training, formula, **{"loss": "auto" if "~" in formula[2:] or "exposure" in options else "squared"} | options
    )
    found, expected = database(model), model.predict(NEW)
    assert found["id"].tolist() == NEW["id"].tolist()
    if model.classes is None:
        assert found.prediction.astype(float).values == pytest.approx(expected, rel=1e-9, abs=1e-9, nan_ok=True)
        return
    assert [None if pd.isna(label) else label for label in found.prediction] == expected.tolist()
    if model.loss_function.gives_probabilities:
        chances = found[[f"probability_{label}" for label in model.classes]].astype(float).values
        assert chances == pytest.approx(model.predict_proba(NEW), rel=1e-9, nan_ok=True)


def test_the_command_writes_a_query_for_a_model_of_many_columns(tmp_path, capfd):
    X = np.random.default_rng(0).normal(size=(3, 1500))
    model = gradfit.fit(X, [1.5, 2.0, 4.0], l2=1.0)
    model.save(tmp_path / "model.json")
    assert run(["export", str(tmp_path / "model.json"), "--sql", "--table", "main.wide"]) == 0
    with closing(sqlite3.connect(":memory:")) as connection:
        pd.DataFrame(X, columns=model.names).to_sql("wide", connection, index=False)
        query = capfd.readouterr().out
        assert np.ravel(connection.execute(query).fetchall()) == pytest.approx(model.predict(X))
        connection.execute("UPDATE wide SET x7 = 'n/a'")
        assert connection.execute(query).fetchall() == [(None,)] * 3
        connection.execute("ALTER TABLE wide RENAME x7 TO other")
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            connection.execute(query)


def test_what_has_no_query_is_refused():
    model = gradfit.fit(TRAINING, "y ~ x", exposure=TRAINING.years.values)
    with pytest.raises(InputError, match="exposure was given as values"):
        model.to_sql("rows")
    with pytest.raises(InputError, match=r"must be one of.*sqlite"):
        gradfit.fit(TRAINING, "z ~ x").to_sql("rows", dialect="excel")
