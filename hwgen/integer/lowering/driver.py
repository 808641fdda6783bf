"""Walks a graph and applies each node's lowering rule."""

from dataclasses import replace

import numpy as np

from hwgen.frontends.refusal import refusing
from hwgen.graph import Graph, Node, Tensor
from hwgen.graph.detection import detection_of, with_detection
from hwgen.graph.host_part import joined, nodes_between, split_at_hardware
from hwgen.graph.pixels import without_pixels
from hwgen.graph.state import check_shared_grids, states_of, user_inputs, user_outputs
from hwgen.integer.closing import close_states
from hwgen.integer.lowering import edges
from hwgen.integer.lowering.around_moves import clear_moves
from hwgen.integer.lowering.context import (
    LOWERINGS,
    MANTISSA,
    RUNTIME_KERNELS,
    Lowering,
    NotQuantizedError,
    Operand,
    as_map,
    extend_chain,
    refusal,
)
from hwgen.integer.lowering.conv_transpose import split_phases
from hwgen.integer.lowering.embedding import index_limits
from hwgen.integer.lowering.fixed_point import with_own_widths
from hwgen.integer.lowering.loadable import check_loaded, declared_ranges
from hwgen.integer.lowering.minifloats import round_to_mantissa, with_even_grids
from hwgen.integer.lowering.pixels import enter_pixels, reordering_only
from hwgen.integer.lowering.staircase import rounded
from hwgen.integer.lowering.unrounded import whole_codes
from hwgen.integer.program import Program
from hwgen.integer.range import Range
from hwgen.integer.simplify import simplify
from hwgen.ops import node_macs, node_weights, traits
from hwgen.ops.links import is_link
from hwgen.ops.plain import with_plain_grids
from hwgen.support.errors import InputError


def lower(graph: Graph, *, loadable: bool = False) -> Program:
    """The integer program of a prepared and quantized graph."""
    checks = {"index_limits": index_limits(graph), "flag_inputs": graph.metadata.get("flag_inputs")}
    host, graph = split_at_hardware(graph)
    program = simplify(_lower_open(graph, loadable=loadable)[0])
    program = _closed(program, graph, delay_lines=True)
    prologue = program.prologue
    if host is not None:
        prologue = joined(with_plain_grids(host), prologue)
    if checks := {key: value for key, value in checks.items() if value}:
        prologue = replace(prologue, metadata={**prologue.metadata, **checks})
    with refusing(graph.name):
        epilogue = with_detection(program.epilogue, detection_of(graph))
    return replace(program, prologue=prologue, epilogue=epilogue)


def lower_whole(graph: Graph) -> tuple[Program, dict[str, Operand]]:
    """The program with none of its work saved, and where it holds each of the graph's tensors."""
    program, operands = _lower_open(graph)
    return _closed(program, graph, delay_lines=False), operands


def _closed(program: Program, graph: Graph, *, delay_lines: bool) -> Program:
    states, starts = states_of(graph), []
    for state in states:
        read = graph.tensors[state.read]
        assert read.quantization is not None
        starts.append(read.quantization.quantize(state.first_values(read), 1).astype(np.int64))
    return close_states(program, states, starts, delay_lines=delay_lines)


