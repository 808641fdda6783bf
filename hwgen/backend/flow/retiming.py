"""Moves flip-flops into the ECP5's DSP blocks and block RAMs, whose registers Yosys leaves unused.

Every signal outside the blocks keeps its value in every cycle, once the first clock edges have
replaced what the registers held at power-up. A block RAM then answers in 1 ns instead of 5.8, and a
multiplier has its cycle to itself.
"""

from __future__ import annotations

import itertools
import re
from functools import cache

from .editing import Cell, Editor, Net

_FLIP_FLOP, _LUT = "TRELLIS_FF", "LUT4"
_PLAIN = {"CEMUX": "1 ", "CLKMUX": "CLK", "GSR": "DISABLED", "LSRMUX": "LSR", "REGSET": "RESET"}
_OPERANDS = [f"{operand}{bit}" for operand in "AB" for bit in range(18)]
# What a flip-flop takes in when its data is on the LUT's input C and its reset on D.
_RESET_TABLES = {"RESET": f"{0x00F0:016b}", "SET": f"{0xFFF0:016b}"}


def move_registers_into_blocks(netlist: Editor) -> None:
    """A flip-flop between the two kinds of block goes to the RAM, where it saves more."""
    for name in netlist.of_type("DP16KD"):
        wide = int(netlist.cells[name]["parameters"]["DATA_WIDTH_A"], 2) == 36
        for sides in ["AB"] if wide else ["A", "B"]:
            _register_read(netlist, name, sides)
    for name in netlist.of_type("MULT18X18D"):
        if not netlist.cells[name]["parameters"]:  # as Yosys makes it of a `*`
            _register_product(netlist, name)
            _register_operands(netlist, name)


def answers_late(cell: Cell) -> bool:
    """Whether it is a block RAM without its output register."""
    return cell.get("type") == "DP16KD" and "OUTREG" not in cell["parameters"].values()


def _register_read(netlist: Editor, name: str, sides: str) -> None:
    """`sides` are the ports that carry one word. The last of them has the clock and the address."""
    parameters, side = netlist.cells[name]["parameters"], sides[-1]
    clock = netlist.net(name, f"CLK{side}")
    # The output register would share the read's reset, and on some devices its enable.
    if (
        parameters.get(f"REGMODE_{side}", "NOREG") != "NOREG"
        or parameters.get(f"CLK{side}MUX") == "INV"
        or netlist.net(name, f"CE{side}") != "1"
        or netlist.net(name, f"RST{side}") != "0"
    ):
        return
    if _absorb(netlist, _outputs(netlist, name, rf"DO[{sides}]\d+"), clock, levels=2):
        for each in sides:
            parameters[f"REGMODE_{each}"] = "OUTREG"
            netlist.connect(name, f"OCE{each}", "1")


def _register_product(netlist: Editor, name: str) -> None:
    product = _outputs(netlist, name, r"P\d+")
    readers = sorted(reader for net in product for reader, _ in netlist.readers[net])
    clock = netlist.net(readers[0], "CLK") if readers and readers[0] else None
    if _absorb(netlist, product, clock, levels=0):
        _use_registers(netlist, name, clock, "OUTPUT")


def _register_operands(netlist: Editor, name: str) -> None:
    """Both or neither, since nextpnr has no delays for one alone."""
    nets = {port: netlist.net(name, port) for port in _OPERANDS}
    sources = {p: netlist.drivers.get(net, "") for p, net in nets.items() if isinstance(net, int)}
    if not sources or not all(netlist.kind(source) == _FLIP_FLOP for source in sources.values()):
        return
    clock = netlist.net(name, "CLK0") or netlist.net(min(sources.values()), "CLK")
    for source in sources.values():
        from_ram = netlist.cells.get(netlist.drivers.get(netlist.net(source, "DI"), ""), {})
        if not _loads_every_cycle(netlist, source, clock) or _reset(netlist, source) is not None:
            return
        if answers_late(from_ram):
            return  # that path has no time to spare for the way to the block
    for port, source in sources.items():
        netlist.connect(name, port, netlist.net(source, "DI"))
    for source in set(sources.values()):
        if not netlist.readers[netlist.net(source, "Q")]:
            netlist.remove(source)
    _use_registers(netlist, name, clock, "INPUTA", "INPUTB")


