"""Rewrites a transposed convolution as plain ones, whose results are interleaved.

Results that are a stride apart form a phase. All results of a phase meet the same taps of the
kernel, so it is a convolution of the input as it is, with no zeros inserted. The rewrite is on the
graph, so that each phase is rounded before it is moved.
A phase that meets no tap is only the bias, and keeps one channel of zero weights to pace it.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hwgen.graph import Graph, GraphEditor, Node, Quantization, Shape, Tensor
from hwgen.integer.lowering.context import NotQuantizedError, refusal
from hwgen.integer.lowering.window import map_shape, pair
from hwgen.ops import OPERATORS

# Grouped phases that share a convolution come out in an order that is slow to undo.
_MOST_SEPARATE_PHASES = 16


@dataclass(frozen=True, eq=False)
class _Phases:
    """Neighbouring phases of one axis with the same window. `taps` has a row for each."""

    taps: np.ndarray
    dilation: int
    before: int
    after: int


def split_phases(graph: Graph) -> Graph:
    editor = GraphEditor(graph)
    for node in graph.nodes:
        if node.operator == "conv_transpose":
            _Splitter(editor, node).run()
    return editor.finish()


class _Splitter:
    def __init__(self, editor: GraphEditor, node: Node) -> None:
        self._editor, self._node = editor, node
        self._source, self._weights, *self._bias = (editor.tensors[name] for name in node.inputs)
        self._result = editor.tensors[node.outputs[0]]
        self._groups: int = node.attributes["groups"]
        self._strides = pair(node.attributes["strides"], 1)
        self._kernel = pair(self._weights.shape[1:-1], 1)
        self._maps = self._source.shape[0]
        self._sizes = map_shape(node, self._source.shape)
        self._wanted = map_shape(node, self._result.shape)
        if any(tensor.data is None for tensor in (self._weights, *self._bias)):
            raise refusal(node, "its weights or its bias are computed", "Make them constants.")
        if self._weights.quantization is None or self._weights.quantization.axis:
            raise NotQuantizedError(node, self._weights.name)

    def run(self) -> None:
        lines = []
        for rows in self._phases(0):
            parts = [self._convolved(rows, columns) for columns in self._phases(1)]
            lines.append(self._add("transpose", [self._joined(parts, 4)], perm=(0, 1, 3, 2, 4, 5)))
        whole = self._joined(lines, 2)
        sizes = (whole.shape[1] * whole.shape[2], whole.shape[3] * whole.shape[4], whole.shape[5])
        result = self._reshaped(whole, (self._maps, *sizes))
        # Even if it crops nothing, this keeps the interleaving from being left to the host.
        spans = {"starts": (0,) * 4, "stops": (self._maps, *self._wanted), "steps": (1,) * 4}
        result = self._add("slice", [result], **spans)
        self._editor.put(
            self._node_for("reshape", [result], self._result, shape=self._result.shape)
        )

    def _phases(self, axis: int) -> list[_Phases]:
        attributes, stride = self._node.attributes, self._strides[axis]
        dilation = pair(attributes["dilations"], 1)[axis]
        landings = (
            np.arange(self._kernel[axis]) * dilation - pair(attributes["pads_before"], 0)[axis]
        )
        rounds = -(-self._wanted[axis] // stride)
        apart = self._groups > 1 and math.prod(self._strides) <= _MOST_SEPARATE_PHASES

        def taps(phase: int) -> np.ndarray:
            return np.flatnonzero(landings % stride == phase)[::-1]

        def window(phase: int) -> tuple[list[int], int]:
            """The inputs that the phase's first result reads."""
            return ((phase - landings[taps(phase)]) // stride).tolist(), phase * apart

        found, gap = [], dilation // math.gcd(stride, dilation)
        for (read, _), run in itertools.groupby(range(min(stride, self._wanted[axis])), window):
            first, last = (read[0], read[-1]) if read else (0, 0)
            after = rounds + last - self._sizes[axis]
            found.append(_Phases(np.array([taps(phase) for phase in run]), gap, -first, after))
        return found

    def _convolved(self, rows: _Phases, columns: _Phases) -> Tensor:
        """The axes are (maps, rounds of rows, rounds of columns, rows, columns, channels)."""
        counts, outputs = (len(rows.taps), len(columns.taps)), self._wanted[2]
        by_group = (self._groups, *counts, outputs // self._groups)
        group, row, column, within = np.indices(by_group).reshape(4, -1)
        channels = group * by_group[3] + within
        weights = self._weights.take(channels)
        data, grid = np.asarray(weights.data), weights.quantization
        assert grid is not None
        if rows.taps.size and columns.taps.size:
            kernels = data.reshape(len(data), *self._kernel, -1)
            each = np.arange(len(data))[:, None, None]
            data = kernels[each, rows.taps[row, :, None], columns.taps[column, None, :]]
        else:
            # No tap lands here, which leaves the bias.
            rows, columns = (replace(p, after=p.after - _extent(p)) for p in (rows, columns))
            data = np.zeros((len(data), 1, 1, data.shape[-1]), np.int8)
            grid = Quantization(grid.scale, np.zeros(grid.scale.shape, np.int64), 0, 0, grid.axis)
        constants = [replace(weights, data=data, quantization=grid)]
        constants += [bias.take(channels) for bias in self._bias]
        names = [
            self._editor.add_constant(tensor.name, np.asarray(tensor.data), tensor.quantization)
            for tensor in constants
        ]
        sides = {
            "pads_before": (rows.before, columns.before),
            "pads_after": (rows.after, columns.after),
        }
        window = {"strides": (1, 1), "dilations": (rows.dilation, columns.dilation), **sides}
        rounds = [
            -(-size // stride) for size, stride in zip(self._wanted, self._strides, strict=False)
        ]
        # No reshape parts the sums from their rounding, so the channels come split as they are.
        sums = self._tensor((self._maps, *rounds, *by_group))
        inputs = [self._source, *(self._editor.tensors[name] for name in names)]
        self._editor.put(self._node_for("conv", inputs, sums, groups=self._groups, **window))
        ordered = self._add("transpose", [sums], perm=(0, 1, 2, 4, 5, 3, 6))
        return self._reshaped(ordered, (self._maps, *rounds, *counts, outputs))

    def _joined(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return self._add("concat", parts, axis=axis) if len(parts) > 1 else parts[0]

    def _reshaped(self, source: Tensor, shape: Shape) -> Tensor:
        return self._add("reshape", [source], shape=shape)

    def _add(self, operator: str, inputs: Sequence[Tensor], **attributes: Any) -> Tensor:
        result = self._tensor(OPERATORS[operator].shape([t.shape for t in inputs], attributes))
        self._editor.put(self._node_for(operator, inputs, result, **attributes))
        return result

    def _tensor(self, shape: Shape) -> Tensor:
        """A part of the result. It has the same grid, if that is the same for all channels."""
        name, grid = (
            self._editor.tensor_names.claim(f"{self._result.name}.phase"),
            self._result.quantization,
        )
        grid = grid if grid is None or grid.axis is None else None
        self._editor.tensors[name] = Tensor(name, shape, self._result.dtype, None, grid)
        return self._editor.tensors[name]

    def _node_for(
        self, operator: str, inputs: Sequence[Tensor], result: Tensor, **attributes: Any
    ) -> Node:
        names = tuple(tensor.name for tensor in inputs)
        return Node(
            self._node.name, operator, names, (result.name,), attributes, self._node.sources
        )


def _extent(phases: _Phases) -> int:
    return max(phases.taps.shape[1] - 1, 0) * phases.dilation
