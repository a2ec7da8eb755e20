"""``gradfit.check``: marks a student's gradient function or recorded path, and names the slip."""

from gradfit.teaching.checking.driver import check
from gradfit.teaching.checking.finding import Finding

__all__ = ["Finding", "check"]
