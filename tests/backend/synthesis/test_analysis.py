"""The timing analysis on circuits small enough to add up by hand. Times are in picoseconds."""

import json

import pytest

from hwgen.backend.flow.analysis import analyse
from hwgen.backend.flow.delays import ECP5, GOWIN, ICE40
from hwgen.backend.flow.routed import Arc, Cell, Check, Routed, Wire, read_routed

WIRE = 1000
FABRICS = {  # a flip-flop's type, the type of a clock's source, and the delay of a wire
    ICE40: ("ICESTORM_LC", "ICESTORM_PLL", WIRE),
    GOWIN: ("DFF", "rPLL", WIRE * 1.07),
    ECP5: ("TRELLIS_FF", "EHXPLLL", WIRE),
}
START, SETUP, HOLD = 231, 35, 10


def between_registers(delays, cell, into, out_of, *, clocks=(), skew=0, start=START):
    """A register, then `cell`, then a register whose clock comes `skew` later."""
    kind, source, _ = FABRICS[delays]
    arcs, checks = [Arc("CLK", "Q", start, start)], [Check("D", "CLK", SETUP, HOLD)]
    cell.inputs, cell.outputs = [into, *clocks], [out_of]
    cells = {
        "pll": Cell(source, outputs=["OUT"]),
        "first": Cell(kind, {}, ["CLK"], ["Q"], arcs, []),
        "middle": cell,
        "last": Cell(kind, {}, ["CLK", "D"], [], [], checks),
    }
    wires = [
        Wire(("pll", "OUT"), ("first", "CLK"), 0, 0),
        Wire(("pll", "OUT"), ("last", "CLK"), skew, skew),
        *(Wire(("pll", "OUT"), ("middle", clock), 0, 0) for clock in clocks),
        Wire(("first", "Q"), ("middle", into), WIRE, WIRE),
        Wire(("middle", out_of), ("last", "D"), WIRE, WIRE),
    ]
    design = Routed(cells, wires)
    delays.correct(design)
    return analyse(design, delays.exempt)


def through(delays, delay):
    return pytest.approx(START + 2 * FABRICS[delays][2] + delay + SETUP)


def test_a_late_clock_gives_time_for_setup_and_takes_it_from_hold():
    gate = Cell("TRELLIS_COMB", arcs=[Arc("A", "F", 100, 200)])
    found = between_registers(ECP5, gate, "A", "F", skew=2400)
    assert found.period == 231 + 2000 + 200 + 35 - 2400
    assert found.hold_slack == 231 + 2000 + 100 - 10 - 2400 < 0
    assert found.hold_pin == ("last", "D") and found.routing == 2000
    assert found.path == [("first", "Q"), ("middle", "A"), ("middle", "F"), ("last", "D")]


def mac(select, *registers):
    parameters = dict.fromkeys(registers, "1")
    for half in ("TOP", "BOT"):
        parameters[f"{half}OUTPUT_SELECT"] = select
        parameters |= {f"{half}ADDSUB_LOWERINPUT": "10", f"{half}ADDSUB_UPPERINPUT": "1"}
    placeholders = [Arc("CLK", "O_31", 100, 100)], [Check("B_0", "CLK", 100, 0)]
    return Cell("ICESTORM_DSP", parameters, [], [], *placeholders)


_HALFWAY = ("TOP_8x8_MULT_REG", "BOT_8x8_MULT_REG", "PIPELINE_16x16_MULT_REG1")


@pytest.mark.parametrize(
    ("block", "into", "period"),
    [
        (mac("11"), "B_0", 231 + 2000 + 9050 + 35),
        (mac("00"), "B_0", 231 + 2000 + 12397 + 35),
        (mac("00"), "D_0", 231 + 2000 + 5263 + 35),
        (mac("01"), "B_0", 231 + 1000 + 6504),
        (mac("01", "B_REG"), "B_0", 743 + 6504),  # wholly inside the block
        (mac("11", "PIPELINE_16x16_MULT_REG2"), "B_0", 231 + 1000 + 6504),
        (mac("11", *_HALFWAY), "B_0", 743 + 9050 + 1000 + 35),
        (mac("11", "TOP_8x8_MULT_REG"), "B_0", 231 + 2000 + 9050 + 35),
    ],
)
def test_an_ice40_dsp_block_takes_icestorms_delays(block, into, period):
    found = between_registers(ICE40, block, into, "O_31", clocks=["CLK"])
    assert (found.period, found.untimed) == (period, [])


def test_an_ice40_block_ram_takes_icestorms_setup():
    arcs, checks = [Arc("RCLK", "RDATA_0", 10, 10)], [Check("RADDR_3", "RCLK", 100, 0)]
    ram = Cell("ICESTORM_RAM", {}, [], [], arcs, checks)
    found = between_registers(ICE40, ram, "RADDR_3", "RDATA_0", clocks=["RCLK"])
    assert found.period == 231 + 1000 + 384


