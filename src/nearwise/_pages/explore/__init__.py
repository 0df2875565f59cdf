"""The page on which a model and its cases are explored. It asks only what a user could."""
