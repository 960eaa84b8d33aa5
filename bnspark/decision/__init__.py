"""Influence diagrams, the value of information, sensitivity analysis and credible intervals."""
