"""The options that a design was mapped with, kept so that its metadata can be worked out again."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hwgen.catalogue.context import Context
from hwgen.catalogue.fields import hardware_fields, with_section
from hwgen.graph import Graph
from hwgen.steps.options.goal import folding_tables
from hwgen.steps.options.reading import resolve
from hwgen.support.options import EmitOptions, Options, QuantizeOptions
from hwgen.support.toml_file import names_a_file

_KEY = "design_options"
_DESIGN = [k for k in EmitOptions.__annotations__ if k not in QuantizeOptions.__annotations__]


def design_options(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `settings` that steer the mapper."""
    found = {key: settings[key] for key in _DESIGN if key in settings and key != "name"}
    if board := found.get("board"):
        found["board"] = str(Path(board).resolve() if names_a_file(board) else board)
    layers = folding_tables(settings.get("layers") or {})
    return found | ({"layers": layers} if layers else {})


def recorded_options(graph: Graph) -> Mapping[str, Any]:
    return graph.metadata.get(_KEY, {})


def with_hardware(quantized: Graph, context: Context, options: Mapping[str, Any]) -> Graph:
    """The graph with the hardware metadata for these design options, and with a record of them."""
    design = replace(context, settings=resolve(options, Options)).design(quantized)
    graph = with_section(quantized, "hardware", hardware_fields(quantized, design))
    return replace(graph, metadata={**graph.metadata, _KEY: dict(options)})


def with_current_hardware(graph: Graph, context: Context) -> Graph:
    """Quantized, and mapped as the options say or, where there are none, as it last was."""
    options = design_options(context.settings) or recorded_options(graph)
    return with_hardware(context.quantized(graph), context, options)
