"""The default optimizer: preconditioned L-BFGS that checks its own answer."""
