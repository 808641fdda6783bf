"""The check that every imported graph passes, so that later stages can rely on it."""

import math

import numpy as np

from hwgen.frontends.refusal import refusing
from hwgen.graph import Graph, Node
from hwgen.graph.consistency import check_port_type, check_structure
from hwgen.graph.limits import check_size, check_totals
from hwgen.graph.loops import step_shape
from hwgen.graph.state import loop_steps
from hwgen.ops import traits
from hwgen.ops.node_checks import check_numbers


def check_graph(graph: Graph) -> None:
    with refusing(graph.name):
        check_structure(graph)
    for name in (*graph.inputs, *graph.outputs):
        with refusing(f"the port {name!r} of {graph.name}"):
            check_size(graph.tensors[name].shape)
            check_port_type(graph.tensors[name].dtype)
            if not name:
                raise ValueError("it has no name, by which data could be given or saved")
    steps = loop_steps(graph)
    for node in graph.nodes:
        with refusing(f"layer {node.name!r} ({node.operator}) of {graph.name}"):
            _check_node(graph, node, steps.get(node.outputs[0], 1))
    with refusing(graph.name):
        check_totals(graph)


def _keeps_steps_apart(graph: Graph, node: Node, steps: int) -> bool:
    source = graph.tensors[node.inputs[0]].shape
    has_whole_rows = step_shape(source, steps)[-1:] == source[-1:]
    is_by_value = traits(node).elementwise or traits(node).channelwise
    return is_by_value or (traits(node).mixes_last_axis and has_whole_rows)


def _check_node(graph: Graph, node: Node, steps: int) -> None:
    result = graph.tensors[node.outputs[0]]
    check_size(result.shape)
    check_numbers(node.attributes)
    if steps > 1 and not _keeps_steps_apart(graph, node, steps):
        raise ValueError(f"it mixes the {steps} steps of the sequence's loop that it lies in")
    fill = node.attributes.get(traits(node).fill_attribute or "", 0)
    if result.dtype == "bool" and fill not in (0, 1):
        raise ValueError(f"it fills booleans with {fill}, and not with 0 or 1")
    kinds = {graph.tensors[name].dtype for name in graph.computed_inputs(node)}
    if traits(node).copies and "bool" in kinds and len(kinds) > 1:
        raise ValueError(f"it joins {' and '.join(sorted(kinds))}; cast its parts to one type")
    conditions = node.inputs if node.operator.startswith("logical_") else ()
    for tensor in (
        graph.tensors[name] for name in conditions or node.inputs[: traits(node).chooses]
    ):
        if tensor.data is None and tensor.dtype != "bool":
            raise ValueError(f"its condition {tensor.name!r} holds {tensor.dtype}, not booleans")
    # Masks are written as a choice of infinity, or as a comparison with it.
    takes_infinity = traits(node).chooses or result.dtype == "bool"
    for tensor in (graph.tensors[name] for name in node.inputs):
        if tensor.data is None:
            continue
        if not tensor.data.size:
            raise ValueError(f"its constant {tensor.name!r} of shape {tensor.shape} is empty")
        if traits(node).elementwise and tensor.data.size * steps > math.prod(result.shape):
            raise ValueError(f"its constant {tensor.name!r} is larger than a step of its result")
        if np.isnan(tensor.data).any() if takes_infinity else not np.isfinite(tensor.data).all():
            raise ValueError(
                f"there is NaN or infinity in its constant {tensor.name!r}; check that training "
                "did not diverge"
            )
