"""Lowers softmax, and the activation functions for which TFLite has an integer kernel."""

from hwgen.integer.lowering.curves import softmax  # noqa: F401  (it registers)
from hwgen.integer.lowering.curves.activations import tflite_activation

__all__ = ["tflite_activation"]
