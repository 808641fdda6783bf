"""The delays that nextpnr 0.11 leaves out or fills with a placeholder, for each family.

A model rewrites the arcs and checks of one cell. It may name points inside the cell as if they
were ports: a register there is a check at one point, and an arc from the clock to the next.
Ports that a model leaves without a delay make the design fail, if they carry a signal.

Times are in picoseconds, for the slowest corner.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .routed import Arc, Cell, Check, Routed

Model = Callable[[Cell], None]


@dataclass(frozen=True)
class Delays:
    """`models` gives the model for each pattern of cell types. Other cells lose their delays.

    `exempt` matches the ports that need none. Wires take `wire_factor` times nextpnr's delay.
    """

    models: Callable[[Routed], Mapping[str, Model]]
    exempt: str
    wire_factor: float = 1

    def correct(self, design: Routed) -> None:
        models = self.models(design)
        chosen = {
            kind: next((m for key, m in models.items() if re.fullmatch(key, kind)), _unknown)
            for kind in {cell.kind for cell in design.cells.values()}
        }
        for cell in design.cells.values():
            chosen[cell.kind](cell)
        if self.wire_factor != 1:
            design.wires = [w._replace(late=w.late * self.wire_factor) for w in design.wires]


def _trusted(cell: Cell) -> None:
    """nextpnr has the device's own figures."""


def _unknown(cell: Cell) -> None:
    cell.arcs, cell.checks = [], []


def _matching(ports: list[str], pattern: str) -> list[str]:
    return [port for port in ports if re.fullmatch(pattern, port)]


def _number(cell: Cell, parameter: str) -> int:
    return int(cell.parameters.get(parameter, "0"), 2)


# iCE40, from IceStorm's timings_up5k.txt. No iCE40 is slower, and only that kind has DSP blocks.
# Each figure is the worst over the bits of a port, and over the modes of SB_MAC16 that have it.
_ICE40_SET_RESET_SETUP = 529
_ICE40_PIN_OUTPUT, _ICE40_PIN_SETUP = 1005, 203
_ICE40_RAM = {  # setup, hold
    "RADDR": (384, 105),
    "RCLKE": (503, 99),
    "RE": (185, 158),
    "WADDR": (423, 66),
    "WCLKE": (503, 51),
    "WDATA": (304, 66),
    "WE": (251, 92),
    "MASK": (516, 0),
}
_SPRAM_SETUP, _SPRAM_HOLD = 305, 157
_MAC_PRODUCT_8, _MAC_PRODUCT_16 = 5959, 9050  # MUL_*_BYPASS, from B to O
_MAC_PRODUCT_SETUP = 6504  # MAC_U_16X16_BYPASS, from B to the accumulator
_MAC_SUM, _MAC_SUM_SETUP = 5263, 2761  # ADS_ and ACC_U_32P32_BYPASS, from B
_MAC_PRODUCT_AND_SUM = 11232 + _MAC_SUM - 4098  # from B to CO, and by how much O follows CO
_MAC_INNER_START = 4867 - 4124  # how much later CO is from an input's register than from its pin
_MAC_CLOCK_TO_OUTPUT, _MAC_SHORTEST = 2120, 1004
_MAC_INPUT_SETUP, _MAC_RESET_SETUP, _MAC_HOLD = 431, 1125, 344


def _ice40_logic(cell: Cell) -> None:
    cell.checks = [
        check._replace(setup=_ICE40_SET_RESET_SETUP) if check.port == "SR" else check
        for check in cell.checks
    ]


def _ice40_pin(cell: Cell) -> None:
    """nextpnr has placeholders for the registers in an I/O cell."""
    cell.arcs = [arc._replace(late=_ICE40_PIN_OUTPUT) for arc in cell.arcs]
    cell.checks = [check._replace(setup=_ICE40_PIN_SETUP) for check in cell.checks]


def _ice40_ram(cell: Cell) -> None:
    cell.checks = [
        Check(check.port, check.clock, *_ICE40_RAM[check.port.partition("_")[0]])
        for check in cell.checks
    ]


