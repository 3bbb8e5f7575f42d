"""Runs the user's tests, in copies of the working tree: trials, the matrix, coverage and mutants."""
