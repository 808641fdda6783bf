"""Runs an emitted folder's testbench against the golden model."""

from hwgen.simulation.result import SimResult
from hwgen.simulation.run import simulate

__all__ = ["SimResult", "simulate"]
