"""Takes raw pixels at a port, and gives the very codes that the host would have made of them.

The layers after that are unchanged, so their padding stays a real zero.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hwgen.graph import Graph, Quantization
from hwgen.graph.pixels import Preprocessing
from hwgen.integer.formula import lookup
from hwgen.integer.lowering.context import Lowering, NotQuantizedError, Operand, as_map, refit
from hwgen.integer.lowering.edges import Edge, prologue
from hwgen.integer.program import Value
from hwgen.integer.range import Range
from hwgen.ops import traits
from hwgen.ops.evaluate import evaluate
from hwgen.support.errors import InputError

_PIXELS = np.arange(256)
_PLAIN = Quantization(np.array(1.0), np.array(0), 0, 255)


def enter_pixels(lowering: Lowering, edge: Edge, step: Preprocessing) -> tuple[Value, Operand]:
    """The value at the port, and the operand for the edge's inner tensor."""
    tensor, builder = edge.inner, lowering.builder
    if tensor.quantization is None:
        raise NotQuantizedError(None, tensor.name)
    shape = as_map(tensor.shape)
    tables, choice = _tables(lowering.graph, edge, step)
    choice = refit(choice.reshape(shape), shape, shape)
    pixels = codes = builder.input(f"{tensor.name}.pixels", shape, Range(0, 255))
    fields: dict[str, Any] = {"name": f"{edge.outer.name}_preprocess", "output": tensor.name}
    limits = lowering.if_loadable(Range(tensor.quantization.low, tensor.quantization.high))
    if limits or (np.diff(tables) != 1).any():
        if len(tables) == 1:
            codes = builder.table(pixels, tables[0], **fields)
        else:
            codes = builder.elementwise(
                [pixels],
                lambda pixel: lookup(tables.ravel(), pixel + 256 * choice, limits),
                **fields,
            )
    elif tables[:, 0].any():
        codes = builder.elementwise([pixels], lambda pixel: pixel + tables[choice, 0], **fields)
    return pixels, Operand.of_codes(codes, tensor.quantization, tensor.shape)


def reordering_only(graph: Graph, edge: Edge) -> tuple[Graph, Edge]:
    """What is left for the host: to put the pixels in the port's order."""
    tensors, nodes = dict(graph.tensors), []
    last = tensors[edge.outer.name] = replace(edge.outer, dtype="uint8", quantization=_PLAIN)
    for node in edge.nodes:
        result = replace(graph.tensors[node.outputs[0]], dtype="uint8", quantization=_PLAIN)
        node = replace(node, inputs=(last.name,))
        if not traits(node).rearranges:
            node = replace(node, operator="reshape", attributes={"shape": result.shape})
        nodes.append(node)
        last = tensors[result.name] = result
    others = tuple(node for node in graph.nodes if node not in edge.nodes)
    host = replace(graph, tensors=tensors, nodes=(*nodes, *others))
    return host, Edge(tensors[edge.outer.name], last, tuple(nodes))


def _tables(graph: Graph, edge: Edge, step: Preprocessing) -> tuple[np.ndarray, np.ndarray]:
    """The distinct tables from pixel to code, and which of them each element of the port uses."""
    name, grid = edge.outer.name, edge.inner.quantization
    assert grid is not None
    for node in edge.nodes:
        if traits(node).normalizes:
            raise InputError(
                f"Layer {node.name!r} mixes the values of the input {name!r} before they are "
                "quantized, so the port cannot take pixels. Leave the --pixel options out."
            )
    host, rows = prologue(graph, [edge]), []
    for pixel in _PIXELS:
        real = step.real(np.full((1, *edge.outer.shape), pixel), edge.outer)
        (result,) = evaluate(host, {name: real}).values()
        rows.append(grid.quantize(result, len(edge.inner.shape)).astype(np.int32).ravel())
    columns = np.ascontiguousarray(np.transpose(rows))
    # As single items, columns sort far faster than with `axis`.
    items = columns.view(f"V{columns[0].nbytes}").ravel()
    _, firsts, choice = np.unique(items, return_index=True, return_inverse=True)
    tables = columns[firsts].astype(np.int64)

    clipped = np.isin(tables, (grid.low, grid.high)).mean()
    assumed = name in graph.metadata.get("assumed_inputs", ())
    if (tables == tables[:, :1]).all() or (assumed and clipped):
        raise InputError(
            f"With these --pixel options, the pixels of {name!r} do not fit the range of the "
            "model's input. It gets (pixel × scale − mean) / std: check them, as in --pixel-scale "
            "1/255." + " Or give typical inputs with --calibrate DATA.npz." * assumed
        )
    return tables, choice
