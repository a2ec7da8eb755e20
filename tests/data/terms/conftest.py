import pytest

from gradfit.data.readers import arrow_csv, delimited
from gradfit.engine.sources import budget, spill


@pytest.fixture
def streamed(monkeypatch):
    """Call it to have files read in pieces of so many bytes, with no memory to keep their rows in."""

    def start(piece):
        monkeypatch.setattr(delimited, "PIECE", piece)
        monkeypatch.setattr(arrow_csv, "_CACHED_BYTES", piece // 2)
        monkeypatch.setattr(spill, "SURELY_FITS", 100)
        monkeypatch.setattr(budget.Budget, "shares", budget.Shares(rows=100, levels=10**8, solver=10**8))

    return start
