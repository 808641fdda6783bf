"""Changes single widths of a graph that is already quantized, and leaves all else as it is."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hwgen.graph import Graph, NameManager, Node, Quantization, Tensor, quantization_record
from hwgen.graph.pixels import with_pixels, without_pixels
from hwgen.ops import traits
from hwgen.quant import Bits, Target, load_target, verifier
from hwgen.quant.parameters import activation_grid, fixed_grid, quantize_weights
from hwgen.quant.pruning.records import masks, no_zero
from hwgen.quant.targets import target_of
from hwgen.support.errors import InputError

_REASON = ("Its width was set in the node metadata.",)


def with_new_widths(graph: Graph, wanted: Mapping[str, Bits]) -> Graph:
    """Weights are rounded again from their present values; an activation keeps its range."""
    graph, steps = without_pixels(graph)
    own_target = target_of(graph)
    target, before = own_target or load_target("int8"), graph
    for name, bits in wanted.items():
        if bits.activation_bits:
            graph = _with_activation_bits(graph, _node(graph, name), bits.activation_bits, target)
    for name, bits in wanted.items():
        if bits.weight_bits:
            graph = _with_weight_bits(graph, _node(graph, name), bits.weight_bits, target)
    changed = [n for n, tensor in graph.tensors.items() if tensor is not before.tensors.get(n)]
    reasons = {**graph.metadata.get("reasons", {}), **dict.fromkeys(changed, _REASON)}
    graph = replace(graph, metadata={**graph.metadata, "reasons": reasons})
    if own_target:
        widths = verifier.recorded_widths(graph)
        layers = {name: bits.over(widths.layers.get(name, Bits())) for name, bits in wanted.items()}
        graph = verifier.with_widths(graph, replace(widths, layers={**widths.layers, **layers}))
    return with_pixels(quantization_record.changed(graph, "new widths"), steps)


def _node(graph: Graph, name: str) -> Node:
    return next(node for node in graph.nodes if node.name == name)


def _with_weight_bits(graph: Graph, node: Node, width: int, target: Target) -> Graph:
    _check_width(node, "weight_bits", width, target)
    weights, *bias = (graph.tensors[name] for name in node.inputs[1:])
    source = graph.tensors[node.inputs[0]].quantization
    if source is None or source.axis is not None or weights.quantization is None:
        raise _refusal(node, "weight_bits", "its input has no single scale")
    each = weights.quantization.axis is not None
    coded = quantize_weights(
        weights, next(iter(bias), None), source, target, Bits(weight_bits=width), per_channel=each
    )
    if node.name in (pruned := masks(graph)) and coded[0].real_data[pruned[node.name]].any():
        raise no_zero(node.name)
    return _with_constants(graph, node, dict(enumerate(coded, 1)))


def _with_activation_bits(graph: Graph, node: Node, width: int, target: Target) -> Graph:
    _check_width(node, "activation_bits", width, target)
    old = graph.tensors[node.outputs[0]].quantization
    assert old is not None
    group = _sharing_grid(graph, node.outputs[0], old, target)
    if any("float" not in graph.tensors[n].dtype for n in group & {*graph.inputs, *graph.outputs}):
        raise _refusal(node, "activation_bits", "the model takes or gives its codes as integers")
    if old.format:
        raise _refusal(node, "activation_bits", f"its result has the format {old.format.name}")
    if old.axis is not None or old.rounding == "sign":
        cause = "it has a scale per channel" if old.axis is not None else "its result is a sign"
        raise _refusal(node, "activation_bits", cause)
    makers = (graph.producers[name] for name in group if name in graph.producers)
    bits = Bits(activation_bits=width)
    if fixed := next(filter(target.has_fixed_grid, makers), None):
        new = fixed_grid(fixed, target, bits)
    else:
        low, high = old.dequantize(np.array([old.low, old.high]), 1).tolist()
        new = replace(activation_grid(low, high, target, bits), rounding=old.rounding)
    regridded = {name: replace(graph.tensors[name], quantization=new) for name in group}
    graph = replace(graph, tensors={**graph.tensors, **regridded})
    for reader in graph.nodes:
        if traits(reader).weighted and reader.inputs[0] in group and len(reader.inputs) > 2:
            graph = _with_rescaled_bias(graph, reader, new)
    return graph


def _sharing_grid(graph: Graph, start: str, grid: Quantization, target: Target) -> set[str]:
    """The tensors that pools, moves and clips hold on one grid with `start`."""
    group, waiting = set(), [start]
    while waiting:
        tensor = graph.tensors[name := waiting.pop()]
        on_grid = tensor.data is None and tensor.quantization and tensor.quantization.matches(grid)
        if on_grid and name not in group:
            group.add(name)
            for node in filter(None, (graph.producers.get(name), *graph.consumers[name])):
                if target.keeps_grid(node) or traits(node).clamps:
                    waiting += node.inputs + node.outputs
    return group


def _with_rescaled_bias(graph: Graph, node: Node, source: Quantization) -> Graph:
    """A bias counts in steps of the input's scale times the weights'."""
    weights, bias = (graph.tensors[name] for name in node.inputs[1:])
    if bias.quantization is None or weights.quantization is None:
        return graph
    scale = np.asarray(weights.quantization.scale.astype(np.float64) * source.scale)
    zero_point = np.zeros(scale.shape, np.int64)
    axis = 0 if scale.ndim else None
    grid = replace(bias.quantization, scale=scale, zero_point=zero_point, axis=axis)
    codes = np.rint(bias.real_data / scale)
    if codes.min() < grid.low or codes.max() > grid.high:
        raise _refusal(node, "input", "its bias would not fit its type at so fine a scale")
    assert bias.data is not None
    recoded = replace(bias, data=codes.astype(bias.data.dtype), quantization=grid)
    return _with_constants(graph, node, {2: recoded})


def _with_constants(graph: Graph, node: Node, constants: Mapping[int, Tensor]) -> Graph:
    """A constant that other layers read too stays theirs."""
    tensors, inputs, names = dict(graph.tensors), list(node.inputs), NameManager(graph.tensors)
    for place, tensor in constants.items():
        shared = len(graph.consumers[tensor.name]) > 1
        name = inputs[place] = names.claim(tensor.name) if shared else tensor.name
        tensors[name] = replace(tensor, name=name)
    nodes = (replace(n, inputs=tuple(inputs)) if n.name == node.name else n for n in graph.nodes)
    return replace(graph, tensors=tensors, nodes=tuple(nodes))


def _check_width(node: Node, field: str, width: int, target: Target) -> None:
    rule = target.weights if field == "weight_bits" else target.activations
    if not rule.least_bits <= width <= rule.most_bits:
        raise InputError(
            f"Node {node.name!r}: {field} is {width}, and the target {target.name} allows "
            f"{rule.least_bits} to {rule.most_bits}. Choose one of those."
        )


def _refusal(node: Node, field: str, cause: str) -> InputError:
    return InputError(
        f"Node {node.name!r}: the {field} cannot change in a quantized model, as {cause}. Save "
        "and load the metadata of the float model that it came from."
    )
