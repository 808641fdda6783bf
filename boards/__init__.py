"""One TOML file for each built-in board."""
