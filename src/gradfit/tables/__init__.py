"""Files and data frames to blocks, with the encoding that a model stores. Readers load their libraries on use."""

from gradfit.tables.options import ReadOptions, Roles
from gradfit.tables.paths import input_paths, is_table

__all__ = ["ReadOptions", "Roles", "input_paths", "is_table"]
