"""Why a tensor got its grid. The reasons are stored with the quantized model."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from hwgen.graph import Graph, Node, Quantization, Tensor
from hwgen.graph.channel_scales import ChannelScales
from hwgen.quant.recipe import Bits
from hwgen.quant.solver import Group
from hwgen.quant.targets import Target, TensorRule
from hwgen.support.errors import InputError
from hwgen.support.toml_file import unknown_key

_MOST_LISTED = 6


def explain(graph: Graph, name: str) -> str:
    """The grid of a quantized model's tensor, or of a layer's result, and the reasons for it."""
    layers = {key: node for node in graph.nodes for key in (*node.sources, node.name)}
    if name not in graph.tensors and name not in layers:
        raise InputError(unknown_key(name, {**graph.tensors, **layers}, "tensor or layer"))
    tensor = graph.tensors[name if name in graph.tensors else layers[name].outputs[0]]
    if coded := ChannelScales.of(graph).ports.get(tensor.name):
        return (
            f"{tensor.name!r} has a scale per channel: the host converts between it and "
            f"{coded!r}.\n{explain(graph, coded)}"
        )
    if tensor.quantization is None:
        readers = graph.consumers[tensor.name]
        if not readers:
            return f"{tensor.name!r} has no grid: the host computes it in float."
        return (
            f"{tensor.name!r} has no grid: it goes unrounded into {readers[0].name!r} "
            f"({readers[0].operator}).\n{explain(graph, readers[0].outputs[0])}"
        )
    stored = graph.metadata.get("reasons", {}).get(tensor.name, ["It came with the model."])
    return "\n  ".join([f"{tensor.name!r} has {_describe(tensor.quantization)}.", *stored])


def _describe(grid: Quantization) -> str:
    def span(values: np.ndarray) -> str:
        return " to ".join(dict.fromkeys(f"{end:.6g}" for end in (values.min(), values.max())))

    each = "" if grid.axis is None else " by channel"
    return (
        f"codes {grid.low} to {grid.high}, scale {span(grid.scale)}{each} and "
        f"zero point {span(grid.zero_point)}"
    )


def for_group(
    group: Group,
    ranges: Mapping[str, tuple[float, float]],
    target: Target,
    bits: Bits,
    conflicts: Mapping[str, str],
    sized: Collection[str],
) -> dict[str, tuple[str, ...]]:
    lines = []
    if group.ties:
        ties = _listed(f"{node.name!r} ({node.operator})" for node in group.ties)
        lines.append(f"One grid serves the inputs and results of {ties}.")
    lines += [f"A requantize is needed: {conflicts[n]}." for n in group.members if n in conflicts]
    if isinstance(group.fixed_by, Tensor):
        lines.append(
            f"The input {group.fixed_by.name!r} holds integers, which are their own codes."
        )
    elif bits.activation_fraction_bits is not None:
        lines.append(f"activation_fraction_bits is {bits.activation_fraction_bits}.")
    elif group.fixed_by:
        lines.append(
            f"The target {target.name} fixes the grid of {group.fixed_by.name!r} "
            f"({group.fixed_by.operator}), whatever the data."
        )
    else:
        spans = _listed(f"{n!r}, {ranges[n][0]:.6g} to {ranges[n][1]:.6g}" for n in group.observed)
        lines.append(f"It spans zero and the range of {spans}.")
        if any(name in sized for name in group.observed):
            lines.append(
                "The repair 'channels' scaled each channel to fill that range, since one scale "
                "would lose the small ones."
            )
        if group.whole:
            lines.append("It holds whole numbers, so its scale is one too.")
        lines += _limits(target.activations, target)
    if target.leaves_in_float(bits.activation_bits) and not group.wish.activation_bits:
        lines.append(
            f"The target {target.name} leaves it in float, for which {bits.activation_bits} bits "
            "stand in."
        )
    elif bits.activations:
        lines.append(f"activation_format is {bits.activation_format}, with a zero point of 0.")
    elif bits.activation_bits and not isinstance(group.fixed_by, Tensor):
        rule = "for its layer or operator" if group.wish.activation_bits else "by default"
        lines.append(f"activation_bits is {bits.activation_bits} {rule}.")
    return dict.fromkeys(group.members, tuple(lines))


def for_weights(
    node: Node, graph: Graph, coded: Sequence[Tensor], target: Target, bits: Bits
) -> dict[str, tuple[str, ...]]:
    weights, *bias = coded
    grid, real = weights.quantization, graph.tensors[node.inputs[1]].real_data
    assert grid is not None
    width = bits.weight_bits or target.weights.bits
    part = "the layer's" if grid.axis is None else "each channel's"
    if grid.format:
        origin = "weight_format" if bits.weights else "The model's own format"
        lines = [f"{origin} is {grid.format.name}, and the scale is that of its smallest step."]
    elif bits.weight_fraction_bits is not None:
        lines = [f"weight_fraction_bits is {bits.weight_fraction_bits}."]
    else:
        lines = [
            f"One bit holds the sign, and the size is the mean of {part} weights."
            if width == 1
            else f"It spans {part} weights, which lie within {real.min():.6g} to {real.max():.6g}."
        ]
        if 1 < width < 8:
            lines.append("The largest are clipped where that lowers the squared error.")
        if bias:
            lines.append(f"It is never so fine that the bias outgrows {target.bias.bits} bits.")
        lines += _limits(target.weights, target)
    if bits.weight_bits:
        lines.append(f"weight_bits is {bits.weight_bits} for {node.name!r}.")
    product = (
        f"A bias is added to sums, so its scale is that of the input {node.inputs[0]!r} "
        f"times that of the weights {weights.name!r}."
    )
    return {weights.name: tuple(lines)} | {tensor.name: (product,) for tensor in bias}


def _limits(rule: TensorRule, target: Target) -> list[str]:
    demands = {
        "a zero point of 0": rule.symmetric,
        "a power of two as the scale": target.power_of_two,
        f"a scale of at least {rule.least_scale:g}": rule.least_scale > np.finfo(np.float32).tiny,
    }
    made = [demand for demand, applies in demands.items() if applies]
    return [f"The target {target.name} asks for {' and '.join(made)}."] if made else []


def _listed(parts: Iterable[str]) -> str:
    shown = list(dict.fromkeys(parts))
    if len(shown) > _MOST_LISTED:
        shown[_MOST_LISTED:] = [f"{len(shown) - _MOST_LISTED} more"]
    return "; ".join(shown)
