"""Reshuffles of tensors that are not rounded yet, as in QONNX models."""

from dataclasses import replace

import numpy as np
import pytest

from hwgen.graph import Quantization
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.file import load_program, program_bytes
from hwgen.integer.golden import execute
from hwgen.integer.lowering import lower
from hwgen.integer.primitives import Rearrange, Walk
from hwgen.integer.range import Range
from hwgen.quant import quantize
from tests.integer.graphs import RELU, conv, largest_error, layer, normal, samples, sequence

SPREAD = layer("depth_to_space", block=2, mode="CRD")
GROW = layer("resize", factors=(1, 2, 3, 1), shifts=(0, 1, -1, 0))
TURN = layer("transpose", perm=(0, 3, 1, 2))
FRAME = layer("pad", pads_before=(0, 1, 0, 0), pads_after=(0, -1, 2, 0), value=1.3)
NIBBLES = Quantization(np.array(0.75), np.array(3), 0, 15)


def rounded_only_at_the_end(grid, *layers):
    graph = sequence((1, 3, 4, 2), conv(8, 1, 1, 2), *layers)
    data = samples(graph)
    graph = quantize(graph, data)
    tensors = dict(graph.tensors)
    for (name,) in (node.outputs for node in graph.nodes):
        tensors[name] = replace(tensors[name], quantization=grid if name in graph.outputs else None)
    graph = replace(graph, tensors=tensors, metadata={})
    return graph, lower(graph), data


@pytest.mark.parametrize(
    "layers",
    [
        [layer("mul", normal(8)), SPREAD, layer("add", normal(8, 2)), RELU],
        [GROW, layer("mul", normal(8)), TURN, layer("reshape", shape=(8, 72)), RELU],
        [RELU, FRAME, layer("mul", -0.5), layer("add", 2.0)],
        [TURN, FRAME],
        [SPREAD, GROW],
        [SPREAD, layer("reshape", shape=(8, 12))],
    ],
)
def test_the_narrow_codes_are_moved(layers):
    graph, program, data = rounded_only_at_the_end(NIBBLES, *layers)
    assert largest_error(graph, program, data) == 0
    moves = [step for step in program.steps if isinstance(step, Rearrange)]
    assert max(program.values[step.output].range.bits for step in moves) <= 4


def test_copies_that_are_scaled_differently_are_rounded_after_the_move():
    graph, program, data = rounded_only_at_the_end(NIBBLES, GROW, layer("mul", normal(12, 1)))
    assert largest_error(graph, program, data) == 0


def test_a_chain_that_no_grid_follows_reaches_the_output():
    graph, program, data = rounded_only_at_the_end(None, layer("mul", normal(8)), RELU, SPREAD)
    assert largest_error(graph, program, data) < 1e-5


def test_a_stored_program_of_moves_tables_and_thresholds_computes_them(tmp_path):
    builder = ProgramBuilder()
    source = builder.input("x", (1, 2, 2), Range(-2, 5))
    walks = [Walk(1, 0), Walk(3, 1, step=-1), Walk(2, 2)]
    mirrored = builder.rearrange(source, walks, start=(0, 1, 0), fill=9, name="mirror")
    squares = builder.table(source, np.arange(-3, 7) ** 2, first=-3, name="square")
    counts = builder.threshold(source, [[0, 0, 99], [-9, -3, 1]], sign=[1, -1], base=-1, name="t")
    program = builder.finish(builder.concat([mirrored, squares, counts], 1, name="join"))
    (tmp_path / "p.hwg").write_bytes(program_bytes(program.prologue, program))

    result = execute(load_program(tmp_path / "p.hwg"), {"x": np.array([[[[-2, 3], [0, 4]]]])})
    expected = [[0, 4], [-2, 3], [9, 9], [4, 9], [0, 16], [-1, 1], [1, 0]]
    assert result["join"][0, 0].tolist() == expected
    ranges = [value.range for value in (mirrored, squares, counts)]
    assert ranges == [Range(-2, 9), Range(0, 25), Range(-1, 2)]
