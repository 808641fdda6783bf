"""Wins back accuracy without training. docs/accuracy.md describes the repairs."""

from hwgen.quant.repair.equalization import equalize
from hwgen.quant.repair.layers import repair_layers, with_biases

__all__ = ["equalize", "repair_layers", "with_biases"]
