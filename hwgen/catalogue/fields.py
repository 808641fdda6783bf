"""The metadata of a graph's nodes: where it is kept, and how each section is worked out."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from hwgen.data import Dataset
from hwgen.graph import Graph, Node
from hwgen.graph.loops import Carried
from hwgen.graph.pixels import without_pixels
from hwgen.mapping.design import Design
from hwgen.ops import node_macs, node_weights, traits
from hwgen.ops.evaluate import evaluate
from hwgen.quant.pixels import real_inputs
from hwgen.quant.summary import bits, type_name
from hwgen.steps.options.goal import pins_of

SECTIONS = ("common", "software", "hardware")
STATISTICS = ("low", "high", "mean", "variance", "zeros")

Fields = dict[str, Any]
Section = dict[str, Fields]
"""One section's fields, by node."""

_KEY = "nodes"
_BATCH = 16


def stored(graph: Graph) -> Mapping[str, Mapping[str, Fields]]:
    """By node, then by section."""
    return graph.metadata.get(_KEY, {})


def with_empty_sections(graph: Graph) -> Graph:
    empty: Any = {node.name: {section: {} for section in SECTIONS} for node in graph.nodes}
    return replace(graph, metadata={**graph.metadata, _KEY: empty})


def with_section(graph: Graph, section: str, fields: Section) -> Graph:
    before = stored(graph)
    nodes = {
        name: {**empty, **before.get(name, {}), section: fields[name]}
        for name, empty in stored(with_empty_sections(graph)).items()
    }
    return replace(graph, metadata={**graph.metadata, _KEY: nodes})


def common_fields(graph: Graph) -> Section:
    found = {}
    for node in graph.nodes:
        inputs = [graph.tensors[name] for name in node.inputs]
        result = graph.tensors[node.outputs[0]]
        fields = found[node.name] = {
            "operator": node.operator,
            "sources": node.sources,
            "input_shapes": tuple(tuple(map(int, tensor.shape)) for tensor in inputs),
            "input_types": tuple(type_name(tensor) or "float" for tensor in inputs),
            "output_shape": tuple(map(int, result.shape)),
            "output_type": type_name(result) or "float",
            "weights": int(node_weights(graph, node)),
            "macs": int(node_macs(graph, node)),
        }
        if traits(node).weighted and inputs[1].quantization:
            fields["weight_bits"] = bits(inputs[1])
        if result.quantization:
            fields["activation_bits"] = bits(result)
    return found


def software_fields(graph: Graph, data: Dataset | None) -> Section:
    """The statistics of weights and, on `data`, of results."""
    found: Section = {}
    for node in graph.nodes:
        found[node.name] = {"samples": len(data) if data else 0}
        if traits(node).weighted and (weights := graph.tensors[node.inputs[1]]).data is not None:
            found[node.name] |= _statistics("weight", [_moments(weights.real_data)])
    if data:
        parts: dict[str, list[tuple[float, ...]]] = {node.name: [] for node in graph.nodes}
        for results in node_results(graph, graph.nodes, data):
            for name, values in results.items():
                parts[name].append(_moments(values))
        for name, moments in parts.items():
            found[name] |= _statistics("result", moments)
    return found


def node_results(
    graph: Graph, nodes: Iterable[Node], data: Dataset
) -> Iterable[dict[str, np.ndarray]]:
    """For each batch of the source model's inputs, the real values that the nodes give."""
    plain, names = without_pixels(graph)[0], {node.outputs[0]: node.name for node in nodes}
    carried = Carried()
    for batch in data.batches(_BATCH):
        values = evaluate(plain, real_inputs(plain, batch.inputs), names, carried=carried)
        yield {names[tensor]: array for tensor, array in values.items()}


def hardware_fields(graph: Graph, design: Design) -> Section:
    """A node that is merged into another's stage names that stage, whose figures it leaves out."""
    found = {}
    for node in graph.nodes:
        layers = [stage for stage in design.stages if not stage.transports]
        own = [stage for stage in layers if node.name in stage.products]
        stages = own or [stage for stage in layers if {*node.sources} & {*stage.sources}]
        fields: Fields = {
            "component": ", ".join(dict.fromkeys(stage.kind for stage in stages)) or "none",
            "stages": tuple(stage.name for stage in stages),
        }
        if own:
            fields |= {
                "cycles": int(max(stage.cycles for stage in own)),
                "multipliers": int(sum(stage.products[node.name] for stage in own)),
                "input_ports": _ports(design, own[0].inputs),
                "output_ports": _ports(design, own[-1].outputs),
            }
        # Of a layer's several stages, it is the last that a folding applies to.
        if foldings := [s.foldings[node.name] for s in own if node.name in s.foldings]:
            fields["pinned"] = node.name in pins_of(graph)
            fields["folding"] = {key: int(n) for key, n in asdict(foldings[-1]).items() if n}
        found[node.name] = fields
    return found


def flattened(fields: Mapping[str, Any], prefix: str = "") -> Fields:
    """Nested fields under dotted names, with tuples for lists."""
    flat: Fields = {}
    for key, value in fields.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = _frozen(value)
    return flat


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def _ports(design: Design, ports: Mapping[str, str]) -> tuple[str, ...]:
    streams = {port: design.streams[name] for port, name in ports.items()}
    return tuple(f"{port}: {s.layout.lanes} x {s.range.bits} bits" for port, s in streams.items())


def _moments(values: np.ndarray) -> tuple[float, ...]:
    real = np.asarray(values, np.float64)
    return real.size, real.min(), real.max(), real.mean(), real.var(), np.mean(real == 0)


def _statistics(prefix: str, parts: list[tuple[float, ...]]) -> Fields:
    """Six digits, so that they read well and do not vary with the order of a sum."""
    sizes, lows, highs, means, variances, zeros = np.array(parts).T
    mean = np.average(means, weights=sizes)
    variance = np.average(variances + (means - mean) ** 2, weights=sizes)
    values = (lows.min(), highs.max(), mean, variance, np.average(zeros, weights=sizes))
    pairs = zip(STATISTICS, values, strict=True)
    return {f"{prefix}_{name}": float(f"{value:.6g}") for name, value in pairs}
