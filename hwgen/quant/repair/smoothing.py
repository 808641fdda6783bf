"""SmoothQuant: moves the size of outlying channels from an activation into the weights after it."""

from dataclasses import replace

import numpy as np

from hwgen.data import Dataset
from hwgen.graph import Graph, GraphEditor, Node
from hwgen.ops import traits
from hwgen.ops.builder import add_node
from hwgen.ops.links import is_link
from hwgen.quant.sweep import Sweep, samples_that_fit, spread

_MOST_SAMPLES = 64
_OUTLIER = 4.0
"""A tensor is smoothed if a channel reaches this many times as far as the median one."""


def smooth(graph: Graph, data: Dataset) -> Graph:
    """`graph` with the same outputs, and with such channels shrunk before they are rounded."""
    if not any(_dense_readers(graph, node.outputs[0]) for node in graph.nodes):
        return graph
    sweep = Sweep(graph, spread(data, min(_MOST_SAMPLES, samples_that_fit(graph))))
    editor = GraphEditor(graph)
    for node in graph.nodes:
        with np.errstate(all="ignore"):
            values = sweep.compute(node)
        sweep.store(node, values)
        if _scales_for_free(graph, node) and (layers := _dense_readers(graph, node.outputs[0])):
            peaks = np.abs(values).reshape(-1, values.shape[-1]).max(axis=0)
            usual = np.median(peaks)
            if 0 < _OUTLIER * usual < peaks.max() < np.inf:
                _migrate(editor, node, layers, peaks.clip(min=usual / _OUTLIER))
    return editor.finish()


def _scales_for_free(graph: Graph, node: Node) -> bool:
    """Whether a factor per channel after the node would share the rounding of a norm or a sum."""
    if node.outputs[0] in graph.outputs:
        return False
    while traits(node).affine and is_link(graph, node) and node.inputs[0] in graph.producers:
        if len(graph.consumers[node.inputs[0]]) > 1:
            return False
        node = graph.producers[node.inputs[0]]
    facts = traits(node)
    return facts.contracts or (facts.normalizes and not facts.curved)


def _dense_readers(graph: Graph, name: str) -> list[Node]:
    return [
        node
        for node in graph.consumers[name]
        if traits(node).weighted
        and traits(node).mixes_last_axis
        and graph.tensors[node.inputs[1]].data is not None
    ]


def _migrate(editor: GraphEditor, node: Node, layers: list[Node], peaks: np.ndarray) -> None:
    """Each channel and its weights meet at the geometric mean of their sizes."""
    name, readers = node.outputs[0], editor.consumers(node.outputs[0])
    weights = {layer.name: editor.tensors[layer.inputs[1]].real_data for layer in layers}
    columns = np.max([np.abs(matrix).max(axis=0) for matrix in weights.values()], axis=0)
    factors = np.sqrt(peaks / columns.clip(min=columns.max() / 64 or 1))
    factors = (factors / np.median(factors)).astype(np.float32)

    def scaled(source: str, by: np.ndarray, role: str) -> str:
        rank = len(editor.tensors[name].shape)
        constant = editor.add_constant(f"{node.name}.{role}.factors", np.array(by, ndmin=rank))
        return add_node(editor, "mul", [source, constant], name=f"{node.name}.{role}")

    smoothed = scaled(name, 1 / factors, "smoothed")
    # A residual sum needs the channels at their own sizes again.
    restored = scaled(smoothed, factors, "restored") if len(readers) > len(layers) else smoothed
    for reader in readers:
        if reader.name in weights:
            grown = editor.add_constant(f"{reader.name}.weights", weights[reader.name] * factors)
            inputs = (smoothed, grown, *reader.inputs[2:])
        else:
            inputs = tuple(restored if each == name else each for each in reader.inputs)
        editor.put(replace(reader, inputs=inputs))
