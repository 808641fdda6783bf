"""Reads a routed design: its delays from nextpnr's SDF file, and the rest from its netlist.

All times are in picoseconds.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from .legality import check_route

Pin = tuple[str, str]
"""A cell's name and one of its ports. A model of a block may add ports that lie inside it."""


class Arc(NamedTuple):
    """The shortest and longest delay between two ports. One from a clock starts a path."""

    source: str
    sink: str
    early: float
    late: float


class Check(NamedTuple):
    """`port` must be steady from `setup` before the edge of `clock` until `hold` after it."""

    port: str
    clock: str
    setup: float
    hold: float


class Wire(NamedTuple):
    source: Pin
    sink: Pin
    early: float
    late: float


@dataclass
class Cell:
    """`inputs` and `outputs` are the ports that have a wire."""

    kind: str
    parameters: dict[str, str] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    arcs: list[Arc] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)


@dataclass
class Routed:
    """`nets` names the net that each output drives."""

    cells: dict[str, Cell]
    wires: list[Wire]
    nets: dict[Pin, str] = field(default_factory=dict)


_TIMES = r"\(([^:()]+):[^:()]+:([^:()]+)\) \(([^:()]+):[^:()]+:([^:()]+)\)\)$"
_ENTRY = re.compile(r" *\((INSTANCE|INTERCONNECT|IOPATH|SETUPHOLD \(posedge) (.*)")
_DELAY = re.compile(rf"(.*) {_TIMES}")
_CHECK = re.compile(rf"(\S+)\) \(\w+ (\S+)\) {_TIMES}")


def read_routed(sdf: Path, netlist: Path) -> Routed:
    design = _read_netlist(netlist)
    instance = ""
    with sdf.open(encoding="utf-8") as lines:
        for entry in filter(None, map(_ENTRY.match, lines)):
            keyword, text = entry[1], re.sub(r"\\([$\\\[\]:])", r"\1", entry[2])
            if keyword == "INSTANCE":
                instance = text[:-1]
            elif keyword == "INTERCONNECT":
                ends, early, late = _delay(text)
                design.wires.append(Wire(*_ends(ends, design.cells), early, late))
            elif keyword == "IOPATH":
                ends, early, late = _delay(text)
                source, sink = ends.split()
                design.cells[instance].arcs.append(Arc(source, sink, early, late))
            else:
                port, clock, _, setup, _, hold = _CHECK.findall(text)[0]
                design.cells[instance].checks.append(Check(port, clock, float(setup), float(hold)))
    for name, port in dict.fromkeys(wire.source for wire in design.wires):
        design.cells[name].outputs.append(port)
    for name, port in (wire.sink for wire in design.wires):
        design.cells[name].inputs.append(port)
    return design


def _delay(text: str) -> tuple[str, float, float]:
    ends, *times = _DELAY.findall(text)[0]
    return ends, min(map(float, times)), max(map(float, times))


def _ends(text: str, cells: dict[str, Cell]) -> tuple[Pin, Pin]:
    """Yosys names some cells after a file's path, which may hold spaces and slashes."""
    for space in re.finditer(" ", text):
        driver, _, output = text[: space.start()].rpartition("/")
        reader, _, port = text[space.end() :].rpartition("/")
        if driver in cells and reader in cells:
            return (driver, output), (reader, port)
    raise KeyError(text)


def _read_netlist(path: Path) -> Routed:
    module: dict[str, Any]
    [module] = json.loads(path.read_bytes())["modules"].values()
    if module.get("settings", {}).get("arch.name") == "ecp5":
        check_route(module)
    names = {
        bit: name if len(net["bits"]) == 1 else f"{name}[{index}]"
        for name, net in module["netnames"].items()
        for index, bit in enumerate(net["bits"])
    }
    design = Routed({}, [])
    for name, cell in module["cells"].items():
        design.cells[name] = Cell(cell["type"], cell["parameters"])
        for port, bits in cell["connections"].items():
            if cell["port_directions"][port] == "output":
                for index, bit in enumerate(bits):
                    if bit in names:
                        design.nets[name, f"{port}[{index}]" if bits[1:] else port] = names[bit]
    return design
