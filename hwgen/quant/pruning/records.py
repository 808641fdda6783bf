"""What a graph remembers of its pruning: a record per layer and pass, and the weights' masks."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace

import numpy as np

from hwgen.graph import Graph, Node
from hwgen.graph.pruning_record import PruningRecord
from hwgen.ops import traits
from hwgen.support.errors import InputError

_RECORDS, _MASKS = "pruning", "pruned_weights"
# Training leaves next to no float weight at exactly zero, so this many were pruned elsewhere.
_LEAST_PRUNED_SHARE = 0.01


def weighted_layers(graph: Graph) -> dict[str, Node]:
    return {
        node.name: node
        for node in graph.nodes
        if traits(node).weighted and graph.tensors[node.inputs[1]].data is not None
    }


def aliases(layers: Mapping[str, Node]) -> dict[str, tuple[str, ...]]:
    return {name: (name, *node.sources) for name, node in layers.items()}


def records(graph: Graph) -> dict[tuple[str, str], PruningRecord]:
    stored = (PruningRecord(**fields) for fields in graph.metadata.get(_RECORDS, ()))
    return {record.key: record for record in stored}


def with_records(graph: Graph, new: Iterable[PruningRecord]) -> Graph:
    merged = records(graph) | {record.key: record for record in new}
    return replace(
        graph, metadata={**graph.metadata, _RECORDS: tuple(map(asdict, merged.values()))}
    )


def masks(graph: Graph) -> dict[str, np.ndarray]:
    """By layer, true where a weight is pruned."""
    stored, layers = graph.metadata.get(_MASKS, {}), weighted_layers(graph)
    return {
        name: mask
        for name, mask in stored.items()
        if name in layers and mask.shape == graph.tensors[layers[name].inputs[1]].shape
    }


def with_masks(graph: Graph, new: Mapping[str, np.ndarray]) -> Graph:
    if not new:
        return graph
    return replace(graph, metadata={**graph.metadata, _MASKS: {**masks(graph), **new}})


def carry_masks(source: Graph, quantized: Graph) -> Graph:
    """`quantized`, with masks for the zeros that `source` came with. Pruned ones must hold."""
    asked, layers, found = masks(source), weighted_layers(quantized), {}
    for name, node in weighted_layers(source).items():
        before = source.tensors[node.inputs[1]]
        if before.quantization:
            continue
        zeros = before.real_data == 0
        holds = not quantized.tensors[layers[name].inputs[1]].real_data[zeros].any()
        if name in asked and not holds:
            raise no_zero(name)
        if name not in asked and holds and _LEAST_PRUNED_SHARE <= zeros.mean() < 1:
            found[name] = zeros
    return with_masks(quantized, found)


def no_zero(layer: str, part: str = "weights") -> InputError:
    return InputError(
        f"The {part} of layer {layer!r} have no code for zero, so they cannot be pruned one by "
        f'one. Give them at least 2 bits, set prune_{part} = 0 in [layers."{layer}"], or prune '
        "channels."
    )