def _lower_open(graph: Graph, *, loadable: bool = False) -> tuple[Program, dict[str, Operand]]:
    """Each state is still a pair of ports, after the others, and the host has no part in it."""
    check_shared_grids(graph)
    given = graph
    graph, preprocessing = without_pixels(graph)
    graph = split_phases(with_plain_grids(graph))
    graph = clear_moves(with_even_grids(graph))
    lowering = Lowering(graph, whole_codes, declared_ranges(graph) if loadable else None)
    operands = lowering.operands
    host, entries, inputs = graph, [], []
    for name in user_inputs(graph):
        edge = edges.input_edge(graph, name)
        if name in preprocessing:
            value, operands[edge.inner.name] = enter_pixels(lowering, edge, preprocessing[name])
            host, edge = reordering_only(host, edge)
        else:
            port = _enter(lowering, edge.inner)
            value, operands[edge.inner.name] = (
                port.value,
                with_own_widths(lowering, port, edge.nodes),
            )
        entries.append(edge)
        inputs.append(edges.input_port(host, edge, value.name))
    writes = []
    for state in states_of(graph):
        read, write = graph.tensors[state.read], graph.tensors[state.write]
        operands[read.name] = _enter(lowering, read)
        value = operands[read.name].value
        inputs.append(edges.input_port(graph, edges.Edge(read, read, ()), value.name))
        writes.append(edges.Edge(write, write, ()))
    exits = [edges.output_edge(graph, name, operands) for name in user_outputs(graph)]
    for edge in exits:
        if edge.inner.data is not None:
            raise InputError(f"The output {edge.outer.name!r} is a constant. Remove it.")
    results = [edge.inner.name for edge in exits + writes]
    try:
        _lower_nodes(lowering, nodes_between(graph, operands, results))
    except NotQuantizedError as error:
        raise error.as_in(given) from None

    values = {name: operand.value.name for name, operand in operands.items()}
    program = Program(
        name=graph.name,
        values=lowering.builder.values,
        steps=tuple(lowering.builder.steps),
        inputs=tuple(inputs),
        outputs=tuple(edges.output_port(graph, e, values[e.inner.name]) for e in exits + writes),
        prologue=edges.prologue(host, entries),
        epilogue=edges.epilogue(graph, exits, operands),
        macs=graph.metadata.get("macs", sum(node_macs(graph, n) for n in graph.nodes)),
        weights=graph.metadata.get("weights", sum(node_weights(graph, n) for n in graph.nodes)),
    )
    return program, operands


def _enter(lowering: Lowering, tensor: Tensor) -> Operand:
    grid = tensor.quantization
    if grid is None:
        raise NotQuantizedError(None, tensor.name)
    value = lowering.builder.input(tensor.name, as_map(tensor.shape), Range(grid.low, grid.high))
    return Operand.of_codes(value, grid, tensor.shape)


def _lower_nodes(lowering: Lowering, nodes: list[Node]) -> None:
    """After a tensor that lacks a grid, go on from the next that has one, to find the others."""
    missing: list[NotQuantizedError] = []
    lost: set[str] = set()
    for node in nodes:
        result = lowering.graph.tensors[node.outputs[0]]
        try:
            if lost.isdisjoint(node.inputs):
                first = len(lowering.builder.steps)
                lowering.operands[result.name] = _lower_node(lowering, node)
                if lowering.loadable:
                    check_loaded(node, lowering.builder.steps[first:])
                continue
        except NotQuantizedError as error:
            missing.append(error)
        except InputError:
            if not missing:
                raise
            break
        if result.quantization is not None and result.quantization.axis is None:
            lowering.operands[result.name] = _enter(lowering, result)
        else:
            lost.add(result.name)
    if missing:
        missing[0].later = missing[1:]
        raise missing[0]


def _lower_node(lowering: Lowering, node: Node) -> Operand:
    if MANTISSA in node.attributes:
        return round_to_mantissa(lowering, node)
    decides = traits(node).decides
    if node.inputs[0] not in lowering.operands and not decides:
        raise refusal(node, "its first input is a constant", "Put the computed input first.")
    if (kernel := RUNTIME_KERNELS.get(node.operator)) and (exact := kernel(lowering, node)):
        return exact
    is_chained = not decides and is_link(lowering.graph, node)
    rule = extend_chain if is_chained else LOWERINGS.get(node.operator, _refuse)
    return rounded(lowering, node, rule(lowering, node))


def _refuse(lowering: Lowering, node: Node) -> Operand:
    inputs = " and ".join(
        f"a {'computed' if tensor.data is None else 'constant'} {tensor.shape} tensor"
        for tensor in lowering.inputs(node)
    )
    cause = f"hwgen cannot build this operator on {inputs}"
    raise refusal(node, cause, "Export the model without this layer.")
