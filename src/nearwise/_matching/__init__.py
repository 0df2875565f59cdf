"""Whether two rows are the same, and which pairs to ask an expert about."""