def _use_registers(netlist: Editor, name: str, clock: Net, *stages: str) -> None:
    netlist.cells[name]["parameters"].update({f"REG_{stage}_CLK": "CLK0" for stage in stages})
    for port, net in {"CLK0": clock, "CE0": "1", "RST0": "0"}.items():
        netlist.connect(name, port, net)


def _absorb(netlist: Editor, outputs: list[Net], clock: Net, levels: int) -> bool:
    """Removes the flip-flops in which all ways from `outputs` end, or else changes nothing.

    Up to so many `levels` of LUTs may lie between, such as those that pick a bank or mask padding.
    They then work a cycle later, so their other inputs are delayed, as is a synchronous reset.
    """
    luts, ends, nets, inner = set(), set(), set(outputs), set(outputs)
    for level in range(levels + 1):
        readers = {reader for net in nets for reader in netlist.readers[net]}
        following = {name for name, _ in readers if level < levels and netlist.kind(name) == _LUT}
        for name, port in readers:
            if name not in following:
                if port != "DI" or not _loads_every_cycle(netlist, name, clock):
                    return False
                ends.add(name)
        nets = {netlist.net(name, "Z") for name in following}
        luts |= following
        inner |= nets
    if not ends or any(_reset(netlist, name) in inner for name in ends):
        return False

    @cache
    def delayed(net: Net) -> Net:
        if net in inner or isinstance(net, str):
            return net
        later, inputs = netlist.new_net(), {"CLK": clock, "DI": net, "LSR": "0"}
        netlist.add(f"$delay{later}", _FLIP_FLOP, _PLAIN, inputs, {"Q": later})
        return later

    for name, port in itertools.product(sorted(luts), "ABCD"):
        netlist.connect(name, port, delayed(netlist.net(name, port, "0")))
    merges = []
    for name in sorted(ends):
        data, held, reset = netlist.net(name, "DI"), netlist.net(name, "Q"), _reset(netlist, name)
        table = {"INIT": _RESET_TABLES[netlist.cells[name]["parameters"]["REGSET"]]}
        netlist.remove(name)
        if reset is None:
            merges.append((held, data))
        else:
            inputs = {"A": "0", "B": "0", "C": data, "D": delayed(reset)}
            netlist.add(name, _LUT, table, inputs, {"Z": held})
    for held, data in merges:
        netlist.merge(held, into=data)
    return True


def _outputs(netlist: Editor, name: str, pattern: str) -> list[Net]:
    ports = netlist.cells[name]["connections"]
    return [netlist.net(name, port) for port in ports if re.fullmatch(pattern, port)]


def _loads_every_cycle(netlist: Editor, name: str, clock: Net) -> bool:
    """Whether it is a flip-flop on the rising edge, without an enable, that only cells read."""
    if netlist.kind(name) != _FLIP_FLOP or netlist.net(name, "CLK") != clock:
        return False
    found = {key: value.strip() for key, value in netlist.cells[name]["parameters"].items()}
    wanted = {"CEMUX": "1", "CLKMUX": "CLK", "LSRMUX": "LSR", "SRMODE": "LSR_OVER_CE"}
    found = wanted | found  # these are the defaults
    starts_low = found["REGSET"] == "RESET" or _reset(netlist, name) is not None
    inner = all(reader for reader, _ in netlist.readers[netlist.net(name, "Q")])
    return starts_low and inner and all(found.get(key) == value for key, value in wanted.items())


def _reset(netlist: Editor, name: str) -> Net:
    net = netlist.net(name, "LSR", "0")
    return None if net == "0" else net
