"""Fold a constant scale or shift per channel, such as a batch norm, into the layer before it.

Before: channels are last. After: no such node follows a weighted node directly, unless the tensor
between them is needed elsewhere, or that tensor or one of the constants is quantized.
"""

from dataclasses import replace

import numpy as np

from hwgen.graph import Graph, GraphEditor, Node
from hwgen.ops import traits
from hwgen.ops.moments import MOMENTS, with_moved_moments
from hwgen.passes.pipeline import PASSES


@PASSES.register("fuse_affine")
def fuse_affine(graph: Graph) -> Graph:
    editor = GraphEditor(graph)
    for node in graph.nodes:
        layer = editor.fusable_producer(node.inputs[0]) if traits(node).affine else None
        if layer and traits(layer).weighted and _can_fuse(editor, layer, node):
            editor.fuse(layer, node, _fused(editor, layer, node))
    return editor.finish()


def _can_fuse(editor: GraphEditor, layer: Node, node: Node) -> bool:
    constants = [editor.tensors[name] for name in (node.inputs[1], *layer.inputs[1:])]
    if any(tensor.data is None or tensor.quantization for tensor in constants):
        return False
    if editor.tensors[node.outputs[0]].shape != editor.tensors[node.inputs[0]].shape:
        return False
    rows = _rows(constants[0].real_data)
    return bool((rows == rows[0]).all())


def _rows(values: np.ndarray) -> np.ndarray:
    return values.reshape(-1, values.shape[-1] if values.ndim else 1)


def _fused(editor: GraphEditor, layer: Node, node: Node) -> Node:
    source, weights_name, *bias_name = layer.inputs
    weights = editor.tensors[weights_name].real_data
    bias = editor.tensors[bias_name[0]].real_data if bias_name else np.zeros(len(weights), "f4")
    operand = _rows(editor.tensors[node.inputs[1]].real_data)[0].astype(weights.dtype)
    # The results are new constants, because another layer may share the old ones.
    if traits(node).affine == "scale":
        scaled = weights * operand.reshape(-1, *[1] * (weights.ndim - 1))
        weights_name, bias = editor.add_constant(f"{layer.name}.weights", scaled), bias * operand
        attributes = with_moved_moments(layer.attributes, scale=operand)
    else:
        bias = bias + operand
        attributes = with_moved_moments(layer.attributes, shift=operand)
    if MOMENTS in node.attributes and len(node.attributes[MOMENTS][0]) == len(operand):
        attributes = {**attributes, MOMENTS: node.attributes[MOMENTS]}
    inputs = (source, weights_name, editor.add_constant(f"{layer.name}.bias", bias))
    return replace(layer, inputs=inputs, attributes=attributes)
