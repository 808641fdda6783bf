"""Two small netlists that nextpnr works on before hwgen places an ECP5 design, and their results.

One shows where the device has its blocks and the board its pins. The other has the carry chains and
LUT RAMs, whose cells must be cut into one for each site before they can be given sites.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .editing import Cell, Editor, Net
from .errors import FlowError

Json = dict[str, Any]
Place = tuple[int, int]

_WIDE_CELLS = ("CCU2C", "TRELLIS_DPR16X4")
_DOT = "<dot>"  # nextpnr takes quadratic time if many names have the same text after a dot
_CONSTANTS = {"$PACKER_GND_NET": "0", "$PACKER_VCC_NET": "1"}
_NEEDS_WIRE = re.compile(r"MULT18X18D\.(CE|RST|SOURCE|SIGNED)|TRELLIS_FF\.DI")
TIMED_AS_FIRST = "hwgen_timed_as_first"
# The last column and row of logic, by thousands of LUTs. The first of each is number 2.
_LAST_TILES = {"25": (70, 48), "45": (88, 69), "85": (124, 93)}


class Device(NamedTuple):
    """Logic lies in `columns` and `rows`. `sites` are by type of block, and `pins` by net."""

    columns: range
    rows: list[int]
    sites: dict[str, list[str]]
    pins: dict[Net, Place]
    database: str = ""
    """The name of nextpnr's file that describes it."""


def device_probe(counts: Mapping[str, int], ports: Json) -> Json:
    """Nothing but so many blocks of each type, and the ports."""
    cells = {
        f"{kind}_{index}": {"type": kind, "connections": {}}
        for kind, count in counts.items()
        for index in range(count)
    }
    return _netlist({"cells": cells, "ports": ports})


def read_device(placed: Json, kinds: Iterable[str], ports: Json) -> Device:
    [module] = placed["modules"].values()
    site = {name: cell["attributes"]["NEXTPNR_BEL"] for name, cell in module["cells"].items()}
    sites = {
        kind: sorted(site[name] for name, cell in module["cells"].items() if cell["type"] == kind)
        for kind in kinds
    }
    pins = {}
    for port, wire in ports.items():
        for index, net in enumerate(wire["bits"], wire.get("offset", 0)):
            if found := site.get(f"{port}[{index}]$tr_io") or site.get(f"{port}$tr_io"):
                pins[net] = place_of(found)
    size = module["settings"]["arch.type"][-3:-1].replace("12", "25")  # which are the same chip
    last_column, last_row = _LAST_TILES[size]
    taken = {place_of(name)[1] for of_kind in sites.values() for name in of_kind}
    rows = [row for row in range(2, last_row + 1) if row not in taken]
    return Device(range(2, last_column + 1), rows, sites, pins, f"chipdb-{size}k.bin")


def place_of(site: str) -> Place:
    x, y, *_ = map(int, re.findall(r"\d+", site))
    return x, y


def wide_cells(netlist: Editor) -> Json:
    """Each net has its number as its name. A LUT stands for the other readers of a carry."""
    wide = (name for kind in _WIDE_CELLS for name in netlist.of_type(kind))
    cells = {name.replace(".", _DOT): netlist.cells[name] for name in wide}
    nets = {net for cell in cells.values() for bits in cell["connections"].values() for net in bits}
    for name in netlist.of_type("CCU2C"):
        carry = netlist.net(name, "COUT")
        if any(port != "CIN" for _, port in netlist.readers[carry]):
            ports = {"port_directions": {"A": "input"}, "connections": {"A": [carry]}}
            cells[f"$reader{carry}"] = {"type": "LUT4", **ports}
    names = {str(net): {"bits": [net]} for net in sorted(n for n in nets if isinstance(n, int))}
    return _netlist({"cells": cells, "netnames": names})


