"""The one pipeline: members of several kinds learn on folds, and held-out rows weigh them."""
