"""Compute the nodes that read only constants.

Before: any graph. After: such a node remains only where it reads a quantized constant and its
result has no grid, because folding it would lose the annotation.
"""

import numpy as np

from hwgen.graph import Graph, GraphEditor
from hwgen.ops import OPERATORS
from hwgen.passes.pipeline import PASSES


@PASSES.register("fold_constants")
def fold_constants(graph: Graph) -> Graph:
    editor = GraphEditor(graph)
    for node in graph.nodes:
        inputs = [editor.tensors[name] for name in node.inputs]
        result = editor.tensors[node.outputs[0]]
        if any(tensor.data is None for tensor in inputs):
            continue
        if result.quantization is None and any(tensor.quantization for tensor in inputs):
            continue
        arrays = [tensor.real_data[np.newaxis] for tensor in inputs]
        data = OPERATORS.require(node.operator).compute(arrays, node.attributes)[0]
        if result.quantization is not None:
            data = result.quantization.quantize(data, len(result.shape))
        editor.remove(node)
        editor.update_tensor(result.name, data=np.asarray(data))
    return editor.finish()
