"""How results are written out: as text tables, as JSON, and to files that are whole or absent."""
