"""Run a graph in floating point."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np

from hwgen.graph import Graph, Node, Tensor
from hwgen.graph.loops import Carried, LoopRunner
from hwgen.graph.state import sources_of, states_of
from hwgen.ops.indices import check_indices, rows_per_value
from hwgen.ops.operator import OPERATORS
from hwgen.ops.saturation import saturated
from hwgen.support.one_thread import one_thread


@one_thread()
def evaluate(
    graph: Graph,
    feeds: Mapping[str, np.ndarray],
    keep: Iterable[str] | None = None,
    *,
    saturate: Collection[str] = (),
    carried: Carried | None = None,
) -> dict[str, np.ndarray]:
    """The real values of the tensors in `keep`, by default the graph's outputs.

    Arrays have the shape (samples, *tensor.shape). A tensor with a quantization is rounded to
    its grid. Every other tensor is dropped after its last use. Those in `saturate` are kept finite.

    Unless `feeds` has the states too, the samples are a new stream, or go on from the earlier calls
    with the same `carried`.
    """
    wanted = dict.fromkeys(graph.outputs if keep is None else keep)
    values = each_value(graph, feeds, saturate, carried)
    kept = {name: value for name, value in values if name in wanted}
    return {name: _read(graph, kept, name) for name in wanted}


def each_value(
    graph: Graph,
    feeds: Mapping[str, np.ndarray],
    saturate: Collection[str] = (),
    carried: Carried | None = None,
) -> Iterator[tuple[str, np.ndarray]]:
    """The name and the values of each input and result, in running order, as for `evaluate`."""
    values = {}
    unfed = {s.read: s for s in states_of(graph) if s.read in graph.inputs and s.read not in feeds}
    for name in (name for name in graph.inputs if name not in unfed):
        feed = np.asarray(feeds[name])
        if (rows := rows_per_value(graph, name)) is not None:
            check_indices(name, feed, rows)
        real = feed.astype(np.result_type(feed, np.float32), copy=False)
        values[name] = on_grid(graph.tensors[name], real)
        yield name, values[name]

    def compute(node: Node, known: Mapping[str, np.ndarray]) -> np.ndarray:
        operator = OPERATORS.require(node.operator)
        result = operator.compute([_read(graph, known, n) for n in node.inputs], node.attributes)
        if node.outputs[0] in saturate:
            result = saturated(result)
        return on_grid(graph.tensors[node.outputs[0]], result)

    if unfed:
        tensors = graph.tensors
        LoopRunner(
            sources_of(graph),
            {name: tensor.shape for name, tensor in tensors.items()},
            lambda name, _, known: compute(graph.producers[name], known),
            {n: on_grid(tensors[n], s.first_values(tensors[n])) for n, s in unfed.items()},
            {} if carried is None else carried,
        ).run([*unfed.values()], values)
        yield from ((name, values[name]) for name in (*unfed, *graph.producers))
        return
    reads_left = Counter(name for node in graph.nodes for name in node.inputs)
    for node in graph.nodes:
        values[node.outputs[0]] = compute(node, values)
        yield node.outputs[0], values[node.outputs[0]]
        for name in node.inputs:
            reads_left[name] -= 1
            if not reads_left[name]:
                values.pop(name, None)


def _read(graph: Graph, values: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    return values[name] if name in values else graph.tensors[name].real_data[np.newaxis]


def on_grid(tensor: Tensor, values: np.ndarray) -> np.ndarray:
    """`values` rounded to the nearest that `tensor` can hold."""
    grid, rank = tensor.quantization, len(tensor.shape)
    return values if grid is None else grid.dequantize(grid.quantize(values, rank), rank)
