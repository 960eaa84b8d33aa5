"""Filtering, smoothing and prediction in a dynamic network that is unrolled over series."""
