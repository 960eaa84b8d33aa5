"""Causal questions: the effect of a treatment, and attribution to causes."""