def _ice40_spram(cell: Cell) -> None:
    ports = _matching(cell.inputs, r"(ADDRESS|DATAIN|MASKWREN)_\d+|WREN|CHIPSELECT")
    cell.checks = [Check(port, "CLOCK", _SPRAM_SETUP, _SPRAM_HOLD) for port in ports]


def _ice40_dsp(cell: Cell) -> None:
    """IceStorm has few of the modes that Yosys uses, so a part of a path counts as all of it.

    A path into a register within the multiplier counts as one into the accumulator, and a path out
    of it as one from the operands' registers.
    """
    arcs: list[Arc] = []
    checks = [Check(port, "CLK", _MAC_INPUT_SETUP, _MAC_HOLD) for port in _mac_holds(cell)]
    for port in _matching(cell.inputs, "[IO]RST(TOP|BOT)"):
        checks.append(Check(port, "CLK", _MAC_RESET_SETUP, _MAC_HOLD))

    def stage(sources: list[str], sink: str, setup: float, registered: bool) -> None:
        if registered:
            checks.extend(Check(source, "CLK", setup, _MAC_HOLD) for source in sources)
            arcs.append(Arc("CLK", sink, _MAC_INNER_START, _MAC_INNER_START))
        else:
            arcs.extend(Arc(source, sink, 0, 0) for source in sources)

    for operand, sink in {"A": "factors", "B": "factors", "C": "addends", "D": "addends"}.items():
        ports = _matching(cell.inputs, rf"{operand}_\d+")
        stage(ports, sink, _MAC_INPUT_SETUP, bool(_number(cell, f"{operand}_REG")))
    controls = _matching(cell.inputs, "(OLOAD|ADDSUB)(TOP|BOT)|CI|ACCUMCI|SIGNEXTIN")
    stage(controls, "addends", 0, False)
    stage([], "addends", 0, True)  # the accumulator

    halves = ("BOT", "TOP")
    partial = [_number(cell, f"{half}_8x8_MULT_REG") for half in halves]
    partial.append(_number(cell, "PIPELINE_16x16_MULT_REG1"))
    whole = _number(cell, "PIPELINE_16x16_MULT_REG2")
    outputs = [_number(cell, f"{half}OUTPUT_SELECT") for half in halves]
    added = [_number(cell, f"{half}ADDSUB_LOWERINPUT") for half in halves]
    only_whole = 2 not in outputs and (min(outputs) > 1 or set(added) == {2})
    if any(partial) or whole:
        stage(["factors"], "product", _MAC_PRODUCT_SETUP, True)
    if not (whole and only_whole) and not (all(partial) and 0 not in added):
        stage(["factors"], "product", 0, False)
    if 1 in outputs or 0 in [_number(cell, f"{half}ADDSUB_UPPERINPUT") for half in halves]:
        checks.append(Check("product", "CLK", _MAC_PRODUCT_SETUP, _MAC_HOLD))
        checks.append(Check("addends", "CLK", _MAC_SUM_SETUP, _MAC_HOLD))

    by_selection = [
        {"product": _MAC_PRODUCT_AND_SUM, "addends": _MAC_SUM},
        {"CLK": _MAC_CLOCK_TO_OUTPUT},
        {"product": _MAC_PRODUCT_8},
        {"CLK": _MAC_CLOCK_TO_OUTPUT} if whole else {"product": _MAC_PRODUCT_16},
    ]
    for port in cell.outputs:
        selection = outputs[int(port[2:]) // 16] if port.startswith("O_") else 0
        for source, late in by_selection[selection].items():
            arcs.append(Arc(source, port, _MAC_SHORTEST, late))
    cell.arcs, cell.checks = arcs, checks


def _mac_holds(cell: Cell) -> list[str]:
    return _matching(cell.inputs, "[A-D]HOLD|OHOLD(TOP|BOT)")


ICE40 = Delays(
    lambda design: {
        "ICESTORM_LC": _ice40_logic,
        "ICESTORM_RAM": _ice40_ram,
        "ICESTORM_SPRAM": _ice40_spram,
        "ICESTORM_DSP": _ice40_dsp,
        "SB_GB": _trusted,
        "SB_IO": _ice40_pin,
    },
    # A logic cell has no arc from an input that its outputs do not depend on.
    exempt=r"(SB_IO|ICESTORM_PLL)\..*|ICESTORM_LC\.(CIN|I|O)",
)


# Gowin, from the vendor's timing tables in Apycula 0.36, for a GW2A of speed grade C8/I7. They are
# scaled by the flip-flop's delay, which is exact for its other grades and errs late for a GW1N.
_GOWIN_FLIP_FLOP = 231
_GOWIN_LUT = {"I0": (344, 549), "I1": (364, 570), "I2": (290, 462), "I3": (232, 371)}
_GOWIN_PRODUCT = {"MULT9X9": (2210, 3640), "MULT18X18": (2210, 3640), "MULT36X36": (3429, 3780)}
_GOWIN_RAM_OUTPUT = 2260
_GOWIN_RAM = {"RESET": (438, 178), "DI": (96, 249), "AD|CE|OCE|WRE|BLKSEL": (96, 178)}
_GOWIN_LUT_RAM = (35, 38)


class _Gowin:
    def __init__(self, design: Routed) -> None:
        flip_flops = (cell for cell in design.cells.values() if cell.kind.startswith("DFF"))
        delays = (arc.late for cell in flip_flops for arc in cell.arcs if arc.source == "CLK")
        self.scale = max(delays, default=_GOWIN_FLIP_FLOP) / _GOWIN_FLIP_FLOP
        self.lut_arcs = {
            port: Arc(port, "F", early * self.scale, late * self.scale)
            for port, (early, late) in _GOWIN_LUT.items()
        }
        for cell in design.cells.values():  # which are exact, where the design has them
            if cell.kind == "LUT4":
                self.lut_arcs.update({arc.source: arc for arc in cell.arcs})

    def models(self) -> dict[str, Model]:
        return {
            "LUT[1-4]": self.lut,
            r"DFF\w*|ALU|MUX2_LUT[5-8]": _trusted,
            "RAM16SDP[124]": self.lut_ram,
            "(SP|SDP|DP|p?ROM)(X9)?B?": self.block_ram,
            "|".join(_GOWIN_PRODUCT): self.multiplier,
            "BUFG": self.buffer,
            "IOLOGIC[IO]_EMPTY": self.pin_register,
        }

    def lut(self, cell: Cell) -> None:
        """nextpnr times no LUT with under four inputs, nor one that it puts before a flip-flop."""
        cell.arcs = [self.lut_arcs[port] for port in cell.inputs if port in self.lut_arcs]

    def lut_ram(self, cell: Cell) -> None:
        setup, hold = (time * self.scale for time in _GOWIN_LUT_RAM)
        cell.checks += [Check(port, "CLK", setup, hold) for port in _matching(cell.inputs, "DI.*")]

    def block_ram(self, cell: Cell) -> None:
        """nextpnr misses a ROM, and a dual-port block's second address and output."""
        timed = {arc.sink for arc in cell.arcs} | {check.port for check in cell.checks}
        clocks = _matching(cell.inputs, "CLK[AB]?")  # all are the design's one clock
        delay = _GOWIN_RAM_OUTPUT * self.scale
        for port in set(_matching(cell.outputs, r"DO[AB]?\d+")) - timed:
            cell.arcs += [Arc(clock, port, 0, delay) for clock in clocks]
        for group, (setup, hold) in _GOWIN_RAM.items():
            for port in set(_matching(cell.inputs, rf"({group})[AB]?\d*")) - timed:
                cell.checks += [
                    Check(port, clock, setup * self.scale, hold * self.scale) for clock in clocks
                ]

    def multiplier(self, cell: Cell) -> None:
        """Yosys uses none of its registers, and the tables lack the paths between them."""
        _unknown(cell)
        if not any(_number(cell, name) for name in cell.parameters if name.endswith("REG")):
            early, late = (time * self.scale for time in _GOWIN_PRODUCT[cell.kind])
            operands = _matching(cell.inputs, r"[AB](\d+|SIGN)")
            cell.arcs = [Arc(port, "product", early, late) for port in operands]
            cell.arcs += [Arc("product", p, 0, 0) for p in _matching(cell.outputs, r"DOUT\d+")]

    def pin_register(self, cell: Cell) -> None:
        """The tables have no register of an I/O cell. It counts as no faster than a block RAM."""
        setup, hold = (time * self.scale for time in _GOWIN_RAM["RESET"])
        delay = _GOWIN_RAM_OUTPUT * self.scale
        cell.arcs = [Arc("CLK", port, 0, delay) for port in cell.outputs if "LOGICI" in cell.kind]
        cell.checks = [Check(port, "CLK", setup, hold) for port in cell.inputs if port != "CLK"]

    def buffer(self, cell: Cell) -> None:
        """It stands for a wire into the clock network, and has no delay of its own."""
        cell.arcs = [Arc("I", "O", 0, 0)]


GOWIN = Delays(
    lambda design: _Gowin(design).models(),
    exempt=r"(IBUF|OBUF|TBUF|IOBUF|rPLL)\..*|IOLOGICO_EMPTY\.Q",
    # Apycula's comparison with the vendor's tool finds nextpnr's wires 6.4% short on a GW2A.
    wire_factor=1.07,
)


# ECP5, from Project Trellis's cell timings for speed grade 6, the slowest.
_ECP5_WRITE_TO_READ = (908, 929)  # SDPRAME, from WCK to F
_ECP5_PRODUCT = 3864 + 84  # MULT18X18D: from its input registers to P, and a register's setup
_ECP5_READ = 5830  # DP16KD: from the clock to the data, without the output register
_ECP5_PRODUCT_OUTPUT = 735  # from its output register to P, by which other grades are scaled


def _ecp5_logic(cell: Cell) -> None:
    """nextpnr misses that a write to a LUT RAM changes what is read."""
    if "F1" in cell.inputs and "OFX" not in cell.outputs:  # it leads nowhere else
        cell.inputs.remove("F1")
    if "WCK" in cell.inputs:
        cell.arcs += [Arc("WCK", port, *_ECP5_WRITE_TO_READ) for port in cell.outputs]


def _ecp5_multiplier(cell: Cell) -> None:
    """nextpnr knows both input registers or none, and the output register, all on CLK0."""
    a, b, pipeline, output = (
        cell.parameters.get(f"REG_{stage}_CLK", "NONE")
        for stage in ("INPUTA", "INPUTB", "PIPELINE", "OUTPUT")
    )
    if a != b or pipeline != "NONE" or {a, output} - {"NONE", "CLK0"}:
        _unknown(cell)
    elif a == output == "CLK0":
        scale = max((arc.late for arc in cell.arcs), default=0) / _ECP5_PRODUCT_OUTPUT
        cell.arcs.append(Arc("CLK0", "product", _ECP5_PRODUCT * scale, _ECP5_PRODUCT * scale))
        cell.checks.append(Check("product", "CLK0", 0, 0))


def _ecp5_ram(cell: Cell) -> None:
    """No table has the way into the output register. It is no longer than that to the pins."""
    for side in "AB":
        clock = "CLKB" if _number(cell, "DATA_WIDTH_B") == 36 else f"CLK{side}"
        if cell.parameters.get(f"REGMODE_{side}") == "OUTREG" and clock in cell.inputs:
            cell.arcs.append(Arc(clock, f"read{side}", _ECP5_READ, _ECP5_READ))
            cell.checks.append(Check(f"read{side}", clock, 0, 0))


ECP5 = Delays(
    lambda design: {
        "TRELLIS_COMB": _ecp5_logic,
        "MULT18X18D": _ecp5_multiplier,
        "DP16KD": _ecp5_ram,
        "TRELLIS_FF|TRELLIS_RAMW|DCCA|S?IOLOGIC": _trusted,
    },
    # TRELLIS_RAMW passes a LUT RAM's write port on, of which some bits may be constant.
    exempt=r"(TRELLIS_IO|EHXPLLL)\..*|TRELLIS_RAMW\.WA?DO|S?IOLOGIC\.(IOL[DT]O|PADDI)",
)
