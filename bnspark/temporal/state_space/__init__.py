"""Learning of a latent state that persists over time: hidden Markov and linear Gaussian models."""
