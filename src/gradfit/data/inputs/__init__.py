"""Arrays as datasets. Files and data frames are read by ``readers``."""

from gradfit.data.inputs.arrays import (
    array_dataset,
    coded_target,
    column_names,
    matrix_parts,
    require_rows,
    row_values,
    total_offset,
)

__all__ = [
    "array_dataset",
    "coded_target",
    "column_names",
    "matrix_parts",
    "require_rows",
    "row_values",
    "total_offset",
]
