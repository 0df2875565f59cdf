"""One class for each kind of target."""
