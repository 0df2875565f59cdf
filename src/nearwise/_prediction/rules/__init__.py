"""Rules that turn cases into a score. Each score is a baseline plus Σ weight × a case's target."""
