"""An engine on the iCEBreaker, whose activations do not fit its block RAM."""

import numpy as np
import pytest

import hwgen
from hwgen.backend.emit import emit_design
from hwgen.backend.emit.board import goal_on_board
from hwgen.backend.flow.results import read_report
from hwgen.backend.synthesis import open_flow
from hwgen.integer.builder import ProgramBuilder
from hwgen.mapping.devices.board import load_board
from hwgen.mapping.engine.mapper import map_engine
from hwgen.mapping.goal import Goal
from hwgen.support.progress import no_progress
from tests.mapping.checks import INT8, layer

BOARD = load_board("icebreaker")


def on_the_board(program):
    return map_engine(program, goal_on_board(Goal(clock_mhz=24), BOARD, program))


def convolutions():
    builder = ProgramBuilder()
    x = layer(builder, builder.input("x", (32, 32, 4), INT8), "wide", 32, (3, 3), padding=(1, 1))
    x = layer(builder, x, "apart", 32, (3, 3), groups=32, stride=(4, 4))
    return builder.finish(layer(builder, x, "last", 8))


def test_it_is_exact_uses_all_blocks_and_packs_near_its_estimate(tmp_path):
    program = convolutions()
    design = on_the_board(program)
    assert design.multipliers == 16
    emit_design(design, program.prologue, tmp_path, name="net", board=BOARD)
    with open_flow(tmp_path, no_progress) as flow:
        built = flow.packed()
    estimate = read_report(tmp_path)["design"]["estimate"]
    assert estimate["logic_cells"] == pytest.approx(built["packed_cells"], rel=0.1)
    assert (estimate["dsp"], estimate["bram"]) == (built["dsp"], built["bram"])
    assert (built["dsp"], built["cells"]["SB_SPRAM256KA"]) == (8, 4)
    assert hwgen.simulate(tmp_path, samples=1).mismatches == 0


def test_a_large_dense_layer_keeps_part_of_its_weights_in_the_spram():
    builder = ProgramBuilder()
    x = builder.input("x", (1, 1, 512), INT8)
    weights = np.random.default_rng(0).integers(-128, 128, (400, 1, 1, 512))
    sums = builder.conv(x, weights, name="dense")
    design = on_the_board(builder.finish(builder.rescale(sums, name="dense", shift=12)))
    assert design.engine.store.cached_words == 65536 and not design.engine.spec.single_port
    assert design.interval < 1.25 * weights.size  # the flash alone takes two cycles for each
