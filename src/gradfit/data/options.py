"""The options that readers use."""

from gradfit.options import WHITESPACE, ReadOptions, Roles, several

__all__ = ["WHITESPACE", "ReadOptions", "Roles", "several"]
