"""Programs for the vector unit, which runs every step that the array cannot."""
