"""Templates of the board wrapper, its constraints and the vendor scripts."""
