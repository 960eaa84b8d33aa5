"""The average effect of a treatment: identification from the graph, and estimation from the rows."""
