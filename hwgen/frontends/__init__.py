"""Read a model from its own format into a `Graph`."""

from hwgen.frontends.load import FRONTENDS, load_model

__all__ = ["FRONTENDS", "load_model"]
