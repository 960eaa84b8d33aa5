"""Root causes of rows, contributions to predictions, and the causes of a change between two tables."""
