"""Slabs of rows and the arithmetic on them. Nothing here knows a loss by name."""
