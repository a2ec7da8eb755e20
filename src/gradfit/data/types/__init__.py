"""What cells mean: numbers, dates, truth values and levels, and which of those a column holds."""
