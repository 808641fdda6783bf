"""The types that a quantized graph ended up with, and their average widths."""

import math
from dataclasses import dataclass

import numpy as np

from hwgen.graph import Graph, Node, Tensor
from hwgen.integer.range import Range
from hwgen.ops import node_weights, traits
from hwgen.support.display import shown


@dataclass(frozen=True, kw_only=True)
class LayerTypes:
    """Types read as "int4 per channel". One is empty where a layer has no such rounded tensor."""

    name: str
    operator: str
    weights: int
    weight_type: str
    bias_type: str
    result_type: str


@shown
@dataclass(frozen=True, kw_only=True)
class QuantizationSummary:
    """Averages count each weight, and each value that a frame rounds, once. Memory is in bits."""

    layers: tuple[LayerTypes, ...]
    weight_memory: int
    average_weight_bits: float
    average_activation_bits: float


def summarize_types(graph: Graph) -> QuantizationSummary:
    nodes = [node for node in graph.nodes if not traits(node).rearranges]
    weights = [graph.tensors[node.inputs[1]] for node in nodes if traits(node).weighted]
    results = [graph.tensors[name] for name in (*graph.inputs, *(n.outputs[0] for n in nodes))]
    inputs = (
        LayerTypes(
            name=name,
            operator="input",
            weights=0,
            weight_type="",
            bias_type="",
            result_type=type_name(graph.tensors[name]),
        )
        for name in graph.inputs
    )
    return QuantizationSummary(
        layers=(*inputs, *(_layer(graph, node) for node in nodes)),
        weight_memory=_memory(weights),
        average_weight_bits=_average(weights),
        average_activation_bits=_average([tensor for tensor in results if tensor.quantization]),
    )


def bits(tensor: Tensor) -> int:
    """The width of one element."""
    grid = tensor.quantization
    if grid is None:
        return 32
    if grid.format:
        return grid.format.bits
    return 1 if _is_bipolar(tensor) else Range(grid.low, grid.high).bits


def type_name(tensor: Tensor) -> str:
    grid = tensor.quantization
    if grid is None and tensor.data is None and "float" not in tensor.dtype:
        return tensor.dtype
    if grid is None:
        return "" if tensor.data is None else "float"
    name = (
        "bipolar" if _is_bipolar(tensor) else f"{'int' if grid.low < 0 else 'uint'}{bits(tensor)}"
    )
    if grid.format and grid.format.block:
        return grid.format.name
    name = grid.format.name if grid.format else name
    return name if grid.axis is None else f"{name} per channel"


def _is_bipolar(tensor: Tensor) -> bool:
    grid = tensor.quantization
    assert grid is not None
    signs = (grid.low, grid.high) == (-1, 1) and tensor.data is not None and tensor.data.all()
    return bool(signs) or grid.rounding == "sign"


def _layer(graph: Graph, node: Node) -> LayerTypes:
    constants = node.inputs[1:] if traits(node).weighted else ()
    weight_type, bias_type, *_ = (*(type_name(graph.tensors[name]) for name in constants), "", "")
    return LayerTypes(
        name=node.name,
        operator=node.operator,
        weights=node_weights(graph, node),
        weight_type=weight_type,
        bias_type=bias_type,
        result_type=type_name(graph.tensors[node.outputs[0]]),
    )


def _memory(tensors: list[Tensor]) -> int:
    return sum(math.prod(t.shape) * bits(t) + _block_scale_bits(t) for t in tensors)


def _block_scale_bits(tensor: Tensor) -> int:
    found = tensor.quantization and tensor.quantization.format
    if not (found and found.block and tensor.data is not None):
        return 0
    if (parts := found.split(tensor.data)) is None:
        return 0
    most = int(np.abs(parts[1]).max())
    blocks = math.prod(map(math.ceil, np.divide(tensor.shape, found.box(tensor.shape))))
    return blocks * (2 * most if found.factors else most.bit_length() - 1).bit_length()


def _average(tensors: list[Tensor]) -> float:
    return _memory(tensors) / max(1, sum(math.prod(tensor.shape) for tensor in tensors))
