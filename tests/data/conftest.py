import pytest

from gradfit.data.readers import arrow_csv, delimited, libsvm


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def in_pieces(monkeypatch):
    """Has small files read as large ones are: a piece at a time, by Arrow."""
    monkeypatch.setattr(delimited, "PIECE", 256)
    monkeypatch.setattr(arrow_csv, "_CACHED_BYTES", 128)
    monkeypatch.setattr(libsvm, "PIECE", 256)


@pytest.fixture(params=["whole", "in pieces"])
def either_parser(request):
    if request.param == "in pieces":
        request.getfixturevalue("in_pieces")
