"""From a file of any format to blocks of cells, and from those to typed columns."""
