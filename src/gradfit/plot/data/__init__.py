"""The numbers behind the figures: paths, sampled rows, and the objective over a plane."""
