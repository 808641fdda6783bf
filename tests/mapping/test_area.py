"""The area model, against Yosys and nextpnr."""

import json
from dataclasses import replace

import pytest

from hwgen.backend.emit import emit_design
from hwgen.backend.flow.synthesizer import NETLIST
from hwgen.backend.synthesis import open_flow
from hwgen.integer.builder import ProgramBuilder
from hwgen.mapping.devices.technology import TECHNOLOGIES
from hwgen.mapping.goal import Folding, Goal
from hwgen.mapping.mapper import map_program
from hwgen.support.progress import no_progress
from tests.mapping.checks import INT8, check_rtl, layer


@pytest.mark.parametrize("family", ["ecp5", "ice40"])
def test_an_estimate_is_near_what_nextpnr_packs(family, tmp_path):
    builder = ProgramBuilder()
    image = builder.input("image", (10, 10, 12), INT8)
    program = builder.finish(layer(builder, image, "conv", 10, (3, 3), padding=(1, 1)))
    # Two products meet in one adder, of which Yosys loses one on iCE40 unless it is prevented.
    foldings = {"conv": Folding(inputs=2, outputs=2)}
    goal = Goal(multipliers=4, technology=TECHNOLOGIES[family], foldings=foldings)
    design = map_program(program, goal)
    emit_design(design, program.prologue, tmp_path, name="net")
    with open_flow(tmp_path, no_progress) as flow:
        if family == "ice40":
            flow.target = replace(flow.target, family_name=family, nextpnr_arguments=["--up5k"])
        built = flow.packed()
    assert design.area.logic_cells == pytest.approx(built["packed_cells"], rel=0.1)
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


@pytest.mark.parametrize(
    ("words", "width", "bits"), [(1024, 640, 72), (2048, 320, 36), (54, 432, 144), (1024, 144, 0)]
)
def test_slices_of_a_large_rom_take_no_more_blocks(words, width, bits):
    ecp5 = TECHNOLOGIES["ecp5"]
    assert ecp5.rom_slice(words, width) == bits
    slices = [min(bits or width, width - low) for low in range(0, width, bits or width)]
    assert sum(ecp5.rom(words, n)[1].bram for n in slices) == ecp5.rom(words, width)[1].bram


def test_a_wide_layer_is_exact_and_yosys_leaves_its_copies_of_registers(tmp_path):
    builder = ProgramBuilder()
    program = builder.finish(layer(builder, builder.input("x", (1, 1, 96), INT8), "dense", 40))
    goal = Goal(multipliers=40, max_dsp=0, foldings={"dense": Folding(inputs=8, outputs=5)})
    design = check_rtl(program, goal, tmp_path)
    with open_flow(tmp_path, no_progress) as flow:
        built = flow.packed()
    modules = json.loads((tmp_path / NETLIST).read_bytes())["modules"].values()
    wires = [wire for module in modules for wire in module["netnames"].items()]

    def copies(suffix):
        return len({tuple(wire["bits"]) for name, wire in wires if name.endswith(suffix)})

    assert (copies("_address"), copies("_value")) == (3, 8 * 2)  # four paired outputs share one
    assert design.area.flip_flops == pytest.approx(built["flip_flops"], rel=0.1)
    assert design.area.logic_cells == pytest.approx(built["packed_cells"], rel=0.1)
    assert design.area.bram == built["bram"]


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
