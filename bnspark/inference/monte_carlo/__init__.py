"""Approximate inference by adaptive importance sampling, and by Markov chains where that degenerates."""
