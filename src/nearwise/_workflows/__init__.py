"""What the commands do between reading their files and calling the library."""
