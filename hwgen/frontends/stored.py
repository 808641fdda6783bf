"""A .hwg file as a model. Its checksum shows that it is whole, but not that it makes sense."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field, FiniteFloat, PositiveInt
from typing_extensions import TypedDict  # pydantic refuses typing's before Python 3.12

from hwgen.graph import Graph, Node
from hwgen.graph.consistency import PORT_TYPES
from hwgen.graph.container import inconsistent
from hwgen.graph.cut import cut_graph
from hwgen.graph.data_record import DataRecord
from hwgen.graph.detection import is_detection
from hwgen.graph.file import load_graph
from hwgen.graph.formats import parse_format
from hwgen.graph.forms import fits, fits_fields
from hwgen.graph.pruning_record import PruningRecord
from hwgen.graph.quantization_record import is_record
from hwgen.graph.rounding import Rounding
from hwgen.ops import OPERATORS
from hwgen.ops.moments import MOMENTS
from hwgen.ops.node_checks import check_numbers, check_signature


def _format_name(name: str) -> str:
    parse_format(name)
    return name


_NAMES = tuple[str, ...]
_NUMBERS = Annotated[tuple[FiniteFloat, ...], Field(min_length=1)]
_WIDTH = Literal[
    "weight_bits", "activation_bits", "weight_fraction_bits", "activation_fraction_bits"
]
_FACTOR = Literal[
    "inputs", "outputs", "groups", "kernel_rows", "kernel_columns", "pixels", "digit_bits", "tile"
]
_FORMAT = Literal["weight_format", "activation_format"]
_BITS = Mapping[_WIDTH | _FORMAT, int | Annotated[str, AfterValidator(_format_name)] | None]
_RULES = tuple[tuple[str, _BITS], ...]


class _Widths(TypedDict):
    default: _BITS
    rules: tuple[_RULES, _RULES]


class _Pixels(TypedDict):
    dtype: str
    scale: _NUMBERS
    mean: _NUMBERS
    std: _NUMBERS


_METADATA: dict[str, Any] = {
    "macs": int,
    "weights": int,
    "target": str,
    "target_rules": Mapping[str, Any],
    "rounding": str,
    "runtime": Literal["tflite"],
    "reasons": Mapping[str, _NAMES],
    "widths": _Widths,
    "assumed_inputs": _NAMES,
    "flag_inputs": _NAMES,
    "hardware_inputs": _NAMES,
    "pixels": Mapping[str, _Pixels],
    "yuv_options": str,
    "data": DataRecord,
    "pruning": tuple[Mapping[str, Any], ...],
    "pruned_weights": Mapping[str, np.ndarray],
    "foldings": Mapping[str, Mapping[_FACTOR, PositiveInt | None]],
    "nodes": Mapping[str, Mapping[str, Mapping[str, Any]]],
    "design_options": Mapping[str, Any],
}


def load_hwg(path: Path, outputs: Sequence[str] = ()) -> Graph:
    graph = load_graph(path)
    for node in graph.nodes:
        try:
            _check_node(graph, node)
        except ValueError as error:
            raise inconsistent(path, f"layer {node.name!r} ({node.operator}): {error}") from error
    if key := next((key for key in graph.metadata if not _is_sound(graph, key)), None):
        raise inconsistent(path, f"its record {key!r} is {graph.metadata[key]!r:.80}")
    return cut_graph(graph, outputs)


def _check_node(graph: Graph, node: Node) -> None:
    check_signature(node.operator, len(node.inputs), node.attributes)
    check_numbers(node.attributes)
    definition, inputs = OPERATORS[node.operator], [graph.tensors[name] for name in node.inputs]
    if definition.traits.weighted and (
        len(inputs[1].shape) < 2 or any(tensor.data is None for tensor in inputs[1:])
    ):
        raise ValueError("its weights and bias are not a constant matrix and vector")
    if len(lengths := {*map(len, node.attributes.get(MOMENTS, ()))}) > 1 or 0 in lengths:
        raise ValueError("its means and deviations are not two lists of one length")
    facts = definition.traits
    computes = facts.curved or facts.weighted or facts.contracts or facts.normalizes
    if computes and not facts.decides and graph.tensors[node.outputs[0]].dtype == "bool":
        raise ValueError("it gives numbers, and its result holds booleans")
    for key in definition.traits.axis_attributes:
        axes = np.ravel(node.attributes[key]).tolist()
        if len(set(axes).intersection(range(len(inputs[0].shape)))) < len(axes):
            raise ValueError(f"it names the axes {axes} of the shape {inputs[0].shape}")
    shape = definition.shape([tensor.shape for tensor in inputs], node.attributes)
    if shape != (stated := graph.tensors[node.outputs[0]].shape):
        raise ValueError(f"it gives the shape {shape}, and its result has {stated}")


def _is_sound(graph: Graph, key: str) -> bool:
    value = graph.metadata[key]
    if not fits(value, _METADATA.get(key, Any)):
        return False
    match key:
        case "rounding":
            return value in tuple(Rounding)
        case "hardware_inputs":
            return set(value) <= graph.producers.keys()
        case "detection":
            return is_detection(graph)
        case "quantization":
            return is_record(value)
        case "pruning":
            return all(fits_fields(record, PruningRecord) for record in value)
        case "pixels":
            return all(
                s["dtype"] in PORT_TYPES and all(s["scale"] + s["std"]) for s in value.values()
            )
    return True
