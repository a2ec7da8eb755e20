"""Files and data frames to blocks, with the encoding that a model stores. Readers load their libraries on use."""

from gradfit.tables.encoding.apply import EncodedRows, encode_rows
from gradfit.tables.encoding.recipe import Encoding
from gradfit.tables.options import ReadOptions, Roles
from gradfit.tables.readers.paths import input_paths, is_table
from gradfit.tables.training.read import read_dataset

__all__ = ["EncodedRows", "Encoding", "ReadOptions", "Roles", "encode_rows", "input_paths", "is_table", "read_dataset"]
