import webbrowser
from pathlib import Path

import pytest


@pytest.fixture
def opened(monkeypatch):
    """The addresses that a browser was asked to open."""
    addresses = []
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr(webbrowser, "open", lambda address: not addresses.append(address))
    return addresses


def test_it_writes_the_examples_and_opens_them(cli, opened):
    assert cli("explore").code == 0
    page = Path("gradfit-playground.html").resolve()
    assert opened == [page.as_uri()]
    assert "data=ten_points" in page.read_text("utf-8")


def test_flags_choose_the_columns_and_the_first_settings(cli, opened):
    ending = cli(
        "explore diabetes.csv --target Y --features BMI,BP --language zh --optimizer Adam --l1 2 --no-open -o a.html"
    )
    assert (ending.code, opened) == (0, [])
    page = Path("a.html").read_text("utf-8")
    for part in ('["BMI","BP"]', "lang=zh", "optimizer=adam", "penalty=l1&strength=2.0"):
        assert part in page


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("diabetes.csv --target Y --output diabetes.csv", "overwrite an input"),
        ("diabetes.csv --target Z", "'Z'"),
        ("--target Y", "--target describes a table"),
        ("--language fr", "--language must be"),
    ],
)
def test_bad_input_writes_nothing(cli, opened, words, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    ending = cli(f"explore {words}")
    assert (ending.code, opened) == (2, [])
    assert message in ending.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
