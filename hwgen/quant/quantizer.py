"""Decides which tensors are rounded, and annotates them."""

import logging
from dataclasses import replace

import numpy as np

from hwgen.data import Dataset
from hwgen.errors import InputError
from hwgen.graph import Graph, NameManager, Node, Quantization, Tensor
from hwgen.ops import traits
from hwgen.ops.links import is_link
from hwgen.progress import Progress, no_progress
from hwgen.quant.calibration import min_max
from hwgen.quant.completion import complete
from hwgen.quant.joins import share_joined_grids
from hwgen.quant.parameters import activation_grid, fixed_grid, quantize_weights
from hwgen.quant.targets import TARGETS, Target

_log = logging.getLogger(__name__)


def is_quantized(graph: Graph) -> bool:
    """Whether activations are annotated. Quantized weights alone make no integer model."""
    return any(t.data is None and t.quantization is not None for t in graph.tensors.values())


def quantize(
    graph: Graph,
    calibration: Dataset | None,
    *,
    target: str = "int8",
    progress: Progress = no_progress,
) -> Graph:
    """A prepared graph with annotations for `target`. One that has some keeps those."""
    rules = TARGETS.require(target)
    if is_quantized(graph):
        return complete(graph, calibration, rules, progress)
    if calibration is None:
        raise InputError(
            f"{graph.name} is a float model, and its scales come from sample inputs. "
            "Give about a hundred typical ones with --calibrate DATA.npz."
        )
    _check_constants(graph)
    owners = _grid_owners(graph)
    _check_outputs(graph, owners)
    seen = min_max(graph, dict.fromkeys(owners.values()), calibration, progress)
    grids = {name: _grid(graph, name, *limits, rules) for name, limits in seen.items()}
    tensors = dict(graph.tensors)
    for name, owner in owners.items():
        tensors[name] = replace(tensors[name], quantization=grids[owner])
    names = NameManager(tensors)
    nodes = tuple(_with_integer_weights(node, graph, tensors, names, rules) for node in graph.nodes)
    used = {
        *graph.inputs,
        *graph.outputs,
        *(n for node in nodes for n in node.inputs + node.outputs),
    }
    return replace(
        graph,
        tensors={name: tensor for name, tensor in tensors.items() if name in used},
        nodes=nodes,
        metadata={**graph.metadata, "target": target, "rounding": rules.rounding},
    )


def _check_constants(graph: Graph) -> None:
    for node in graph.nodes:
        for tensor in (graph.tensors[name] for name in node.inputs):
            if tensor.data is not None and not np.isfinite(tensor.data).all():
                raise InputError(
                    f"The constant {tensor.name!r} of layer {node.name!r} holds NaN or infinity. "
                    "Export the model from a checkpoint without them."
                )


def _check_outputs(graph: Graph, owners: dict[str, str]) -> None:
    """An integer output is read as codes, which only an integer input's grid leaves unscaled."""
    for name in graph.outputs:
        output, owner = graph.tensors[name], graph.tensors[owners.get(name, name)]
        if np.issubdtype(output.dtype, np.integer) and not _is_integer_input(graph, owner):
            raise InputError(
                f"The output {name!r} has type {output.dtype}, and quantizing would scale it. "
                "Export the model with float outputs."
            )


def _is_integer_input(graph: Graph, tensor: Tensor) -> bool:
    return tensor.name in graph.inputs and np.issubdtype(tensor.dtype, np.integer)


def _grid_owners(graph: Graph) -> dict[str, str]:
    """For each activation that is rounded, the one whose observed range sets its grid."""
    owners = {name: name for name in graph.inputs}
    for node in graph.nodes:
        source, result = node.inputs[0], node.outputs[0]
        if source in owners and _keeps_grid(node, owners):
            owners[result] = owners[source]
        elif not _shares_next_rescale(graph, node):
            owners[result] = result
    fixed = {node.outputs[0] for node in graph.nodes if traits(node).fixed_range}
    share_joined_grids(graph, owners, fixed)
    return owners


def _keeps_grid(node: Node, owners: dict[str, str]) -> bool:
    facts = traits(node)
    if facts.fill_attribute and node.attributes.get(facts.fill_attribute):
        return False
    copies_one_grid = facts.copies and len({owners.get(name) for name in node.inputs}) == 1
    return facts.keeps_scale or copies_one_grid or _clamps_around_zero(node)


def _clamps_around_zero(node: Node) -> bool:
    """A finer grid after such a clip would cost a multiplier and bring back nothing."""
    return traits(node).clamps and (node.attributes["low"] or 0) <= 0 <= (
        node.attributes["high"] or 0
    )


def _shares_next_rescale(graph: Graph, node: Node) -> bool:
    """Whether the node's result goes unrounded into a scaling, shift or clip."""
    readers = graph.consumers[node.outputs[0]]
    if node.outputs[0] in graph.outputs or len(readers) != 1 or not is_link(graph, readers[0]):
        return False
    if traits(node).curved or traits(node).fill_attribute:
        return False
    # A rescale clamps last, with the same limits for all channels.
    following = traits(readers[0])
    return following.clamps or (following.affine is not None and not traits(node).clamps)


def _grid(graph: Graph, name: str, low: float, high: float, target: Target) -> Quantization:
    if _is_integer_input(graph, graph.tensors[name]):
        # Integers need no rounding, so they are their own codes.
        limits = np.iinfo(graph.tensors[name].dtype)
        if limits.bits <= 16:
            low, high = limits.min, limits.max
        return Quantization(np.array(1.0), np.array(0), min(int(low), 0), max(int(high), 0))
    if name in graph.producers and (fixed := traits(graph.producers[name]).fixed_range):
        return fixed_grid(*fixed, target.activations)
    if low == high == 0:
        _log.warning(
            "The tensor %r is zero on all calibration data, so its scale is a guess.", name
        )
    return activation_grid(low, high, target.activations)


def _with_integer_weights(
    node: Node, graph: Graph, tensors: dict[str, Tensor], names: NameManager, target: Target
) -> Node:
    """Put the node's weights and bias into `tensors` as codes."""
    if not traits(node).weighted:
        return node
    source = tensors[node.inputs[0]].quantization
    weights, *bias = (graph.tensors[name] for name in node.inputs[1:])
    if source is None or any(tensor.data is None for tensor in (weights, *bias)):
        raise InputError(
            f"Layer {node.name!r} needs a computed input, and constants for its weights and bias. "
            "Export the model with its parameters."
        )
    inputs = [node.inputs[0]]
    for tensor in quantize_weights(weights, bias[0] if bias else None, source, target):
        # The codes depend on this layer's input scale, so layers cannot share them.
        shared = len(graph.consumers[tensor.name]) > 1
        inputs.append(names.claim(tensor.name) if shared else tensor.name)
        tensors[inputs[-1]] = replace(tensor, name=inputs[-1])
    return replace(node, inputs=tuple(inputs))
