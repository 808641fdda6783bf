"""The emitted PLL parameters, read back with each data sheet's own formula and limits."""

import re

import pytest

from hwgen import InputError
from hwgen.backend.emit.board import wrapper_files
from hwgen.mapping.devices.board import builtin_boards, load_board
from hwgen.mapping.devices.pll import achieved_mhz, board_clock


def ecp5(mhz, p):
    detector = mhz / p["CLKI_DIV"]
    vco = detector * p["CLKFB_DIV"] * p["CLKOP_DIV"]
    assert 10 <= detector <= 400 and 400 <= vco <= 800
    assert max(p["CLKI_DIV"], p["CLKOP_DIV"], p["CLKOS_DIV"]) <= 128
    return vco / p["CLKOS_DIV"]


def ice40(mhz, p):
    detector = mhz / (p["DIVR"] + 1)
    vco = detector * (p["DIVF"] + 1)
    assert 10 <= detector < 17 and p["FILTER_RANGE"] == 1 and 533 <= vco <= 1066
    assert p["DIVF"] <= 127 and 1 <= p["DIVQ"] <= 6
    return vco / 2 ** p["DIVQ"]


def gowin(mhz, p):
    detector = mhz / (p["IDIV_SEL"] + 1)
    output = detector * (p["FBDIV_SEL"] + 1)
    assert detector >= 3 and 500 <= output * p["ODIV_SEL"] <= 1250 and p["FBDIV_SEL"] <= 63
    assert p["ODIV_SEL"] in (2, 4, 8, 16, 32, 48, 64, 80, 96, 112, 128)
    return output


def xilinx7(mhz, p):
    assert p["CLKIN1_PERIOD"] == pytest.approx(1000 / mhz)
    detector = mhz / p["DIVCLK_DIVIDE"]
    vco = detector * p["CLKFBOUT_MULT_F"]
    assert 10 <= detector <= 450 and 600 <= vco <= 1200
    assert 2 <= p["CLKFBOUT_MULT_F"] <= 64 and p["CLKOUT0_DIVIDE_F"] <= 128
    return vco / p["CLKOUT0_DIVIDE_F"]


def cyclonev(mhz, p):
    assert p["reference_clock_frequency"] == mhz
    output = p["output_clock_frequency0"]
    vcos = (mhz / n * m for n in range(1, int(mhz / 5) + 1) for m in range(1, 513))
    assert any(abs(v / round(v / output) - output) < 1e-6 for v in vcos if 600 <= v <= 1300)
    return output


FORMULAS = {formula.__name__: formula for formula in (ecp5, ice40, gowin, xilinx7, cyclonev)}


@pytest.mark.parametrize("name", builtin_boards())
@pytest.mark.parametrize("wanted", [18, 33.3, 60, 133])
def test_the_primitive_makes_the_reported_clock(name, wanted):
    board = load_board(name).model_copy(update={"processor": None})
    mhz = board_clock(board, wanted).mhz
    verilog = wrapper_files("net", board, mhz)["board/net_board.v"].decode()
    found = re.findall(r"\.(\w+)\((?:\d'd|\")?([\d.]+)(?: MHz)?\"?\)", verilog)
    parameters = {key: float(value) for key, value in found}
    made = FORMULAS[board.family](board.clock.oscillator_mhz, parameters)
    assert made == pytest.approx(mhz, abs=1e-6)
    assert mhz == pytest.approx(wanted, rel=0.02)


def test_default_clocks(caplog):
    assert {name: achieved_mhz(board, None) for name, board in builtin_boards().items()} == {
        "ulx3s-85f": 80,
        "orangecrab-25f": 80,
        "icebreaker": 24,
        "tangnano-20k": pytest.approx(27 * 13 / 7),
        "arty-a7-100": 100,
        "pynq-z2": 100,
        "de10-nano": 100,
    }
    assert not caplog.records


def test_a_near_clock_is_taken_from_above_and_announced(caplog):
    assert achieved_mhz(load_board("icebreaker"), 24.1) == 24.375
    assert "runs at 24.375 MHz" in caplog.text


def test_the_oscillator_itself_needs_no_pll():
    verilog = wrapper_files("net", load_board("icebreaker"), 12)["board/net_board.v"]
    assert b"assign clk = oscillator;" in verilog and b"SB_PLL" not in verilog


@pytest.mark.parametrize(
    ("name", "wanted", "advice"),
    [
        ("icebreaker", 14, "--clock 12 or --clock 16.125."),
        ("icebreaker", 5, "--clock 12."),
        ("ulx3s-85f", 80e6, "--clock 400."),
        ("tangnano-20k", 28.5, "--clock 27 or --clock 30."),
    ],
)
def test_an_unreachable_clock_is_refused_with_the_nearest(name, wanted, advice):
    with pytest.raises(InputError, match=re.escape(f"The nearest possible is {advice}")):
        board_clock(load_board(name), wanted)


def test_a_part_with_another_pll_runs_only_from_its_oscillator():
    board = load_board("tangnano-20k").model_copy(update={"device": "GW1NSR-LV4CQN48PC6/I5"})
    assert board_clock(board, 27).pll is None
    with pytest.raises(InputError, match="no PLL setting"):
        board_clock(board, 54)
