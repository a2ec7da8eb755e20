"""The recipe that a model stores, and how it turns new rows into the columns of X."""
