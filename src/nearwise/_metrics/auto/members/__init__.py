"""The members of the non-linear default: their inputs, their maps and how each is trained."""
