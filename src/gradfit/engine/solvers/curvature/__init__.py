"""Curvature models: ways of solving with the Hessian, exactly or roughly, and the rows that they are measured on."""
