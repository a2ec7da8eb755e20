"""``gradfit.compare``: several optimizers on one problem, from one start."""

from gradfit.teaching.comparison.race import compare
from gradfit.teaching.comparison.result import Comparison

__all__ = ["Comparison", "compare"]
