"""Reorders a graph so that no elementwise chain is pending where values are moved.

Where a grid follows, the chain and its rounding go ahead of the move, which then handles narrow
codes on one grid. Where none does, the chain goes behind the move.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hwgen.graph import Graph, GraphEditor, Node, Quantization, Tensor
from hwgen.integer.lowering.context import refit
from hwgen.ops import OPERATORS, traits
from hwgen.ops.links import is_link


def clear_moves(graph: Graph) -> Graph:
    rewriter = _Rewriter(graph)
    rounded = [node.outputs[0] for node in graph.nodes]
    while rounded:
        rounded += rewriter.round_earlier(rounded.pop())
    for node in rewriter.finish().nodes:
        rewriter.move_earlier(node)
    return rewriter.finish()


def _moves(node: Node) -> bool:
    return traits(node).copies and node.operator != "reshape"


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self._editor = GraphEditor(graph)
        self._tensors = self._editor.tensors
        self._live = replace(graph, tensors=self._tensors)

    def finish(self) -> Graph:
        self._editor.remove_dead_nodes()
        return self._editor.finish()

    def round_earlier(self, name: str) -> Sequence[str]:
        """Round ahead of the move before `name`, if any. Returns the newly rounded tensors."""
        result, node = self._tensors[name], self._editor.producer(name)
        grid, links = result.quantization, list[Node]()
        while node and (is_link(self._live, node) or self._only_rounds(node)):
            if not self._only_rounds(node):
                links.insert(0, node)
            node = self._unrounded_source(node)
        if grid is None or grid.axis is not None or node is None or not traits(node).copies:
            return ()
        sources = [self._tensors[source] for source in node.inputs]
        refills = bool(links and traits(node).fill_attribute)
        same_shape = self._tensors[node.outputs[0]].shape == result.shape
        if not (same_shape and (refills or self._gains(node, grid))):
            return ()
        chains = self._pulled_back(node, links)
        if chains is None or any(source.data is not None for source in sources):
            return ()
        *chains, on_fill = chains
        attributes = dict(node.attributes)
        if key := traits(node).fill_attribute:
            attributes[key] = self._applied(on_fill, attributes.get(key, 0.0))
        inputs = tuple(
            self._rounded(source, chain, grid, node)
            for source, chain in zip(sources, chains, strict=True)
        )
        self._editor.put(replace(node, inputs=inputs, outputs=(name,), attributes=attributes))
        return [new for new in inputs if new not in node.inputs]

    def move_earlier(self, move: Node) -> None:
        """Put the chain that is still pending at `move` behind it."""
        if not _moves(move) or len(move.inputs) > 1 or traits(move).fill_attribute:
            return
        while (link := self._unrounded_source(move)) and is_link(self._live, link):
            source, result = self._tensors[link.inputs[0]], self._tensors[move.outputs[0]]
            if source.shape != self._tensors[link.outputs[0]].shape:
                return
            constants = []
            for name in link.inputs[1:]:
                spread = np.broadcast_to(self._tensors[name].real_data, (1, *source.shape))
                moved = OPERATORS[move.operator].compute([spread], move.attributes)[0]
                constants.append(self._constant(name, moved))
            between = self._tensor(result, result.name, None)
            self._editor.put(replace(link, inputs=(between, *constants), outputs=move.outputs))
            move = replace(move, inputs=(source.name,), outputs=(between,))
            self._editor.put(move)

    def _only_rounds(self, node: Node) -> bool:
        """Whether it is a reshape like those of `_rounded`, which would be put ahead of itself."""
        old, new = (self._tensors[names[0]].shape for names in (node.inputs, node.outputs))
        return node.operator == "reshape" and old == new

    def _unrounded_source(self, node: Node) -> Node | None:
        source = self._tensors[node.inputs[0]]
        return None if source.quantization else self._editor.producer(source.name)

    def _gains(self, node: Node, grid: Quantization) -> bool:
        """Whether `node`, or a move before it, would handle anything but codes of one grid."""
        grids = [self._tensors[name].quantization for name in node.inputs]
        if len(grids) > 1 or traits(node).fill_attribute:
            return not all(own and own.matches(grid) for own in grids)
        earlier: Node | None = node
        while earlier and (is_link(self._live, earlier) or traits(earlier).copies):
            if _moves(earlier):
                return earlier is not node or grids[0] is None
            earlier = self._unrounded_source(earlier)
        return False

    def _pulled_back(self, move: Node, links: Sequence[Node]) -> list[list[Node]] | None:
        """`links` for each input of `move` and for its fill, unless copies of a value differ."""
        shapes = [*(self._tensors[name].shape for name in move.inputs), ()]
        ends = np.cumsum([math.prod(shape) for shape in shapes])
        places = [
            run.reshape(shape)
            for run, shape in zip(np.split(np.arange(ends[-1]), ends[:-1]), shapes, strict=True)
        ]
        attributes = dict(move.attributes)
        if key := traits(move).fill_attribute:
            attributes[key] = places[-1].item()
        batches = [place[np.newaxis] for place in places[:-1]]
        origins = OPERATORS[move.operator].compute(batches, attributes)[0]
        chains: list[list[Node]] = [[] for _ in shapes]
        for link in links:
            constants = []
            for name in link.inputs[1:]:
                spread = np.broadcast_to(self._tensors[name].real_data, origins.shape)
                pulled = np.full(ends[-1], spread.flat[0])
                pulled[origins] = spread
                if not np.array_equal(pulled[origins], spread):
                    return None
                constants.append([self._constant(name, pulled[place]) for place in places])
            for chain, *own in zip(chains, *constants, strict=True):
                chain.append(replace(link, inputs=(link.inputs[0], *own)))
        return chains

    def _applied(self, chain: Sequence[Node], value: float) -> float:
        result = np.array([value])
        for link in chain:
            constants = [self._tensors[name].real_data[np.newaxis] for name in link.inputs[1:]]
            result = OPERATORS[link.operator].compute([result, *constants], link.attributes)
        return float(result.item())

    def _rounded(self, source: Tensor, chain: list[Node], grid: Quantization, move: Node) -> str:
        """A tensor that holds `source` after `chain`, on `grid`."""
        if not chain:
            if source.quantization and source.quantization.matches(grid):
                return source.name
            chain = [
                replace(move, operator="reshape", inputs=(), attributes={"shape": source.shape})
            ]
        name = source.name
        for link in chain:
            result = self._tensor(source, link.outputs[0], grid if link is chain[-1] else None)
            self._editor.put(replace(link, inputs=(name, *link.inputs[1:]), outputs=(result,)))
            name = result
        return name

    def _tensor(self, like: Tensor, wanted: str, grid: Quantization | None) -> str:
        name = self._editor.tensor_names.claim(f"{wanted}.early")
        self._tensors[name] = Tensor(name, like.shape, quantization=grid)
        return name

    def _constant(self, wanted: str, values: np.ndarray) -> str:
        values = np.asarray(values)
        return self._editor.add_constant(wanted, refit(values, values.shape, values.shape))
