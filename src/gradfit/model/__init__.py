"""The frozen result of a fit: predictions, statistics and the saved file."""
