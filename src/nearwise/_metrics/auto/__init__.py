"""The default metric, by kind of supervision."""
