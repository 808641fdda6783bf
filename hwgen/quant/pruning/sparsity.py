"""Counts a model's zeros, whatever made them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hwgen.data import Dataset
from hwgen.graph import Graph
from hwgen.graph.pruning_record import PruningRecord
from hwgen.quant.pruning import records
from hwgen.quant.pruning.activations import measure
from hwgen.support.display import shown


@dataclass(frozen=True, kw_only=True)
class LayerSparsity:
    """`zero_channels` have only zero weights. The values that a layer reads need data to count."""

    name: str
    weights: int
    zero_weights: int
    channels: int
    zero_channels: int
    inputs: int = 0
    zero_inputs: int = 0


@shown
@dataclass(frozen=True, kw_only=True)
class Sparsity:
    """The zeros of each layer with weights, and what pruning passes recorded."""

    layers: tuple[LayerSparsity, ...]
    pruning: tuple[PruningRecord, ...]

    @property
    def weights(self) -> float:
        """The share of all weights that are zero."""
        total = sum(layer.weights for layer in self.layers)
        return sum(layer.zero_weights for layer in self.layers) / max(total, 1)

    @property
    def activations(self) -> float | None:
        """The share of zeros in what the layers read, or None without data."""
        total = sum(layer.inputs for layer in self.layers)
        return sum(layer.zero_inputs for layer in self.layers) / total if total else None


def count_zeros(
    weights: Mapping[str, np.ndarray], inputs: Mapping[str, np.ndarray]
) -> tuple[LayerSparsity, ...]:
    """Both hold real values by layer. Weights have the output channel first."""
    return tuple(
        LayerSparsity(
            name=name,
            weights=values.size,
            zero_weights=int((values == 0).sum()),
            channels=len(values),
            zero_channels=int((values.reshape(len(values), -1) == 0).all(axis=1).sum()),
            inputs=inputs[name].size if name in inputs else 0,
            zero_inputs=int((inputs[name] == 0).sum()) if name in inputs else 0,
        )
        for name, values in weights.items()
    )


def graph_sparsity(graph: Graph, data: Dataset | None) -> Sparsity:
    layers, inputs = records.weighted_layers(graph), {}
    if data is not None:
        seen = measure(graph, [node.inputs[0] for node in layers.values()], data)
        inputs = {name: seen[node.inputs[0]] for name, node in layers.items()}
    weights = {name: graph.tensors[node.inputs[1]].real_data for name, node in layers.items()}
    recorded = (record for record in records.records(graph).values() if record.layer in layers)
    return Sparsity(layers=count_zeros(weights, inputs), pruning=tuple(recorded))
