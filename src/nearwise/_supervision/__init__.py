"""What a fit is given about its rows: targets, pairs, comparisons, groups; and their splits."""
