"""File readers, and the table of cells that they produce."""
