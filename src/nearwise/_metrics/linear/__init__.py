"""The learners of one matrix, each beside its solver."""
