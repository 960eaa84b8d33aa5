"""Ahead-of-time compilation of the kernels, which runs when the package is built."""
