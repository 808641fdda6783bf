"""Divides a graph between the host and the hardware, and describes the ports between them."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hwgen.graph import Graph, NameManager, Node, Quantization, Shape, Tensor
from hwgen.graph.channel_scales import ChannelScales
from hwgen.integer.lowering.context import Operand, refit
from hwgen.integer.program import Port
from hwgen.ops import OPERATORS, traits
from hwgen.ops.links import is_link


@dataclass(frozen=True, eq=False)
class Edge:
    """The host's `nodes`, in running order, between a model's input or output and `inner`.

    Where they scale each channel, `grid` is that of `inner`'s codes as `outer` sees it.
    """

    outer: Tensor
    inner: Tensor
    nodes: tuple[Node, ...]
    grid: Quantization | None = None


def input_edge(graph: Graph, name: str) -> Edge:
    """The host computes up to the first annotation, and reorders the codes after it."""
    inner, nodes = graph.tensors[name], []
    while len(graph.consumers[inner.name]) == 1 and inner.name not in graph.outputs:
        (node,) = graph.consumers[inner.name]
        if not _suits_host(graph, node, inner):
            break
        nodes.append(node)
        inner = graph.tensors[node.outputs[0]]
    return _with_grid(graph, Edge(graph.tensors[name], inner, tuple(nodes)))


def output_edge(graph: Graph, name: str, input_ports: Collection[str]) -> Edge:
    """The host computes what follows the last annotation, and reorders the codes before it."""
    inner, nodes = graph.tensors[name], []
    while inner.name not in input_ports and (node := graph.producers.get(inner.name)):
        if not _suits_host(graph, node, inner):
            break
        nodes.append(node)
        inner = graph.tensors[node.inputs[0]]
    return _with_grid(graph, Edge(graph.tensors[name], inner, tuple(reversed(nodes))))


def _with_grid(graph: Graph, edge: Edge) -> Edge:
    """Only hwgen's own factors become a grid: a source model's keep their float arithmetic."""
    grid, shape = edge.inner.quantization, edge.outer.shape
    links = [node for node in edge.nodes if not traits(node).rearranges]
    if grid is None or not links or edge.outer.name not in ChannelScales.of(graph).ports:
        return edge
    gain, shift = np.array(1.0), np.array(0.0)
    for node in links:
        constant = graph.tensors[node.inputs[1]].real_data
        is_factor = traits(node).affine == "scale"
        gain, shift = (gain * constant, shift * constant) if is_factor else (gain, shift + constant)
    if edge.outer.name in graph.inputs:
        gain, shift = 1 / gain, -shift / gain
    scale = gain * grid.scale
    with np.errstate(all="ignore"):
        both = np.stack(np.broadcast_arrays(scale, grid.zero_point - shift / scale), axis=-1)
    both = np.array(both, ndmin=len(shape) + 1)
    axes = [axis for axis, size in enumerate(both.shape[:-1]) if size > 1]
    if len(axes) > 1 or not (scale > 0).all():
        return edge
    scale, zero_point = (np.squeeze(both[..., index]).copy() for index in (0, 1))
    # The constants are float32, so a whole zero point is only near a whole number here.
    whole = np.array(np.rint(zero_point), np.int64)
    if not np.allclose(zero_point, whole, rtol=3e-7, atol=0.01):
        return edge
    grid = replace(grid, scale=scale, zero_point=whole, axis=min(axes, default=None))
    return replace(edge, grid=grid)


def _suits_host(graph: Graph, node: Node, outer_side: Tensor) -> bool:
    """Whether the host takes over `node`, whose tensor nearer to the edge is `outer_side`."""
    if outer_side.quantization is None:
        normalizes = traits(node).normalizes and not traits(node).masked
        return traits(node).rearranges or normalizes or is_link(graph, node)
    source, result = (graph.tensors[names[0]].quantization for names in (node.inputs, node.outputs))
    return bool(source and result and traits(node).rearranges and source.matches(result))


def input_port(graph: Graph, edge: Edge, value: str) -> Port:
    return _port(edge, value, moved_indices(graph, edge.outer, edge.nodes))


def output_port(graph: Graph, edge: Edge, value: str) -> Port:
    return _port(edge, value, np.argsort(moved_indices(graph, edge.inner, edge.nodes)))


def _port(edge: Edge, value: str, order: np.ndarray) -> Port:
    """`order` has the index in the model's tensor of each element of the stream."""
    grid = edge.inner.quantization
    computes = not all(traits(node).rearranges for node in edge.nodes)
    if computes or (grid is not None and grid.axis is not None and edge.nodes):
        grid = None
    return Port(
        edge.outer.name, value, edge.outer.shape, _axes(edge.outer.shape, order), edge.grid or grid
    )


