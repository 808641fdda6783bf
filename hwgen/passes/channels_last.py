"""Move transposes and reshapes until they cancel, vanish into weights or reach the graph's edge.

Frontends wrap each channels-last operator in two transposes.

Before: no dead nodes, and constants are folded. After: values change their order only next to a
graph input or output, or where the model itself reorders them between two layers that mind.
The hardware never has more bytes to transpose than before, and a tensor whose layout changed has
a new name. A rearrangement that rounds to a new grid stays where it is.
"""

import math
from itertools import islice

from hwgen.graph import Graph, Node
from hwgen.passes.pipeline import PASSES
from hwgen.passes.transposes.cost import inner_moves, transposed_bytes
from hwgen.passes.transposes.names import name_by_layout
from hwgen.passes.transposes.rearrangement import Rearrangement, step_of
from hwgen.passes.transposes.rewriter import Rewrite, sweep

# Each trial sweeps the whole graph, so their number bounds the time for a large one.
_TRIALS = 64


@PASSES.register("channels_last")
def channels_last(graph: Graph) -> Graph:
    best = start = Rewrite.of(graph)
    # Where no order suits every reader, a rewrite only trades one transpose for another.
    while (rewritten := _cheapest_sweep(best)).cost < best.cost:
        best = rewritten
    return graph if best is start else name_by_layout(best.graph, best.origins, graph)


def _cheapest_sweep(start: Rewrite) -> Rewrite:
    """Move everything as far as it goes, then try other places for the transposes that remain."""
    choices: dict[str, Rearrangement] = {}
    best = sweep(start, choices)
    trials = [
        {node.name: order} for node in _turning_points(best) for order in best.options[node.name]
    ]
    for choice in islice(trials, _TRIALS):
        if not best.cost.inner_bytes:
            break
        if (trial := sweep(start, choices | choice)).cost < best.cost:
            best, choices = trial, choices | choice
    return best


def _turning_points(rewrite: Rewrite) -> list[Node]:
    """The nodes that a remaining transpose can reach, and whose order changes what it costs."""
    graph = rewrite.graph
    pending = [node for node in inner_moves(graph) if transposed_bytes(graph, node)]
    reached = set(pending)
    while pending:
        node = pending.pop()
        for name in node.inputs + node.outputs:
            for near in filter(None, [graph.producers.get(name), *graph.consumers[name]]):
                if near not in reached and (near.name in rewrite.options or step_of(near)):
                    reached.add(near)
                    pending.append(near)
    return [
        node
        for node in graph.nodes
        if node in reached and node.name in rewrite.options and _changes_cost(graph, node)
    ]


def _changes_cost(graph: Graph, node: Node) -> bool:
    """Whether the node lies at a join or a fork, or changes the size or width of its values."""
    result = graph.tensors[node.outputs[0]]
    sources = [graph.tensors[name] for name in node.inputs if graph.tensors[name].data is None]
    return len(sources) > 1 or any(
        len(graph.consumers[source.name]) > 1
        or len(graph.consumers[result.name]) > 1
        or math.prod(source.shape) != math.prod(result.shape)
        or source.dtype != result.dtype
        or source.quantization is not result.quantization
        for source in sources
    )
