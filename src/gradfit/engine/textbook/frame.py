"""The former home of ``standardisation``."""

from gradfit.engine.textbook.standardisation import textbook_scaling

__all__ = ["textbook_scaling"]
