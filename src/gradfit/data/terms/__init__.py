"""Formulas, the terms that a model stores, and how they turn a table's rows into the columns of X."""
