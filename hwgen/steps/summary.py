"""What `inspect` says about a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hwgen.graph import Graph, Node, Shape
from hwgen.graph.quantization_record import QuantizationRecord, record_of
from hwgen.graph.state import user_inputs, user_outputs
from hwgen.ops import node_macs, node_weights
from hwgen.steps.state import describe_state, likely_pairs
from hwgen.support.display import shown


@dataclass(frozen=True, kw_only=True)
class TensorSummary:
    """An input or output of a model, with a batch of one."""

    name: str
    shape: Shape
    dtype: str


@dataclass(frozen=True, kw_only=True)
class LayerSummary:
    """A layer as hwgen builds it: fused and channels last. `codes` is its quantized range."""

    name: str
    operator: str
    shape: Shape
    weights: int
    macs: int
    codes: tuple[int, int] | None


@shown
@dataclass(frozen=True, kw_only=True)
class ModelSummary:
    """`macs` (per frame) and `weights` count the source model. `boards` says which it fits,
    and those among the `engine_boards` only with an engine.

    `state` says what lasts between samples, and `likely_feed_back` which ports look like a state.
    """

    name: str
    inputs: tuple[TensorSummary, ...]
    outputs: tuple[TensorSummary, ...]
    layers: tuple[LayerSummary, ...]
    macs: int
    weights: int
    quantized: bool
    state: str = ""
    likely_feed_back: tuple[str, ...] = ()
    quantization: QuantizationRecord | None = None
    boards: Mapping[str, bool] = field(default_factory=dict, hash=False)
    engine_boards: tuple[str, ...] = ()


def summarize(graph: Graph, *, quantized: bool) -> ModelSummary:
    def edge(names: tuple[str, ...]) -> tuple[TensorSummary, ...]:
        tensors = (graph.tensors[name] for name in names)
        return tuple(TensorSummary(name=t.name, shape=t.shape, dtype=t.dtype) for t in tensors)

    return ModelSummary(
        name=graph.name,
        inputs=edge(user_inputs(graph)),
        outputs=edge(user_outputs(graph)),
        state=describe_state(graph),
        likely_feed_back=tuple(likely_pairs(graph)),
        layers=tuple(_layer(graph, node) for node in graph.nodes),
        macs=graph.metadata["macs"],
        weights=graph.metadata["weights"],
        quantized=quantized,
        quantization=record_of(graph),
    )


def _layer(graph: Graph, node: Node) -> LayerSummary:
    result = graph.tensors[node.outputs[0]]
    grid = result.quantization
    return LayerSummary(
        name=node.name,
        operator=node.operator,
        shape=result.shape,
        weights=node_weights(graph, node),
        macs=node_macs(graph, node),
        codes=None if grid is None else (grid.low, grid.high),
    )