def cut_wide_cells(netlist: Editor, packed: Json) -> None:
    """Replaces them by what nextpnr has made of `wide_cells`."""
    [module] = packed["modules"].values()
    nets: dict[int, Net] = {
        wire["bits"][0]: int(name) if name.isdigit() else _CONSTANTS.get(name) or netlist.new_net()
        for name, wire in module["netnames"].items()
    }
    driven = list(netlist.drivers)
    for name in [name for kind in _WIDE_CELLS for name in netlist.of_type(kind)]:
        netlist.remove(name)
    for name, cell in module["cells"].items():
        if "MODE" in cell["parameters"] or cell["type"] == "TRELLIS_RAMW":
            inputs, outputs = (_ports(cell, way, nets) for way in ("input", "output"))
            parameters = cell["parameters"]
            if parameters.get("MODE") == "CCU2" and inputs.get("A") in ("0", "1"):
                # A chain's first carry, which would otherwise be a wire to all parts of the chip.
                table = parameters["INITVAL"][inputs.pop("A") == "0" :: 2]
                parameters = parameters | {"INITVAL": "".join(bit * 2 for bit in table)}
            netlist.add(name.replace(_DOT, "."), cell["type"], parameters, inputs, outputs)
    if any(netlist.readers[net] and net not in netlist.drivers for net in driven):
        raise FlowError("This nextpnr packs carry chains in an unknown way. Use version 0.11.")
    _drop_unread_ends(netlist)


def drive_constants(netlist: Editor) -> None:
    """Gives a LUT to each constant that needs wires, so that it is routed with the other nets."""
    for value in "01":
        net = netlist.new_net()
        for name, port in sorted(netlist.readers[value]):
            cell = netlist.cells.get(name, {"type": "", "parameters": {}})
            is_ram = cell["type"] == "TRELLIS_RAMW" or cell["parameters"].get("MODE") == "DPRAM"
            if is_ram or _NEEDS_WIRE.match(f"{cell['type']}.{port}"):
                netlist.connect(name, port, net)
        if netlist.readers[net]:
            inputs = dict.fromkeys("ABCD", "0")
            netlist.add(f"$constant{value}", "LUT4", {"INIT": value * 16}, inputs, {"Z": net})


def mark_carry_slices(netlist: Editor) -> None:
    """Shows nextpnr which cells of the placed carry chains are the second of their slice.

    It gives those a slice's first delay once more, unless it has tied the two itself. It does that
    for a PFUMX, the multiplexer that every slice has behind its LUTs. One that nothing reads leaves
    the bitstream as it is, but needs the first flip-flop's input M to be free.
    """
    cells = netlist.cells.items()
    at = {site: name for name, cell in cells if (site := cell["attributes"].get("BEL"))}
    for site, second in at.items():
        if site.endswith(".K1") and netlist.cells[second]["parameters"].get("MODE") == "CCU2":
            sums = {"BLUT": netlist.net(at[f"{site[:-1]}0"], "F"), "ALUT": netlist.net(second, "F")}
            flip_flop = at.get(f"{site[:-2]}FF0")
            if all(sums.values()) and not (flip_flop and netlist.net(flip_flop, "M")):
                netlist.add(f"$slice{second}", "PFUMX", {}, sums | {"C0": []}, {"Z": []})
            else:
                netlist.cells[second]["attributes"][TIMED_AS_FIRST] = "1"


def _drop_unread_ends(netlist: Editor) -> None:
    """nextpnr spends a slice on bringing out a chain's last carry, even if nothing reads it."""
    for last in netlist.of_type("TRELLIS_COMB"):
        if last.startswith("$nextpnr_") and last.endswith("1") and not netlist.net(last, "FCO"):
            first = netlist.drivers[netlist.net(last, "FCI")]
            if not netlist.readers[netlist.net(first, "F")]:
                netlist.disconnect(netlist.drivers[netlist.net(first, "FCI")], "FCO")
                netlist.remove(first)
                netlist.remove(last)


def _ports(cell: Cell, way: str, nets: Mapping[int, Net]) -> dict[str, Net]:
    ways, connections = cell["port_directions"], cell["connections"]
    return {port: nets[bits[0]] for port, bits in connections.items() if bits and ways[port] == way}


def _netlist(module: Json) -> Json:
    return {"modules": {"probe": {"attributes": {"top": 1}, **module}}}
