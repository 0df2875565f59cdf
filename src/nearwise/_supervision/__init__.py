"""What a fit is told of its rows: targets, pairs, comparisons, groups; and their splits."""
