"""Changes the top module of a Yosys JSON netlist in place."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

Net = Any
"""A net's number, or a constant: "0", "1" or "x"."""
Cell = dict[str, Any]


class Editor:
    """Only `add` takes ports of several bits, as lists. `finish` must follow the last change.

    `drivers` gives the cell that drives each net, and `readers` the cells and ports that read it.
    """

    def __init__(self, module: dict[str, Any]) -> None:
        self._module = module
        self.cells: dict[str, Cell] = module["cells"]
        self.drivers: dict[Net, str] = {}
        self.readers: dict[Net, set[tuple[str, str]]] = defaultdict(set)
        for name in self.cells:
            self._enter(name)
        for port, pins in module["ports"].items():
            for net in pins["bits"]:
                self.readers[net].add(("", port))
        nets = [net for wire in module["netnames"].values() for net in wire["bits"]]
        self._numbers = itertools.count(max((n for n in nets if isinstance(n, int)), default=1) + 1)

    def of_type(self, kind: str) -> list[str]:
        return [name for name, cell in self.cells.items() if cell["type"] == kind]

    def kind(self, name: str) -> str:
        """Empty for "", which stands for the module's own ports."""
        return self.cells[name]["type"] if name else ""

    def net(self, name: str, port: str, default: Net = None) -> Net:
        return (self.cells[name]["connections"].get(port) or [default])[0]

    def new_net(self) -> int:
        self.annotate(net := next(self._numbers), {})
        return net

    def annotate(self, net: int, attributes: Mapping[str, str]) -> None:
        wire = {"hide_name": 1, "bits": [net], "attributes": dict(attributes)}
        self._module["netnames"][f"$net{net}"] = wire

    def add(
        self,
        name: str,
        kind: str,
        parameters: Mapping[str, str],
        inputs: Mapping[str, Net],
        outputs: Mapping[str, Net],
    ) -> None:
        self.cells[name] = {
            "hide_name": int(name.startswith("$")),
            "type": kind,
            "parameters": dict(parameters),
            "attributes": {},
            "port_directions": dict.fromkeys(inputs, "input") | dict.fromkeys(outputs, "output"),
            "connections": {
                port: net if isinstance(net, list) else [net]
                for port, net in {**inputs, **outputs}.items()
            },
        }
        self._enter(name)

    def remove(self, name: str) -> None:
        cell = self.cells.pop(name)
        for port, nets in cell["connections"].items():
            for net in nets:
                self.readers[net].discard((name, port))
                if self.drivers.get(net) == name:
                    del self.drivers[net]

    def connect(self, name: str, port: str, net: Net) -> None:
        """`port` is an input."""
        self.readers[self.net(name, port)].discard((name, port))
        self.readers[net].add((name, port))
        self.cells[name]["connections"][port] = [net]
        self.cells[name]["port_directions"][port] = "input"

    def disconnect(self, name: str, port: str) -> None:
        net = self.net(name, port)
        self.readers[net].discard((name, port))
        if self.cells[name]["port_directions"][port] == "output":
            del self.drivers[net]
        del self.cells[name]["connections"][port], self.cells[name]["port_directions"][port]

    def replace(self, name: str, port: str, old: Net, new: Net) -> None:
        """`port` is an input, which may have several bits."""
        bits = self.cells[name]["connections"][port]
        bits[:] = [new if bit == old else bit for bit in bits]
        self.readers[old].discard((name, port))
        self.readers[new].add((name, port))

    def merge(self, net: Net, into: Net) -> None:
        """The readers of `net`, which are all cells, read `into` instead."""
        for name, port in list(self.readers[net]):
            self.replace(name, port, net, into)

    def finish(self) -> None:
        """Takes the nets that have gone out of the named wires."""
        for wire in self._module["netnames"].values():
            wire["bits"] = [
                net if net in self.drivers or self.readers.get(net) or isinstance(net, str) else "x"
                for net in wire["bits"]
            ]

    def drop_sources(self) -> None:
        """Where each wire comes from makes up much of a netlist, and nextpnr would copy it."""
        for wire in self._module["netnames"].values():
            for key in "src", "hdlname", "unused_bits", "force_downto":
                wire["attributes"].pop(key, None)

    def _enter(self, name: str) -> None:
        cell = self.cells[name]
        for port, way in cell.get("port_directions", {}).items():
            for net in cell["connections"].get(port, ()):
                if way == "output":
                    self.drivers[net] = name
                else:
                    self.readers[net].add((name, port))
