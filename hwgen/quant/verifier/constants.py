"""The rules for weights, biases and other constants, and for the sums that they make."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hwgen.graph import Graph, Node, Quantization, Tensor
from hwgen.ops import traits
from hwgen.quant.recipe import Bits, Widths
from hwgen.quant.targets import CodeType, Target
from hwgen.quant.verifier.grids import SAME, Fault, first, grid_faults, one_scale_faults, span

_WIDEST_SUM = 64
_WIDEST_BIAS = CodeType(-(1 << 62), 1 << 62)


def constant_faults(graph: Graph, node: Node, target: Target, widths: Widths) -> Iterator[Fault]:
    source, *others = (graph.tensors[name] for name in node.inputs)
    if not traits(node).weighted:
        # A float constant here becomes part of a rescaler or a table, and has no type of its own.
        for tensor in (source, *others):
            if tensor.data is not None and tensor.quantization:
                yield from _code_faults(tensor, target.activations.codes())
                if not (traits(node).negative_slope and target.per_channel(node)):
                    yield from one_scale_faults(tensor, "only weights and biases may")
        return
    weights, bias = _as_signed(others[0], target), next(iter(others[1:]), None)
    asked = widths.of(node).weight_bits or target.weights.bits
    codes = target.weights.codes(
        min(max(asked, target.weights.least_bits), target.weights.most_bits)
    )
    grids = [tensor.quantization for tensor in (source, weights) if tensor.quantization]
    formats = [grid.format for grid in grids if grid.format]
    if widths.of(node).weights or (weights.quantization and weights.quantization.format):
        yield from _format_faults(weights, widths.of(node), target)
    else:
        yield from _code_faults(weights, codes)
    if weights.quantization:
        yield from _granularity_faults(weights, node, target)
        yield from grid_faults(weights, target.weights, target)
    if bias and (bias.quantization or target.quantizes != "inputs"):
        yield from _code_faults(bias, _WIDEST_BIAS if formats else target.bias.codes())
        yield from _granularity_faults(bias, node, target)
    if source.quantization and source.quantization.scale.size == 1 and _by_rows(weights):
        if bias and _by_rows(bias):
            yield from _bias_faults(bias, weights, source.quantization)
        yield from _sum_faults(node, weights, bias, source.quantization, target)


def _as_signed(weights: Tensor, target: Target) -> Tensor:
    """ONNX exports store signed weights around 128. A runtime that quantizes inputs forbids it."""
    grid, allowed = weights.quantization, target.weights.signed and target.quantizes != "inputs"
    if not allowed or grid is None or weights.data is None:
        return weights
    if (grid.low, grid.high) != (0, 255) or (grid.zero_point != 128).any():
        return weights
    grid = replace(grid, zero_point=np.zeros_like(grid.zero_point), low=-128, high=127)
    return replace(weights, data=weights.data.astype(np.int64) - 128, quantization=grid)


def _format_faults(weights: Tensor, bits: Bits, target: Target) -> Iterator[Fault]:
    """Where nothing else is asked for, a model may bring its own format."""
    held = weights.quantization.format if weights.quantization else None
    is_free = target.weights.formats and not (bits.weight_format or bits.weight_bits)
    if held is None or weights.data is None or not (is_free or held == bits.weights):
        has, needs = held.name if held else "no format", bits.weight_format or "int"
        yield Fault(weights.name, "type", f"has {has}, and needs {needs}")
    elif bits.weights and held.split(weights.data) is None:
        yield Fault(weights.name, "overflow", f"holds numbers that {held.name} lacks")


def _code_faults(tensor: Tensor, codes: CodeType) -> Iterator[Fault]:
    grid = tensor.quantization
    if grid is None or tensor.data is None:
        kind = "computed" if tensor.data is None else "float"
        yield Fault(tensor.name, "type", f"is {kind}, and needs constant codes {span(codes)}")
        return
    # Narrow codes are stored in a type that has one more, so the values show whether it is used.
    held = CodeType(int(tensor.data.min()), int(tensor.data.max()))
    if grid.low < codes.low - (codes.low == -codes.high) or grid.high > codes.high:
        yield Fault(tensor.name, "type", f"has the codes {span(grid)}, and needs {span(codes)}")
    elif held.low < max(grid.low, codes.low) or held.high > grid.high:
        legal = CodeType(max(grid.low, codes.low), grid.high)
        yield Fault(tensor.name, "overflow", f"holds {span(held)}, beyond the codes {span(legal)}")


def _granularity_faults(tensor: Tensor, node: Node, target: Target) -> Iterator[Fault]:
    if not target.per_channel(node):
        yield from one_scale_faults(tensor, f"the target gives {node.operator} one scale")
    elif not _by_rows(tensor):
        yield from one_scale_faults(tensor, "they must follow the output channels")


def _by_rows(tensor: Tensor) -> bool:
    """Whether the tensor is a constant with one grid, or with one per output channel."""
    grid = tensor.quantization
    if grid is None or tensor.data is None:
        return False
    return grid.scale.size == 1 or (grid.axis == 0 and grid.scale.size == tensor.shape[0])


def _bias_faults(bias: Tensor, weights: Tensor, source: Quantization) -> Iterator[Fault]:
    grid, steps = bias.quantization, weights.quantization
    assert grid is not None and steps is not None
    if grid.zero_point.any():
        wrong = first(grid.zero_point, grid.zero_point != 0)
        yield Fault(bias.name, "zero point", f"has the zero point {wrong}, and needs 0")
    product = steps.scale.astype(np.float64) * source.scale.item()
    differs = ~np.isclose(grid.scale, product, rtol=SAME, atol=0)
    if differs.any():
        yield Fault(
            bias.name,
            "bias scale",
            f"has the scale {first(grid.scale, differs)}, and input scale × weight scale is "
            f"{first(product, differs)}",
        )


def _sum_faults(
    node: Node, weights: Tensor, bias: Tensor | None, source: Quantization, target: Target
) -> Iterator[Fault]:
    """The worst input must not take a sum out of the bias's type.

    Operands that are wider than the target's own widen the sum by as many bits.
    """
    grid = weights.quantization
    assert grid is not None and weights.data is not None
    rows = weights.data.reshape(len(weights.data), -1) - grid.zero_point.reshape(-1, 1).astype(
        float
    )
    positive, negative = rows.clip(min=0).sum(axis=1), rows.clip(max=0).sum(axis=1)
    low, high = (code - source.zero_point.item() for code in (source.low, source.high))
    start = bias.data.astype(float) if bias and bias.data is not None and bias.quantization else 0
    least, most = positive * low + negative * high + start, positive * high + negative * low + start
    extra = sum(
        max(0, (codes.high - codes.low).bit_length() - rule.bits)
        for codes, rule in ((grid, target.weights), (source, target.activations))
    )
    bits = min(target.bias.bits + extra, _WIDEST_SUM)
    if grid.format or source.format:
        bits = _WIDEST_SUM - 1
    beyond = (least < -(2.0 ** (bits - 1))) | (most >= 2.0 ** (bits - 1))
    if beyond.any():
        worst = first(np.where(most > -least, most, least), beyond)
        yield Fault(node.outputs[0], "overflow", f"can sum to {worst}, beyond {bits} bits")
