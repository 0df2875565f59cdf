"""The predictors: an ensemble's answer, with the cohort of similar cases as its evidence."""
