"""The learned distances, and what every user of one shares."""
