"""The case store, and the search for similar cases."""
