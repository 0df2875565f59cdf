"""Clusters from similar and dissimilar links."""
