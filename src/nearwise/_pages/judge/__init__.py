"""The page on which an expert judges pairs."""
