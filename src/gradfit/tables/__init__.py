"""Files and data frames to blocks, with the encoding that a model stores. Readers load their libraries on use."""

from gradfit.tables.apply import EncodedRows
from gradfit.tables.encoding import Encoding
from gradfit.tables.options import ReadOptions, Roles
from gradfit.tables.paths import input_paths, is_table
from gradfit.tables.read import read_dataset

__all__ = ["EncodedRows", "Encoding", "ReadOptions", "Roles", "input_paths", "is_table", "read_dataset"]
