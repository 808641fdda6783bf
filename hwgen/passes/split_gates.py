"""Give each gate of a recurrent cell a layer of its own, where one layer computes them all.

Cells that are written out, such as PyTorch's `GRUCell`, slice their gates from one dense layer. On
their own, the gates get a scale each, and need no buffer for the slices.

Before: any graph. After: in a model with state, no float dense layer, nor a sum of such layers, is
read only by slices of its channels.
"""

from collections.abc import Sequence

from hwgen.graph import Graph, GraphEditor, Node
from hwgen.graph.state import states_of
from hwgen.ops.builder import add_node
from hwgen.passes.pipeline import PASSES


@PASSES.register("split_gates")
def split_gates(graph: Graph) -> Graph:
    if not states_of(graph):
        return graph
    editor = GraphEditor(graph)
    for node in graph.nodes:
        slices = graph.consumers[node.outputs[0]]
        if not (_are_parts(graph, slices) and _can_split(graph, node)):
            continue
        for part in slices:
            channels = slice(part.attributes["starts"][-1], part.attributes["stops"][-1])
            editor.remove(part)
            editor.rename(_add_part(editor, graph, node, channels), part.outputs[0])
    editor.remove_dead_nodes()
    return editor.finish()


def _are_parts(graph: Graph, readers: Sequence[Node]) -> bool:
    """Whether each takes its own run of channels, at all positions."""
    taken: list[int] = []
    for node in readers:
        source, result = (graph.tensors[name] for name in (node.inputs[0], node.outputs[0]))
        if node.operator != "slice" or {*node.attributes["steps"]} != {1} or result.quantization:
            return False
        if result.shape[:-1] != source.shape[:-1]:
            return False
        taken += range(node.attributes["starts"][-1], node.attributes["stops"][-1])
    return 0 < len(taken) == len({*taken})


def _can_split(graph: Graph, node: Node) -> bool:
    result, operands = graph.tensors[node.outputs[0]], [graph.tensors[n] for n in node.inputs]
    if result.name in graph.outputs or any(tensor.quantization for tensor in (result, *operands)):
        return False
    if node.operator == "dense":
        return all(tensor.data is not None for tensor in operands[1:])
    return node.operator == "add" and all(
        tensor.shape == result.shape
        and list(graph.consumers[tensor.name]) == [node]
        and tensor.name in graph.producers
        and _can_split(graph, graph.producers[tensor.name])
        for tensor in operands
    )


def _add_part(editor: GraphEditor, graph: Graph, node: Node, channels: slice) -> str:
    role = f"from_{channels.start}"
    if node.operator == "add":
        inputs = [_add_part(editor, graph, graph.producers[n], channels) for n in node.inputs]
    else:
        rows = {f"{n}.{role}": graph.tensors[n].real_data[channels] for n in node.inputs[1:]}
        inputs = [node.inputs[0], *(editor.add_constant(*pair) for pair in rows.items())]
    name = f"{node.name}.{role}"
    return add_node(editor, node.operator, inputs, name=name, sources=node.sources)
