"""Rounds activations to a minifloat: first to a fine, even grid, and then to the mantissa."""

from dataclasses import replace

import numpy as np

from hwgen.graph import Graph, NameManager, Node, Quantization
from hwgen.graph.state import user_inputs
from hwgen.integer.codes import code_range, decoding, encoding
from hwgen.integer.lowering.context import MANTISSA, Lowering, Operand, refusal, step_fields
from hwgen.integer.lowering.edges import input_edge
from hwgen.integer.primitives import Decode, Encode
from hwgen.integer.range import Range
from hwgen.ops import traits
from hwgen.support.errors import InputError

# The width of the fine grid. Another runtime's rounding is followed more closely.
_FINE_BITS, _RUNTIME_FINE_BITS = 22, 30
_GUARD_BITS = 4, 16
"""The fewest and the most of those bits that lie below the format's smallest step."""
_FLOAT32_GUARD_BITS = 24
"""With so many, the grid holds every float32 that does not round to zero."""


def with_even_grids(graph: Graph) -> Graph:
    """`graph` with no format on an activation, and a node for each rounding to one."""
    grids = {
        name: grid
        for name, tensor in graph.tensors.items()
        if tensor.data is None and (grid := tensor.quantization) and grid.format
    }
    if not grids:
        return graph
    tensors, names = dict(graph.tensors), NameManager(graph.tensors)
    for name, grid in grids.items():
        tensors[name] = replace(tensors[name], quantization=replace(grid, format=None))

    def rounding(name: str, fine: str, coarse: str, layer: Node) -> Node:
        grid, even = grids[name], tensors[name]
        assert grid.format is not None
        tensors[fine] = replace(even, name=fine, quantization=_fine_grid(graph, grid, name))
        tensors[coarse] = replace(even, name=coarse)
        attributes = {MANTISSA: grid.format.mantissa_bits}
        return Node(layer.name, "requantize", (fine,), (coarse,), attributes, layer.sources)

    entering = {n: names.claim(f"{n}.rounded") for n in user_inputs(graph) if n in grids}
    nodes = [rounding(n, n, new, Node(n, "", (), ())) for n, new in entering.items()]
    for node in graph.nodes:
        result, rounds = node.outputs[0], not _keeps_values(graph, node)
        node = replace(node, inputs=tuple(entering.get(name, name) for name in node.inputs))
        if result in grids and rounds:
            fine = names.claim(f"{result}.fine")
            nodes += [replace(node, outputs=(fine,)), rounding(result, fine, result, node)]
        else:
            nodes.append(node)
    return _with_odd_ports(replace(graph, tensors=tensors, nodes=tuple(nodes)))


def _with_odd_ports(graph: Graph) -> Graph:
    """So that a value next to one of the format's ties does not enter as that tie."""
    tensors = dict(graph.tensors)
    for name in user_inputs(graph):
        port = input_edge(graph, name).inner
        if port.quantization and any(MANTISSA in n.attributes for n in graph.consumers[port.name]):
            grid = replace(port.quantization, rounding="odd")
            tensors[port.name] = replace(port, quantization=grid)
    return replace(graph, tensors=tensors)


def bits_short_of_float32(lowering: Lowering, name: str) -> int:
    """By how much the tensor's grid is too coarse, if it leads to another runtime's minifloat."""
    if lowering.has_target or name not in lowering.mantissas:
        return 0
    graph = lowering.graph
    fine, coarse = (
        graph.tensors[n].quantization for n in (name, *graph.consumers[name][0].outputs)
    )
    assert fine and coarse
    return _FLOAT32_GUARD_BITS - round(np.log2(coarse.scale / fine.scale))


def _fine_grid(graph: Graph, grid: Quantization, name: str) -> Quantization:
    width = _FINE_BITS if "target" in graph.metadata else _RUNTIME_FINE_BITS
    bits = int(np.clip(width - grid.high.bit_length(), *_GUARD_BITS))
    scale = np.asarray(np.ldexp(grid.scale, -bits))
    if (np.ldexp(scale, bits) != grid.scale).any():
        raise InputError(
            f"The tensor {name!r} has the scale {grid.scale.min():g}, which is too small to round "
            "to its format. Quantize it with a larger one."
        )
    return Quantization(scale, grid.zero_point, grid.low << bits, grid.high << bits)


def _keeps_values(graph: Graph, node: Node) -> bool:
    """Whether every result is zero or a value of an input, which is on the same grid."""
    facts, grid = traits(node), graph.tensors[node.outputs[0]].quantization
    sources = (graph.tensors[name].quantization for name in node.inputs)
    if not all(grid and source and source.matches(grid) for source in sources):
        return False
    if facts.clamps:
        return not (node.attributes["low"] or node.attributes["high"])
    fills = facts.fill_attribute and node.attributes.get(facts.fill_attribute)
    return (facts.copies or facts.picks_largest) and not fills


def round_to_mantissa(lowering: Lowering, node: Node) -> Operand:
    source, result = lowering.codes(node), lowering.graph.tensors[node.outputs[0]]
    grid, fine, mantissa = result.quantization, source.value, node.attributes[MANTISSA]
    assert grid is not None
    guard = round(np.log2(grid.scale / source.scale))
    numbers = Range(-grid.high if fine.range.signed else 0, grid.high)
    if (limits := code_range(numbers, mantissa)) is None:
        cause = f"its largest code, {grid.high}, is no number of its format"
        raise refusal(node, cause, "Quantize the source model again.")
    encode = Encode(
        inputs=(fine.name,),
        terms=encoding(fine.range, limits, mantissa, guard),
        mantissa_bits=mantissa,
        guard_bits=guard,
        **step_fields(node, f"{result.name}.codes"),
    )
    codes = lowering.builder.add(encode, fine.shape)
    decode = Decode(
        inputs=(codes.name,),
        terms=decoding(codes.range, numbers, mantissa),
        mantissa_bits=mantissa,
        **step_fields(node, result.name),
    )
    return Operand.of_codes(lowering.builder.add(decode, fine.shape), grid, result.shape)
