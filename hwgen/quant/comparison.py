"""Where a quantized model departs from its float source, and which layers cause it."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hwgen.data import Dataset
from hwgen.graph import Graph, Node
from hwgen.graph.host_part import nodes_between
from hwgen.graph.loops import Carried
from hwgen.graph.state import user_outputs
from hwgen.ops import traits
from hwgen.ops.evaluate import evaluate, on_grid
from hwgen.quant.probe import Probe
from hwgen.quant.repair import equalize
from hwgen.support.display import shown
from hwgen.support.errors import InputError
from hwgen.support.progress import Progress, no_progress

# A batch holds about this many values of all tensors, however large the data set is.
_BATCH_ELEMENTS = 1 << 22


@dataclass(frozen=True, kw_only=True)
class LayerComparison:
    """One layer against float. SQNRs are in dB, and infinite where there is no error.

    `cosine` and `sqnr` are those of the golden model's `tensor`, so they include all earlier
    errors. The other two quantize this layer alone in the float model: `own_sqnr` is measured at
    its result, and `own_output_sqnr` at the model's outputs.
    """

    name: str
    operator: str
    tensor: str
    cosine: float
    sqnr: float
    own_sqnr: float
    own_output_sqnr: float


@shown
@dataclass(frozen=True, kw_only=True)
class Comparison:
    """`cosine` and `sqnr` are those of all outputs together.

    `agreement` is the share of samples with float's answer. It and the accuracies are None unless
    the first output is one score per class.
    """

    layers: tuple[LayerComparison, ...]
    samples: int
    cosine: float
    sqnr: float
    agreement: float | None = None
    accuracy: float | None = None
    float_accuracy: float | None = None

    @property
    def sensitive(self) -> tuple[LayerComparison, ...]:
        """The layers that damage the outputs, the worst first."""
        harmful = (layer for layer in self.layers if layer.own_output_sqnr < math.inf)
        return tuple(sorted(harmful, key=lambda layer: layer.own_output_sqnr))


class Likeness:
    """Sums over batches, from which cosine and SQNR follow."""

    def __init__(self) -> None:
        self.signal = self.noise = self._energy = 0.0

    def add(self, exact: np.ndarray, rounded: np.ndarray) -> None:
        exact, rounded = (np.asarray(x, np.float64).ravel() for x in (exact, rounded))
        error = rounded - exact
        self.signal += float(exact @ exact)
        self.noise += float(error @ error)
        self._energy += float(rounded @ rounded)

    @property
    def sqnr(self) -> float:
        if not self.noise or not self.signal:
            return -math.inf if self.noise else math.inf
        return 10 * math.log10(self.signal / self.noise)

    @property
    def cosine(self) -> float:
        lengths = math.sqrt(self.signal * self._energy)
        if not lengths:
            return float(not self.noise)
        return (self.signal + self._energy - self.noise) / 2 / lengths


@dataclass(frozen=True)
class Layer:
    """The quantized graph's `nodes` from tensors that float has too, up to the next, `tensor`."""

    tensor: str
    nodes: tuple[Node, ...]

    @property
    def head(self) -> Node | None:
        """The node that names the layer. An input has none."""
        return naming_node(self.nodes) if self.nodes else None


