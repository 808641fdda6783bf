"""Cross-layer equalization: evens out the ranges of channels, and keeps the float results."""

from dataclasses import replace

import numpy as np

from hwgen.graph import Graph, GraphEditor, Node
from hwgen.ops import OPERATORS, traits
from hwgen.ops.moments import with_moved_moments

_ROUNDS = 20
# A nearly dead channel would otherwise grow until its bias filled the activation's range.
_LARGEST_GAIN = 64.0


def equalize(graph: Graph) -> Graph:
    """Scale each channel between two layers so that its weights in both have the same range."""
    pairs = [(n, m) for n in graph.nodes if _is_layer(graph, n) and (m := _next_layer(graph, n))]
    if not pairs:
        return graph
    layers = {node for first, second in pairs for node in (first, second)}
    weights = {n: graph.tensors[n.inputs[1]].real_data.astype(np.float64) for n in layers}
    gains = {first: np.ones(len(weights[first])) for first, _ in pairs}
    for _ in range(_ROUNDS):
        for first, second in pairs:
            gains[first] *= _balance(weights[first], weights[second], second, gains[first])
    editor = GraphEditor(graph)
    for node in filter(layers.__contains__, graph.nodes):
        gain = gains.get(node, 1.0)
        values = [weights[node], *(graph.tensors[n].real_data * gain for n in node.inputs[2:])]
        # New constants, because another layer may share the old ones.
        names = [
            editor.add_constant(f"{node.name}.{role}", data.astype(np.float32))
            for role, data in zip(("weights", "bias"), values, strict=False)
        ]
        attributes = with_moved_moments(node.attributes, gain)
        editor.put(replace(node, inputs=(node.inputs[0], *names), attributes=attributes))
    editor.metadata["equalized"] = True
    return editor.finish()


def _is_layer(graph: Graph, node: Node) -> bool:
    constants = all(graph.tensors[name].data is not None for name in node.inputs[1:])
    return traits(node).taps is not None and constants


def _next_layer(graph: Graph, first: Node) -> Node | None:
    """The only layer that reads this one, if a gain per channel passes to it."""
    name = first.outputs[0]
    channels = graph.tensors[name].shape[-1]
    while name not in graph.outputs and len(graph.consumers[name]) == 1:
        [node] = graph.consumers[name]
        if _is_layer(graph, node):
            return node
        name = node.outputs[0]
        if not _passes_gains(graph, node) or graph.tensors[name].shape[-1] % channels:
            break
    return None


def _passes_gains(graph: Graph, node: Node) -> bool:
    """Whether the node treats channels apart, in their order, and commutes with a positive gain."""
    facts, source = traits(node), graph.tensors[node.inputs[0]]
    if facts.clamps:
        return not node.attributes["low"] and not node.attributes["high"]
    if facts.rearranges:
        order = np.arange(np.prod(source.shape)).reshape(1, *source.shape) % source.shape[-1]
        moved = OPERATORS[node.operator].compute([order], node.attributes)
        return np.array_equal(moved.ravel(), order.ravel())
    last = len(source.shape) - 1
    return facts.pools and all(last not in node.attributes[key] for key in facts.axis_attributes)


def _balance(first: np.ndarray, second: np.ndarray, reader: Node, gain: np.ndarray) -> np.ndarray:
    """Move both weights, in place, to the geometric mean of their ranges. Returns the factors."""
    groups = reader.attributes.get("groups", 1)
    grouped = second.reshape(groups, -1, second.shape[-1])
    produced = np.abs(first).reshape(len(first), -1).max(axis=1)
    # After a flattening, the reader sees the channels once per position.
    read = np.abs(grouped).max(axis=1).reshape(-1, len(first)).max(axis=0)
    alive = (produced > 0) & (read > 0)
    step = np.sqrt(np.divide(read, produced, out=np.ones(len(first)), where=alive))
    step = (gain * step).clip(1 / _LARGEST_GAIN, _LARGEST_GAIN) / gain
    first *= step.reshape(-1, *[1] * (first.ndim - 1))
    divisors = np.resize(step, (groups, second.shape[-1])).repeat(len(second) // groups, axis=0)
    second /= divisors.reshape(len(second), *[1] * (second.ndim - 2), -1)
    return step
