"""Classes and numbers, predicted as weighted sums of cases."""
