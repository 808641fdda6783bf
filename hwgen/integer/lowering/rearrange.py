"""Lowers operators that move values. A step that needs another shape adds its own `Reshape`."""

from hwgen.graph import Node
from hwgen.integer.lowering.context import LOWERINGS, Lowering, Operand, refusal


@LOWERINGS.register("reshape")
def _reshape(lowering: Lowering, node: Node) -> Operand:
    return lowering.operands[node.inputs[0]]


@LOWERINGS.register("transpose")
def _transpose(lowering: Lowering, node: Node) -> Operand:
    shape = lowering.source_shape(node)
    order = [axis for axis in node.attributes["perm"] if shape[axis] > 1]
    if order != sorted(order):
        raise refusal(
            node,
            f"it reorders the axes of a {shape} tensor between two layers",
            "Move the transpose to the model's input or output, or into a layer's weights.",
        )
    return lowering.operands[node.inputs[0]]
