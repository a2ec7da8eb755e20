"""From a table to a dataset: choose the columns, parse them once, learn the encoding, and apply it."""
