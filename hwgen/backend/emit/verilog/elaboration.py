"""A component and each of its parts as a netlist of its own, with the ports of its signature."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import ClockDomain, ClockSignal, Fragment, Instance, ResetSignal, Signal, Value
from amaranth.lib import wiring

from hwgen.backend.emit.verilog.netlist import Netlist, Port
from hwgen.backend.emit.verilog.statements import read


@dataclass(frozen=True, eq=False)
class Elaborated:
    """In `netlist`, each of the `parts` is an instance of the module of the same name."""

    component: wiring.Component
    ports: list[Port]
    netlist: Netlist
    parts: dict[str, "Elaborated"]


def elaborate(component: wiring.Component) -> Elaborated:
    return _convert(component, Fragment.get(component, None))[0]


def _convert(component: wiring.Component, fragment: Any) -> tuple[Elaborated, set[int]]:
    """Also gives the signals that no other module may touch."""
    parts, hidden = {}, set[int]()
    for index, (inner, name, location) in enumerate(fragment.subfragments):
        # Memories, and parts under a modifier such as ResetInserter, stay in this module.
        if type(inner) is Fragment and isinstance(inner.origins[0], wiring.Component):
            name = name or f"part{index}"
            parts[name], inside = _convert(inner.origins[0], inner)
            fragment.subfragments[index] = _instance(name, parts[name].ports), name, location
            hidden |= inside

    # With the domain declared here, even a component without registers has `clk` and `rst`.
    sync = ClockDomain("sync")
    fragment.add_domains(sync)
    ports = [Port("clk", True, sync.clk, 1), Port("rst", True, sync.rst, 1)]
    for path, member, value in component.signature.flatten(component):
        signal = Value.cast(value)
        if isinstance(signal, Signal) and len(signal):
            signal.name = "__".join(map(str, path))
            ports.append(Port(signal.name, member.flow == wiring.In, signal, member.shape))
    netlist, used = read(fragment, ports)

    if crossing := [used[key].name for key in sorted(hidden & used.keys()) if len(used[key])]:
        raise TypeError(
            f"{type(component).__name__} uses {crossing[0]} of one of its parts. "
            "Add it to that part's signature."
        )
    inside = used.keys() - {port.signal.duid for port in ports}
    return Elaborated(component, ports, netlist, parts), hidden | inside


def _instance(name: str, ports: list[Port]) -> Instance:
    connections: list[Any] = [("i", "clk", ClockSignal()), ("i", "rst", ResetSignal())]
    for port in ports[len(connections) :]:
        port.signal.name = f"{name}__{port.name}"
        connections.append(("i" if port.is_input else "o", port.name, port.signal))
    return Instance(name, *connections)
