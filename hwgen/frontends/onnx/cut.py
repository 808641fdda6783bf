"""Gives an ONNX graph the outputs that the user names, so that the rest is never translated."""

from collections.abc import Sequence

import onnx

from hwgen.frontends.onnx.names import layer_names
from hwgen.graph import NameManager
from hwgen.graph.cut import find_outputs


def set_outputs(graph: onnx.GraphProto, wanted: Sequence[str]) -> None:
    """`graph` is sorted. An output that is named by its layer gets that name."""
    stored = {tensor.name for tensor in graph.initializer}
    # For each computed value: the name of the node that makes it, and of that use of the layer.
    makers = {value.name: ("", "") for value in graph.input if value.name not in stored}
    uses, layers = NameManager(), {}
    for node, name in zip(graph.node, layer_names(graph.node), strict=True):
        if before := [makers[value] for value in node.input if value in makers]:
            use = dict(before).get(name) or uses.claim(name)
            makers.update(dict.fromkeys(filter(None, node.output), (name, use)))
            layers[use] = node.output[0]
            layers.setdefault(node.name or use, node.output[0])
    taken = stored.union(*(node.output for node in graph.node))
    outputs = find_outputs(wanted, layers | {value: value for value in makers})
    del graph.output[:]
    for name, value in outputs.items():
        output = value if name in taken else name
        if output != value:
            graph.node.append(onnx.helper.make_node("Identity", [value], [output]))
        graph.output.add(name=output)
