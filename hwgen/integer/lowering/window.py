"""A node's window in the two dimensions that the primitives have."""

from dataclasses import replace
from typing import Any

from hwgen.graph import Node, Shape
from hwgen.integer.lowering.context import Lowering, Operand, refusal, step_fields
from hwgen.integer.primitives import Pair, Walk


def pair(sizes: Shape, missing: int) -> Pair:
    """One or two sizes as (rows, columns)."""
    rows, columns = (missing, *sizes)[-2:]
    return rows, columns


def map_shape(node: Node, shape: Shape) -> Shape:
    """Of a channels-last tensor, the (height, width, channels) of each map along the first axis."""
    if len(shape) not in (3, 4):
        raise refusal(
            node,
            f"its input of shape {shape} does not hold 1-D or 2-D maps",
            "Keep the batch axis apart, and use one or two spatial axes.",
        )
    return (*pair(shape[1:-1], 1), shape[-1])


def tall_shape(node: Node, shape: Shape) -> Shape:
    """All of the tensor's maps, one below the other."""
    height, *rest = map_shape(node, shape)
    return (shape[0] * height, *rest)


def sliding_window(
    lowering: Lowering, node: Node, source: Operand, fill: int
) -> tuple[Operand, dict[str, Any]]:
    """`source`, of the `tall_shape`, and the fields of a window that never spans two of its maps.

    Among several 2-D maps, each gets its own rows of `fill`, and is one run of windows.
    """
    window: dict[str, Any] = {**_window_fields(node), "fill": fill}
    view = lowering.source_shape(node)
    if view[0] == 1 or len(view) == 3:
        return source, window
    (above, left), (below, right) = window["padding"], window["padding_after"]
    maps, height, width, channels = view
    height += above + below
    if above or below:
        padded = lowering.builder.rearrange(
            source.value,
            [Walk(size, axis) for axis, size in enumerate((maps, height, width, channels))],
            view=view,
            start=(0, -above, 0, 0),
            shape=(maps * height, width, channels),
            fill=fill,
            **step_fields(node, f"{node.name}.padded"),
        )
        source = replace(source, value=padded)
    return source, window | {
        "stride": (height, window["stride"][1]),
        "padding": (0, left),
        "padding_after": (0, right),
        "run": (lowering.graph.tensors[node.outputs[0]].shape[1], 1),
        "run_stride": (window["stride"][0], 1),
    }


def _window_fields(node: Node) -> dict[str, Any]:
    return {
        "stride": pair(node.attributes["strides"], 1),
        "dilation": pair(node.attributes["dilations"], 1),
        "padding": pair(node.attributes["pads_before"], 0),
        "padding_after": pair(node.attributes["pads_after"], 0),
    }
