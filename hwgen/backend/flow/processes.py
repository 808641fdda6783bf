"""In an emitted folder, this file is a copy of the module that it stands for here."""

from hwgen.support.processes import run, started

__all__ = ["run", "started"]
