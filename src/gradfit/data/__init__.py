"""Files and data frames to blocks, with the encoding that a model stores. Readers load their libraries on use."""

from gradfit.data.readers.paths import input_paths, is_table
from gradfit.data.terms.apply import EncodedRows, encode_rows
from gradfit.data.terms.encoding import Encoding
from gradfit.data.terms.penalties import term_penalties
from gradfit.data.training.read import read_dataset
from gradfit.options import ReadOptions, Roles

__all__ = [
    "EncodedRows",
    "Encoding",
    "ReadOptions",
    "Roles",
    "encode_rows",
    "input_paths",
    "is_table",
    "read_dataset",
    "term_penalties",
]
