"""The area model, against Yosys."""

from dataclasses import replace

import pytest

from hwgen.emit import emit_design
from hwgen.integer.builder import ProgramBuilder
from hwgen.mapping.goal import Folding, Goal
from hwgen.mapping.mapper import map_program
from hwgen.mapping.technology import TECHNOLOGIES
from hwgen.progress import no_progress
from hwgen.synthesis import open_flow
from tests.mapping.checks import INT8, layer


@pytest.mark.parametrize("family", ["ecp5", "ice40"])
def test_an_estimate_is_near_what_yosys_builds(family, tmp_path):
    builder = ProgramBuilder()
    image = builder.input("image", (10, 10, 12), INT8)
    program = builder.finish(layer(builder, image, "conv", 10, (3, 3), padding=(1, 1)))
    # Two products meet in one adder, of which Yosys loses one on iCE40 unless it is prevented.
    foldings = {"conv": Folding(inputs=2, outputs=2)}
    goal = Goal(multipliers=4, technology=TECHNOLOGIES[family], foldings=foldings)
    design = map_program(program, goal)
    emit_design(design, program.prologue, tmp_path, name="net")
    with open_flow(tmp_path, no_progress) as flow:
        flow.target = replace(flow.target, family_name=family)
        built = flow.run("synth")
    assert design.area.logic_cells == pytest.approx(built["logic_cells"], rel=0.15)
    # The model counts the registers that an iCE40 DSP block takes in.
    assert design.area.flip_flops == pytest.approx(built["flip_flops"], rel=0.25)
    assert design.area.dsp == built["dsp"] > 0
    assert design.area.bram == built["bram"] > 0


@pytest.mark.parametrize(
    ("family", "words", "width", "blocks"),
    [("ecp5", 1310, 78, 7), ("ecp5", 1280, 16, 2), ("ice40", 2560, 9, 6), ("ice40", 1200, 27, 9)],
)
def test_a_rom_of_awkward_depth_takes_the_blocks_that_yosys_used(family, words, width, blocks):
    style, area = TECHNOLOGIES[family].rom(words, width)
    assert (style, area.bram) == ("block", blocks)


def test_columns_that_never_change_take_no_block():
    words = [0xFF << 18 | n for n in range(1024)]
    assert TECHNOLOGIES["ecp5"].rom_saving(words, 36).bram == 1


@pytest.mark.parametrize(
    ("family", "words", "style"),
    [
        ("ecp5", 16, "distributed"),
        ("ecp5", 1024, "block"),
        ("ice40", 2, "logic"),
        ("ice40", 16, "block"),
    ],
)
def test_a_memory_takes_the_cheapest_style(family, words, style):
    assert TECHNOLOGIES[family].ram(words, 8)[0] == style
