"""In an emitted folder, this file is a copy of the module that it stands for here."""

from hwgen.support.processes import started

__all__ = ["started"]
