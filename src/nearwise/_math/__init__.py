"""Kernels, kernel ridge, ridge, the optimiser, linear algebra and measures: each once."""
