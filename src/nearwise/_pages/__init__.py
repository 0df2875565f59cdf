"""The pages that are served on this machine: for judging pairs, and for exploring a model."""