class Pairing:
    """A float graph and its quantized form. Tensors of the same name hold the same quantity."""

    def __init__(self, source: Graph, quantized: Graph, among: Collection[str]) -> None:
        """Layers end at those of the tensors `among` that both graphs have."""
        self._source, self._quantized = _with_gains(source, quantized), quantized
        self._shared = {
            name
            for name in among
            if name in source.tensors
            and source.tensors[name].shape == quantized.tensors[name].shape
        }
        order = (*quantized.inputs, *quantized.producers)
        self.layers = [
            Layer(name, tuple(nodes_between(quantized, self._shared - {name}, [name])))
            for name in order
            if name in self._shared
        ]

    def float_values(self, data: Dataset) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
        """For each batch, the samples done with it and every computed tensor in float."""
        names = [*self._source.inputs, *self._source.producers]
        per_sample = sum(math.prod(self._source.tensors[name].shape) for name in names)
        done, carried = 0, Carried()
        for batch in data.batches(max(1, _BATCH_ELEMENTS // per_sample)):
            done += len(batch)
            yield done, evaluate(self._source, batch.inputs, names, carried=carried)

    def alone(
        self, layer: Layer, exact: Mapping[str, np.ndarray], outputs: Sequence[str]
    ) -> dict[str, np.ndarray]:
        """The layer's result and `outputs`, if nothing but this layer is quantized."""
        tensor = self._quantized.tensors[layer.tensor]
        if not layer.nodes:
            result = on_grid(tensor, exact[layer.tensor])
        elif self._only_moves(layer):
            return dict(exact)
        else:
            result = _run(self._quantized, layer.nodes, exact, [layer.tensor])[layer.tensor]
        values = {**exact, layer.tensor: result.astype(exact[layer.tensor].dtype)}
        changed, later = {layer.tensor}, []
        for node in nodes_between(self._source, (), outputs):
            if not changed.isdisjoint(node.inputs):
                changed.update(node.outputs)
                later.append(node)
        return values | _run(self._source, later, values, changed & {*outputs} - {layer.tensor})

    def _only_moves(self, layer: Layer) -> bool:
        """Picking among codes rounds nothing, though it would round the floats given here."""
        tensors = self._quantized.tensors
        grid = tensors[layer.tensor].quantization
        return all(
            (traits(node).copies or traits(node).picks_largest)
            and all(
                grid and (given := tensors[name].quantization) and grid.matches(given)
                for name in node.inputs
            )
            for node in layer.nodes
        )


def compare(
    source: Graph, quantized: Graph, data: Dataset, progress: Progress = no_progress
) -> tuple[Comparison, list[np.ndarray]]:
    """The comparison, and a classifier's scores in float and from the golden model."""
    probe = Probe(quantized)
    pairing = Pairing(source, quantized, probe.visible)
    layers = [
        layer for layer in pairing.layers if not (layer.head and traits(layer.head).rearranges)
    ]
    golden, own, at_outputs = (defaultdict[str, Likeness](Likeness) for _ in range(3))
    whole, classes, firsts = Likeness(), class_count(source), []
    carried = Carried()
    for done, exact in pairing.float_values(data):
        rounded = probe.read(exact, {*source.outputs, *(layer.tensor for layer in layers)}, carried)
        if classes:
            firsts.append(
                [side[source.outputs[0]].reshape(-1, classes) for side in (exact, rounded)]
            )
        for name in user_outputs(source):
            whole.add(exact[name], rounded[name])
        for layer in layers:
            name, alone = layer.tensor, pairing.alone(layer, exact, source.outputs)
            golden[name].add(exact[name], rounded[name])
            own[name].add(exact[name], alone[name])
            for output in source.outputs:
                at_outputs[name].add(exact[output], alone[output])
        progress("Comparing with float", done, len(data))
    rows = tuple(
        LayerComparison(
            name=layer.head.name if layer.head else layer.tensor,
            operator=layer.head.operator if layer.head else "input",
            tensor=layer.tensor,
            cosine=golden[layer.tensor].cosine,
            sqnr=golden[layer.tensor].sqnr,
            own_sqnr=own[layer.tensor].sqnr,
            own_output_sqnr=at_outputs[layer.tensor].sqnr,
        )
        for layer in layers
    )
    result = Comparison(layers=rows, samples=len(data), cosine=whole.cosine, sqnr=whole.sqnr)
    return result, [np.concatenate(parts) for parts in zip(*firsts, strict=True)]


def check_same_edges(source: Graph, quantized: Graph) -> None:
    def edges(graph: Graph) -> str:
        sides = (sorted(graph.inputs), sorted(graph.outputs))
        return " to ".join(
            ", ".join(f"{name!r} {graph.tensors[name].shape}" for name in side) for side in sides
        )

    if edges(source) != edges(quantized):
        raise InputError(
            f"The float model goes from {edges(source)}, and the quantized one from "
            f"{edges(quantized)}. Give the model that it was quantized from, with the same "
            "--outputs."
        )


def naming_node(nodes: Sequence[Node]) -> Node:
    """Of nodes that share a rounding, the one by which a user knows them."""

    def insignificance(node: Node) -> tuple[bool, bool, bool]:
        facts = traits(node)
        return not facts.weighted, facts.rearranges, facts.elementwise and len(node.inputs) == 1

    return min(nodes, key=insignificance)


def class_count(graph: Graph) -> int:
    """The size of the first output if it can be one score per class, or else 0."""
    shape = graph.tensors[graph.outputs[0]].shape
    size = math.prod(shape)
    return size if size > 1 and size in shape else 0


def _with_gains(source: Graph, quantized: Graph) -> Graph:
    """`source`, with its channels scaled as equalization did for `quantized`."""
    key = "equalized"
    return equalize(source) if key in quantized.metadata and key not in source.metadata else source


def _run(
    graph: Graph, nodes: Sequence[Node], values: Mapping[str, np.ndarray], keep: Collection[str]
) -> dict[str, np.ndarray]:
    """Some nodes of `graph`, on `values` as they are: nothing rounds what they read."""
    made = {node.outputs[0] for node in nodes}
    read = {name for node in nodes for name in node.inputs} - made
    tensors = dict(graph.tensors)
    for name in read:
        tensor = tensors[name]
        data = None if tensor.data is None else tensor.real_data.astype(np.float32)
        tensors[name] = replace(tensor, data=data, quantization=None)
    inputs = tuple(name for name in read if tensors[name].data is None)
    return evaluate(
        replace(graph, tensors=tensors, nodes=tuple(nodes), inputs=inputs), values, keep
    )
