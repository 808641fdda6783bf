"""Tensors, nodes and the immutable graph that holds them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from hwgen.graph.formats import NumberFormat
from hwgen.graph.quantization import Quantization
from hwgen.support.display import shown

Shape = tuple[int, ...]


@shown
@dataclass(frozen=True, eq=False)
class Tensor:
    """A value of one frame. Its shape keeps the source model's batch axis, set to 1.

    A constant has `data`: codes where it has a `quantization`, else real values. An activation
    with a `quantization` is the result of its node, rounded to that grid. `dtype` is the NumPy
    type in the source model, which is what a user passes or gets back at the graph's edge.
    """

    name: str
    shape: Shape
    dtype: str = "float32"
    data: np.ndarray | None = None
    quantization: Quantization | None = None

    @property
    def real_data(self) -> np.ndarray:
        """A constant's real values, whether or not it is quantized."""
        assert self.data is not None, f"{self.name} is no constant"
        if self.quantization is None:
            return self.data
        return self.quantization.dequantize(self.data, len(self.shape))

    @property
    def format(self) -> NumberFormat | None:
        return self.quantization.format if self.quantization else None

    @property
    def steps_and_scale(self) -> tuple[np.ndarray, np.ndarray]:
        """Two arrays of a quantized constant's shape: whole numbers, and their scales."""
        assert self.data is not None and self.quantization is not None
        scale, zero_point = self.quantization.parameters(len(self.shape))
        return np.asarray(self.data.astype(np.int64) - zero_point), np.broadcast_to(
            scale, self.shape
        )

    def take(self, places: np.ndarray, axis: int = 0) -> "Tensor":
        """The tensor at these `places` of `axis`, with the scales that run along it."""
        axis, grid = axis % len(self.shape), self.quantization
        if grid is not None and grid.axis == axis:
            grid = replace(grid, scale=grid.scale[places], zero_point=grid.zero_point[places])
        shape = (*self.shape[:axis], len(places), *self.shape[axis + 1 :])
        data = None if self.data is None else self.data.take(places, axis)
        return replace(self, shape=shape, data=data, quantization=grid)


@dataclass(frozen=True, eq=False)
class Node:
    """One use of a registered operator.

    `name` is the user's name for the layer. `sources` lists every source layer that was merged
    into this node. `attributes` holds JSON values only, with tuples for lists.
    """

    name: str
    operator: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    sources: tuple[str, ...] = ()


def merged_sources(*nodes: Node) -> tuple[str, ...]:
    """The `sources` of a node that does the work of all these."""
    return tuple(dict.fromkeys(source for node in nodes for source in node.sources))


@shown
@dataclass(frozen=True, eq=False)
class Graph:
    """An acyclic network with its nodes in an order in which they can run.

    `metadata` holds JSON values about the whole model that passes carry along.
    """

    name: str
    tensors: Mapping[str, Tensor]
    nodes: tuple[Node, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    metadata: Mapping[str, Any] = field(default_factory=dict)

    def _overview(self) -> dict[str, Any]:
        def row(tensor: Tensor) -> dict[str, Any]:
            grid = tensor.quantization
            return {"shape": tensor.shape, "codes": grid and f"{grid.low} to {grid.high}"}

        return {
            "name": self.name,
            "inputs": {name: self.tensors[name].shape for name in self.inputs},
            "outputs": {name: self.tensors[name].shape for name in self.outputs},
            "layers": [
                {"name": node.name, "operator": node.operator, **row(self.tensors[node.outputs[0]])}
                for node in self.nodes
            ],
            **{key: self.metadata.get(key) for key in ("weights", "macs", "target")},
        }

    def computed_inputs(self, node: Node) -> list[str]:
        """The names of the node's inputs that are no constants."""
        return [name for name in node.inputs if self.tensors[name].data is None]

    @cached_property
    def producers(self) -> Mapping[str, Node]:
        return {name: node for node in self.nodes for name in node.outputs}

    @cached_property
    def consumers(self) -> Mapping[str, list[Node]]:
        readers: dict[str, list[Node]] = {name: [] for name in self.tensors}
        for node in self.nodes:
            for name in dict.fromkeys(node.inputs):
                readers[name].append(node)
        return readers
