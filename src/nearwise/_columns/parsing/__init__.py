"""From cells as people type them to numbers, dates and categories."""
