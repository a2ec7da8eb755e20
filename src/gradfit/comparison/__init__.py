"""``gradfit.compare``: several optimizers on one problem, from one start."""

from gradfit.comparison.race import compare
from gradfit.comparison.result import Comparison

__all__ = ["Comparison", "compare"]
