"""Where the blocks live. A source maps a task over them and merges the results; it knows no solver."""
