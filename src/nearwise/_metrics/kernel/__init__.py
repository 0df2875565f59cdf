"""Any learner in a kernel's feature space."""
