"""Runs a graph one node at a time, so that the caller can change what later nodes see."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from hwgen.data import Dataset
from hwgen.graph import Graph, Node
from hwgen.ops import OPERATORS
from hwgen.ops.evaluate import evaluate, on_grid
from hwgen.ops.links import is_link
from hwgen.ops.saturation import saturated, saturating_tensors

_LARGEST_ARRAY, _CACHED = 1 << 24, 1 << 15


def samples_that_fit(graph: Graph, elements: int = _LARGEST_ARRAY) -> int:
    """The samples at which no tensor exceeds `elements`: by default some tens of megabytes."""
    largest = max(math.prod(t.shape) for t in graph.tensors.values() if t.data is None)
    return max(1, elements // max(1, largest))


def cached_pieces(values: np.ndarray) -> Iterator[np.ndarray]:
    """Flat pieces that stay in the processor's cache, on which several steps are much quicker."""
    flat = values.reshape(-1)
    return (flat[start : start + _CACHED] for start in range(0, len(flat), _CACHED))


def spread(data: Dataset, most: int) -> Mapping[str, np.ndarray]:
    """Samples from all over the data, which may be sorted by class."""
    picked = np.linspace(0, len(data) - 1, min(most, len(data))).astype(np.intp)
    return data.take(picked).inputs


class Sweep:
    """The real values of the tensors that nodes still have to read. `tensors` may be changed."""

    def __init__(self, graph: Graph, feeds: Mapping[str, np.ndarray]) -> None:
        self.tensors = dict(graph.tensors)
        self._reads_left = Counter(name for node in graph.nodes for name in node.inputs)
        self._values: dict[str, np.ndarray] = {}
        # An infinity means something within a chain, and would make NaN of a layer's sums.
        self._finite = {
            name
            for name in saturating_tensors(graph)
            if not all(is_link(graph, reader) for reader in graph.consumers[name])
        }
        if states := [name for name in graph.inputs if name not in feeds]:
            feeds = {**feeds, **evaluate(graph, feeds, states)}
        for name in graph.inputs:
            self._keep(name, np.asarray(feeds[name], np.float32))

    def read(self, name: str) -> np.ndarray:
        if name in self._values:
            return self._values[name]
        return self.tensors[name].real_data[np.newaxis].astype(np.float32, copy=False)

    def compute(self, node: Node) -> np.ndarray:
        """The node's result before it is rounded."""
        inputs = [self.read(name) for name in node.inputs]
        return OPERATORS.require(node.operator).compute(inputs, node.attributes)

    def store(self, node: Node, result: np.ndarray) -> None:
        """Round the result for later nodes, and drop the inputs that they do not need."""
        self._keep(node.outputs[0], result)
        for name in node.inputs:
            self._reads_left[name] -= 1
            if not self._reads_left[name]:
                self._values.pop(name, None)

    def _keep(self, name: str, values: np.ndarray) -> None:
        if name in self._finite:
            is_rounded = self.tensors[name].quantization is not None
            values = np.where(np.isnan(values), 0, values) if is_rounded else saturated(values)
        tensor = self.tensors[name]
        if (grid := tensor.quantization) is None or grid.axis is not None or grid.format:
            self._values[name] = on_grid(tensor, values).astype(np.float32, copy=False)
            return
        self._values[name] = rounded = np.empty(values.shape, np.float32)
        for piece, result in zip(cached_pieces(values), cached_pieces(rounded), strict=True):
            result[:] = on_grid(tensor, piece)
