"""Matching records: candidates by sparse search, a score on their comparisons, and entities."""
