"""Pruning of a prepared graph, float or quantized. docs/training.md describes it."""

from hwgen.data import Dataset
from hwgen.graph import Graph
from hwgen.quant.pruning.activations import prune_activations
from hwgen.quant.pruning.channels import prune_channels
from hwgen.quant.pruning.records import weighted_layers
from hwgen.quant.pruning.request import Request, pruning_requests
from hwgen.quant.pruning.weights import prune_weights
from hwgen.support.errors import InputError
from hwgen.support.one_thread import one_thread

__all__ = ["Request", "prune_graph", "pruning_requests"]


@one_thread()
def prune_graph(graph: Graph, request: Request, data: Dataset | None = None) -> Graph:
    """`graph` after one pass. Only ranking activations needs `data`."""
    if not weighted_layers(graph):
        raise InputError(f"{graph.name} has no layer with weights. Leave the pruning options out.")
    if request.granularity == "channel":
        return prune_channels(graph, request, data)
    if request.part == "activations":
        return prune_activations(graph, request, data)
    return prune_weights(graph, request)
