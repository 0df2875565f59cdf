"""Predicting censored times."""
