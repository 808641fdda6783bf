"""From a quantized `Graph` to a `Program`, with one small rule per operator."""

from hwgen.integer.lowering import (  # noqa: F401  (they register)
    colour,
    curves,
    embedding,
    fixed_point,
    linear,
    logic,
    masked,
    pooling,
    products,
    ranking,
    rearrange,
    resize,
    tflite,
    two_inputs,
)
from hwgen.integer.lowering.context import LOWERINGS, Lowering, Operand
from hwgen.integer.lowering.driver import lower

__all__ = ["LOWERINGS", "Lowering", "Operand", "lower"]
