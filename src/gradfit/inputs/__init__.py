"""Arrays as datasets. Files and data frames are in ``tables``."""

from gradfit.inputs.arrays import (
    NumberedNames,
    array_dataset,
    coded_target,
    column_names,
    matrix_parts,
    require_rows,
    row_values,
    total_offset,
)

__all__ = [
    "NumberedNames",
    "array_dataset",
    "coded_target",
    "column_names",
    "matrix_parts",
    "require_rows",
    "row_values",
    "total_offset",
]
