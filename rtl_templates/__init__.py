"""Jinja templates of the emitted folder."""
