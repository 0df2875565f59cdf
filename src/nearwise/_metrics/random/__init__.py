"""The randomized ensemble of Algorithm 1."""