@pytest.mark.parametrize(
    ("kind", "into", "out_of", "delay"),
    [
        ("LUT2", "I1", "F", 570),
        ("LUT4", "I3", "F", 371),
        ("MULT9X9", "A8", "DOUT17", 3640),
        ("MULT36X36", "B0", "DOUT71", 3780),
    ],
)
def test_gowin_cells_that_nextpnr_does_not_time(kind, into, out_of, delay):
    found = between_registers(GOWIN, Cell(kind), into, out_of)
    assert (found.period, found.untimed) == (through(GOWIN, delay), [])


def test_gowin_delays_follow_the_speed_grade():
    found = between_registers(GOWIN, Cell("MULT18X18"), "A0", "DOUT0", start=289)
    assert found.period == pytest.approx(289 + 2140 + 4550 + 35, abs=5)  # Apycula's C7/I6


def test_the_second_port_of_a_gowin_block_ram_is_timed():
    found = between_registers(GOWIN, Cell("DP"), "ADB3", "DOB0", clocks=["CLKA", "CLKB"])
    assert (found.period, found.untimed) == (pytest.approx(2260 + 1070 + 35), [])


def ecp5_multiplier(*stages):
    parameters = {f"REG_{stage}_CLK": "CLK0" for stage in stages}
    timing = [Arc("CLK0", "P0", 578, 735)], [Check("A0", "CLK0", 84, 21)]
    return Cell("MULT18X18D", parameters, [], [], *timing)


def test_the_path_between_the_registers_of_an_ecp5_multiplier_counts():
    block = ecp5_multiplier("INPUTA", "INPUTB", "OUTPUT")
    found = between_registers(ECP5, block, "A0", "P0", clocks=["CLK0"])
    assert (found.period, found.path) == (3948, [("middle", "product")])


def test_a_write_to_an_ecp5_lut_ram_starts_a_path():
    ram = Cell("TRELLIS_COMB", checks=[Check("WD", "WCK", 0, 297)])
    assert between_registers(ECP5, ram, "WD", "F", clocks=["WCK"]).period == 929 + 1000 + 35


def test_paths_into_and_out_of_an_spram_count():
    ram = Cell("ICESTORM_SPRAM", {}, [], [], [Arc("CLOCK", "DATAOUT_0", 1821, 1821)], [])
    found = between_registers(ICE40, ram, "ADDRESS_0", "DATAOUT_0", clocks=["CLOCK"])
    assert not found.untimed
    assert found.period > 1821


_PLACEHOLDERS = [Arc("CLOCK", "Y", 100, 100)], [Check("X", "CLOCK", 100, 0)]


@pytest.mark.parametrize(
    ("delays", "cell", "into", "out_of", "untimed"),
    [
        (ECP5, Cell("ALU54B"), "A0", "R0", ["A", "R"]),
        (ECP5, ecp5_multiplier("PIPELINE"), "A0", "P0", ["A", "P"]),
        (ECP5, ecp5_multiplier("INPUTA"), "A0", "P0", ["A", "P"]),
        (ICE40, Cell("SB_I2C", {}, [], [], *_PLACEHOLDERS), "X", "Y", ["X", "Y"]),
        (ICE40, mac("01"), "CE", "O_31", ["CE"]),
        (GOWIN, Cell("MULT18X18", {"AREG": "1"}), "A0", "DOUT0", ["A", "DOUT"]),
    ],
)
def test_ports_without_a_known_delay_are_named(delays, cell, into, out_of, untimed):
    found = between_registers(delays, cell, into, out_of, clocks=["CLK", "CLK0", "CLOCK"])
    assert found.untimed == [f"{cell.kind}.{port}" for port in untimed]


def test_a_loop_without_a_register_cannot_be_timed():
    gate = Cell("LUT1", {}, ["I0"], ["F"], [Arc("I0", "F", 1, 1)])
    design = Routed({"gate": gate}, [Wire(("gate", "F"), ("gate", "I0"), 1, 1)])
    assert "loop" in analyse(design, "").untimed[0]


def test_names_with_spaces_slashes_and_escapes_are_read(tmp_path):
    name, escaped = r"$map\/my home/x.v:3[0]", r"\$map\\/my home/x.v\:3\[0\]"
    cell = {
        "type": "RAM",
        "parameters": {},
        "connections": {"DO": [5, 6]},
        "port_directions": {"DO": "output"},
    }
    module = {"cells": {name: cell}, "netnames": {"word": {"bits": [6]}}}
    (tmp_path / "routed.json").write_text(json.dumps({"modules": {"top": module}}))
    (tmp_path / "routed.sdf").write_text(
        rf"""(INTERCONNECT {escaped}/DO\[1\] {escaped}/DI\[0\] (1:2:3) (2:3:4))
        (INSTANCE {escaped})
        (IOPATH CLK DO\[1\] (5:6:7) (5:6:7))
        (SETUPHOLD (posedge DI\[0\]) (posedge CLK) (8:9:10) (-3:-2:-1))
        """
    )
    design = read_routed(tmp_path / "routed.sdf", tmp_path / "routed.json")
    assert design.wires == [Wire((name, "DO[1]"), (name, "DI[0]"), 1, 4)]
    assert design.cells[name].arcs == [Arc("CLK", "DO[1]", 5, 7)]
    assert design.cells[name].checks == [Check("DI[0]", "CLK", 10, -1)]
    assert design.nets == {(name, "DO[1]"): "word"}
