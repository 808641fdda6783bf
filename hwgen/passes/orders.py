"""Which nodes mind the order of their values, and which order each tensor should have."""

import numpy as np

from hwgen.graph import Graph, Node, Tensor
from hwgen.ops import traits
from hwgen.passes.rearrangement import Rearrangement, Step, step_of


def per_axis(tensor: Tensor) -> bool:
    return tensor.quantization is not None and tensor.quantization.axis is not None


def movable_step(graph: Graph, node: Node) -> Step | None:
    source, result = graph.tensors[node.inputs[0]], graph.tensors[node.outputs[0]]
    if source.data is not None or per_axis(source):
        return None
    old, new = source.quantization, result.quantization
    rounds = new is not None and (
        old is None or not all(map(np.array_equal, vars(old).values(), vars(new).values()))
    )
    return None if rounds else step_of(node)


def ignores_order(graph: Graph, node: Node) -> bool:
    tensors = [graph.tensors[name] for name in node.inputs + node.outputs]
    return traits(node).elementwise and not any(map(per_axis, tensors))


def _follows_order(node: Node) -> bool:
    """Whether the node moves values along axes, which it can do in any order of them."""
    facts = traits(node)
    return facts.copies and bool(facts.axis_attributes or facts.per_axis_attributes)


def _minds_order(graph: Graph, node: Node) -> bool:
    """Whether the node needs its order. A dense layer of one row takes and gives any."""
    rows = np.prod(graph.tensors[node.inputs[0]].shape[:-1])
    return not (ignores_order(graph, node) or (traits(node).mixes_last_axis and rows == 1))


def _given_orders(graph: Graph) -> dict[str, Rearrangement]:
    """For each tensor, its change since the last layer that minds the order."""
    given: dict[str, Rearrangement] = {}
    for node in graph.nodes:
        result = graph.tensors[node.outputs[0]]
        earlier = [given[name] for name in node.inputs if name in given]
        full = [change for change in earlier if change.result == result.shape]
        if step := movable_step(graph, node):
            if earlier:
                given[result.name] = earlier[0].then(step)
        elif _follows_order(node):
            if turned := next((change for change in earlier if change.steps and change.perm), None):
                undone = Rearrangement(result.shape).then(*turned.inverse().steps)
                given[result.name] = undone.inverse()
        elif _minds_order(graph, node):
            given[result.name] = Rearrangement(result.shape)
        elif traits(node).elementwise and full:
            given[result.name] = full[0]
    return given


def wanted_orders(graph: Graph) -> dict[str, Rearrangement]:
    """For each tensor, the order in which the first layer that minds would like it stored."""
    wanted: dict[str, Rearrangement] = {}
    given = _given_orders(graph)
    for node in reversed(graph.nodes):
        later, step = wanted.get(node.outputs[0]), movable_step(graph, node)
        joins = traits(node).elementwise or _follows_order(node)
        if not later and joins and node.outputs[0] in given:
            # With no wish from its readers, one branch of a join follows the other.
            later = given[node.outputs[0]].inverse()
        for name in node.inputs:
            unchanged = Rearrangement(graph.tensors[name].shape)
            if step:
                if later:
                    wanted[name] = unchanged.then(step, *later.steps)
            elif ignores_order(graph, node):
                if later and later.source == unchanged.source:
                    wanted[name] = later
            elif _follows_order(node) and later and later.perm:
                wanted[name] = unchanged.then(*later.steps)
            elif _minds_order(graph, node):
                wanted[name] = unchanged
    return wanted
