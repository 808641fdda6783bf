"""Passes that write a graph or its metadata to a file, and read them back."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

from hwgen import quant
from hwgen.catalogue import fields, goals
from hwgen.catalogue.context import Context, PassResult
from hwgen.catalogue.edits import WIDTHS, Edits, find_edits
from hwgen.catalogue.entry import register
from hwgen.catalogue.running import overridden
from hwgen.graph import Graph
from hwgen.graph import file as graph_file
from hwgen.quant.layer_widths import with_new_widths
from hwgen.steps.options.goal import pins_of, with_pins
from hwgen.steps.options.reading import resolve
from hwgen.steps.preparing import base_graph, check_model_destination
from hwgen.support.errors import InputError
from hwgen.support.options import EmitOptions, Options
from hwgen.support.own_files import TOML, check_replaceable, write_own
from hwgen.support.toml_file import read_toml, unknown_key

_TABLES = ("design", "nodes")
_HEADER = """\
# Node metadata. Load an edited copy with `hwgen pass load_node_metadata MODEL --file FILE`.
# You can edit weight_bits, activation_bits, pinned, and the numbers of a folding.
# All else is read-only, and can be left out. [design] has the options that the foldings are for.

"""


@register("interface")
def save_graph(graph: Graph, context: Context, *, file: Path) -> PassResult:
    """Save the graph, float or quantized, with its metadata and its pinned foldings.

    Args:
        file: The .hwg file to write.
    """
    check_model_destination(file, context.settings)
    graph_file.save_graph(graph, file)
    return PassResult(files=(file,))


@register("interface")
def load_graph(graph: Graph, context: Context, *, file: Path | None = None) -> PassResult:
    """Read a saved graph, or any other model, and say what it holds.

    Args:
        file: In a pipeline, the model to go on with. Default: MODEL.
    """
    graph = graph if file is None else base_graph(file, {}, context.progress)
    facts = {
        "model": graph.name,
        "nodes": len(graph.nodes),
        "quantized": quant.is_quantized(graph),
        "pinned": list(pins_of(graph)),
    }
    return PassResult(graph=graph, facts=facts)


@register("interface", options=EmitOptions)
def save_node_metadata(graph: Graph, context: Context, *, file: Path) -> PassResult:
    """Write every node's common, software and hardware metadata as TOML, to read or to edit.

    The metadata is worked out afresh, as the model would be quantized and mapped. Statistics of
    results are those that `add_software_metadata` recorded, if it did.

    Args:
        file: The TOML file to write. One that was edited is not replaced.
    """
    if file.suffix.lower() != ".toml":
        raise InputError(f"Name the metadata FILE.toml, not {file}.")
    context.check_destination(file)
    check_replaceable(file, TOML, force := context.settings.get("force"))
    described = _described(goals.with_current_hardware(graph, context))
    content = {
        "design": goals.recorded_options(described),
        "nodes": _as_saved(fields.stored(described)),
    }
    write_own(file, (_HEADER + tomli_w.dumps(content)).encode(), TOML, force)
    return PassResult(files=(file,))


@register("interface", options=EmitOptions)
def load_node_metadata(graph: Graph, context: Context, *, file: Path) -> PassResult:
    """Apply the widths and foldings of an edited copy of the node metadata.

    Give the model and the quantization options that the file was saved from. The result is
    quantized. A float model is quantized with the new widths. In a quantized one only the edited
    layers change: weights are rounded again from their present values, and an activation keeps its
    range, together with the pools and moves that share its grid.

    An edited folding is pinned whole, and so is one with `pinned = true`: it stays in the .hwg
    file, and every design of that file has it, unless a `[layers."NAME"]` table folds that layer.
    `pinned = false` releases it. The other layers are folded to suit each design's goal.

    An unknown node or field, a change to any other field, and a width or folding that the layer
    cannot have are refused by name.

    Args:
        file: The TOML file that `save_node_metadata` wrote, or any part of it.
    """
    saved_options, nodes = _read(file)
    quantized = context.quantized(graph)
    before = _described(goals.with_hardware(quantized, context, saved_options))
    edits = find_edits(nodes, _as_saved(fields.stored(before)), pins_of(graph), str(file))
    try:
        changed = with_pins(_rewidened(graph, quantized, edits, context), edits.pins)
        options = _options_after(goals.design_options(context.settings), saved_options, edits)
        # Statistics of results describe the model as it was.
        fresh = fields.with_empty_sections(changed) if edits.widths else changed
        after = _described(goals.with_hardware(fresh, context, options))
        _check_widths(after, edits)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    table = {
        f"{node}: {key}": {"before": old, "after": new}
        for (node, key), (old, new) in edits.changes.items()
    }
    return PassResult(graph=after, table=table, facts={"edits": len(table)})


def _as_saved(value: Any) -> Any:
    """Lists become text, as in 1x8x8, since the TOML writer gives each entry a line of its own."""
    if isinstance(value, Mapping):
        return {key: _as_saved(item) for key, item in value.items()}
    if isinstance(value, tuple):
        is_shape = all(isinstance(item, int) for item in value)
        return ("x" if is_shape else ", ").join(str(_as_saved(item)) for item in value)
    return value


def _read(file: Path) -> tuple[dict[str, Any], Mapping[str, Any]]:
    content = read_toml(file, "node metadata")
    for key, table in content.items():
        if key not in _TABLES:
            raise InputError(f"{file}: {unknown_key(key, _TABLES, 'table')}")
        if not isinstance(table, dict):
            raise InputError(f"{file}: {key} must be a table, as save_node_metadata writes it.")
    if "nodes" not in content:
        raise InputError(f'{file} has no [nodes."NAME"] table. Start from save_node_metadata.')
    given = content.get("design", {})
    try:
        options = goals.design_options(resolve({**given, "config": None}, Options))
    except InputError as error:
        raise InputError(f"{file}, in [design]: {error}") from error
    if unused := [key for key in fields.flattened(given) if key not in fields.flattened(options)]:
        raise InputError(f"{file}: {unused[0]} in [design] is no design option. Remove it.")
    return options, content["nodes"]


def _described(mapped: Graph) -> Graph:
    """The graph with fresh common metadata and statistics of weights."""
    software = fields.software_fields(mapped, None)
    for node, own in software.items():
        recorded = fields.stored(mapped)[node]["software"]
        kept = (key for key in recorded if not key.startswith("weight_"))
        own |= {key: recorded[key] for key in kept}
    graph = fields.with_section(mapped, "software", software)
    return fields.with_section(graph, "common", fields.common_fields(graph))


def _rewidened(graph: Graph, quantized: Graph, edits: Edits, context: Context) -> Graph:
    if not edits.widths:
        return quantized
    if quant.is_quantized(graph):
        rules: Mapping[str, Mapping[str, Any]] = edits.widths
        return with_new_widths(quantized, {n: quant.Bits(**own) for n, own in rules.items()})
    settings = overridden(context.settings, resolve({"layers": edits.widths}, Options))
    return replace(context, settings=settings).quantized(graph)


def _options_after(
    given: Mapping[str, Any], saved: Mapping[str, Any], edits: Edits
) -> dict[str, Any]:
    """The options to map the result with, in which no table may overrule an edited folding."""
    refolded = {node for node, key in edits.changes if key.startswith("hardware.folding.")}
    if clashing := sorted(refolded & {*given.get("layers", ())}):
        raise InputError(
            f'Node {clashing[0]!r} has a new folding, which [layers."{clashing[0]}"] would '
            "overrule. Remove one of the two."
        )
    options = dict(given or saved)
    layers = {k: v for k, v in options.pop("layers", {}).items() if k not in refolded}
    return options | ({"layers": layers} if layers else {})


def _check_widths(graph: Graph, edits: Edits) -> None:
    for (node, key), (_, wanted) in edits.changes.items():
        reached = fields.flattened(fields.stored(graph).get(node, {})).get(key)
        if key in WIDTHS and reached != wanted:
            raise InputError(
                f"Node {node!r}: {key} cannot be {wanted}, and would be {reached}. Nodes that "
                "share a grid, as a layer and the pool after it do, need the same width."
            )
