"""From a dataset to the optimum. Nothing here knows a file, a frame or a figure."""
