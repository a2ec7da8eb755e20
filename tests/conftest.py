from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data beside the checkout."""
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the shared data folder is absent")
    return folder


@pytest.fixture(scope="session")
def examples():
    return ROOT / "examples"


@pytest.fixture(scope="session")
def diabetes(examples):
    """Ten columns in raw units, and a positive target."""
    table = np.loadtxt(examples / "diabetes.csv", delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]
