import json
import shutil
from dataclasses import dataclass

import pytest

from gradfit.cli.app import run


@dataclass
class Ending:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path, examples):
    """Runs a command in this process, in a folder with the examples. Words are split at spaces; the rest aren't."""
    monkeypatch.chdir(tmp_path)
    for example in examples.glob("*.csv"):
        shutil.copy(example, tmp_path)

    def call(words, *rest):
        code = run([*words.split(), *map(str, rest)])
        return Ending(code, *capsys.readouterr())

    return call
