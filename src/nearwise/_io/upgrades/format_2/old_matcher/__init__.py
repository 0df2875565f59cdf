"""How format 2's matcher reads, searches and scores rows. It predicts, and is never fitted."""
