"""One reader for each way that a table is stored. They cut it into cells, and leave their meaning open."""
