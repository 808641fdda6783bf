"""A node's window in the two dimensions that the primitives have."""

from typing import Any

from hwgen.graph import Node, Shape
from hwgen.integer.lowering.context import refusal
from hwgen.integer.primitives import Pair


def pair(sizes: Shape, missing: int) -> Pair:
    """One or two sizes as (rows, columns)."""
    rows, columns = (missing, *sizes)[-2:]
    return rows, columns


def map_shape(node: Node, shape: Shape) -> Shape:
    """A channels-last tensor's shape as (height, width, channels)."""
    if shape[0] != 1 or len(shape) not in (3, 4):
        raise refusal(
            node,
            f"its input of shape {shape} is not a single 1-D or 2-D map",
            "Keep the batch axis apart, and use one or two spatial axes.",
        )
    return (*pair(shape[1:-1], 1), shape[-1])


def window_fields(node: Node) -> dict[str, Any]:
    return {
        "stride": pair(node.attributes["strides"], 1),
        "dilation": pair(node.attributes["dilations"], 1),
        "padding": pair(node.attributes["pads_before"], 0),
        "padding_after": pair(node.attributes["pads_after"], 0),
    }