def moved_indices(graph: Graph, source: Tensor, nodes: Sequence[Node]) -> np.ndarray:
    """For each element after `nodes`, its index in `source`."""
    indices = np.arange(math.prod(source.shape))
    for node in nodes:
        if traits(node).rearranges:
            shaped = indices.reshape(1, *graph.tensors[node.inputs[0]].shape)
            indices = OPERATORS[node.operator].compute([shaped], node.attributes).ravel()
    return indices


def _axes(shape: Shape, order: np.ndarray) -> tuple[int, ...] | None:
    """The transpose that puts a tensor's elements in `order`, if there is one."""
    place = np.argsort(order).reshape(shape)
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    slowest_first = iter(sorted(long_axes, key=lambda axis: -place.take(1, axis).flat[0]))
    axes = tuple(next(slowest_first) if size > 1 else axis for axis, size in enumerate(shape))
    return axes if (place.transpose(axes).ravel() == np.arange(place.size)).all() else None


def prologue(graph: Graph, edges: Sequence[Edge]) -> Graph:
    inputs, outputs = [edge.outer for edge in edges], [edge.inner for edge in edges]
    host = _host_graph(
        "prologue",
        {**graph.tensors, **_outer_grids(edges)},
        _host_nodes(graph, edges),
        inputs,
        outputs,
    )
    assumed = graph.metadata.get("assumed_inputs")
    return replace(host, metadata={"assumed_inputs": assumed}) if assumed else host


def epilogue(graph: Graph, edges: Sequence[Edge], operands: Mapping[str, Operand]) -> Graph:
    """Where a port carries sums that have no annotation, the host also gives them their scale."""
    tensors, names = {**graph.tensors, **_outer_grids(edges)}, NameManager(graph.tensors)
    ports = {edge.inner.name: edge.inner for edge in edges}
    nodes = []
    for name, tensor in ports.items():
        if tensor.quantization is not None:
            continue
        operand = operands[name]
        limits = operand.value.range
        plain = Quantization(np.array(1.0), np.array(0), limits.low, limits.high)
        sums = ports[name] = replace(tensor, name=names.claim(name), quantization=plain)
        scaled = replace(tensor, name=names.claim(name))
        for operator, source, result, real in (
            ("mul", sums, scaled, operand.scale / operand.divisor),
            ("add", scaled, tensor, operand.bias - operand.scale * operand.zero_point),
        ):
            data = refit(real, operand.value.shape, tensor.shape)
            constant = Tensor(names.claim(name), data.shape, "float64", data)
            tensors |= {source.name: source, constant.name: constant}
            nodes.append(
                Node(constant.name, operator, (source.name, constant.name), (result.name,))
            )
    inputs, outputs = [ports[edge.inner.name] for edge in edges], [edge.outer for edge in edges]
    return _host_graph("epilogue", tensors, nodes + _host_nodes(graph, edges), inputs, outputs)


def _outer_grids(edges: Sequence[Edge]) -> dict[str, Tensor]:
    """With these, the host gives the very numbers that a port's scale and zero point describe."""
    return {e.outer.name: replace(e.outer, quantization=e.grid) for e in edges if e.grid}


def _host_nodes(graph: Graph, edges: Sequence[Edge]) -> list[Node]:
    return [node for node in graph.nodes if any(node in edge.nodes for edge in edges)]


def _host_graph(
    name: str,
    tensors: Mapping[str, Tensor],
    nodes: Sequence[Node],
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
) -> Graph:
    first, last = (tuple(tensor.name for tensor in side) for side in (inputs, outputs))
    used = (*first, *(key for node in nodes for key in node.inputs + node.outputs))
    return Graph(name, {key: tensors[key] for key in used}, tuple(nodes), first, last)
