"""Ways down the objective. They yield iterates, and never know where the rows live."""
