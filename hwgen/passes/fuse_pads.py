"""Turn explicit zero padding into the padding of the windows that read it.

Before: channels are last. After: no convolution or average reads a spatial `pad` where its own
padding gives the same result, unless the padded tensor is rounded to a new grid, or to one
without a zero.
"""

from dataclasses import replace

from hwgen.graph import Graph, GraphEditor, Node, Quantization
from hwgen.graph.graph import merged_sources
from hwgen.graph.quantization import is_new_grid
from hwgen.ops import traits
from hwgen.passes.pipeline import PASSES
from hwgen.passes.remove_dead_nodes import remove_dead_nodes

_SIDES = ("pads_before", "pads_after")


@PASSES.register("fuse_pads")
def fuse_pads(graph: Graph) -> Graph:
    editor = GraphEditor(graph)
    for node in graph.nodes:
        while fused := _with_padding(editor, node):
            node = fused
            editor.put(node)
    return remove_dead_nodes(editor.finish())


def _with_padding(editor: GraphEditor, node: Node) -> Node | None:
    pad, as_zeros = editor.producer(node.inputs[0]), traits(node).pads_with_zeros
    if not (pad and pad.operator == "pad" and as_zeros):
        return None
    attributes = as_zeros(node.attributes)
    is_spatial = not any(pad.attributes[side][axis] for side in _SIDES for axis in (0, -1))
    crops = any(amount < 0 for side in _SIDES for amount in pad.attributes[side])
    if crops or pad.attributes.get("value"):
        return None
    old, new = (editor.tensors[names[0]].quantization for names in (pad.inputs, pad.outputs))
    if attributes is None or not is_spatial or is_new_grid(old, new):
        return None
    if new and not _holds_zero(new):
        return None
    totals = {
        side: tuple(map(sum, zip(attributes[side], pad.attributes[side][1:-1], strict=True)))
        for side in _SIDES
    }
    return replace(
        node,
        inputs=(pad.inputs[0], *node.inputs[1:]),
        attributes={**attributes, **totals},
        sources=merged_sources(node, pad),
    )


def _holds_zero(grid: Quantization) -> bool:
    zero = grid.zero_point
    return bool(((zero % 1 == 0) & (grid.low <= zero) & (zero <= grid.high)).all())
