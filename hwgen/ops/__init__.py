"""What each operator is: its shape rule, its float meaning and its traits."""

from hwgen.ops import (  # noqa: F401  (they register)
    attention,
    blocks,
    colour,
    conv_transpose,
    elementwise,
    embedding,
    fixed_point,
    functions,
    linear,
    logic,
    norms,
    pooling,
    ranking,
    rearrange,
    resize,
    slicing,
    special_functions,
)
from hwgen.ops.operator import OPERATORS, Operator, Traits, node_macs, node_weights, traits

__all__ = ["OPERATORS", "Operator", "Traits", "node_macs", "node_weights", "traits"]
