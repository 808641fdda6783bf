"""Routes the nets between the cells that hwgen has placed on an ECP5.

nextpnr's routers stall on a full chip, or give slow wires to the paths that set the clock. Here
the nets bid for wires in rounds, and a connection bids more the longer its path has been late.
nextpnr then adds the clock and the pins, checks the whole, and states every delay.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from .editing import Cell, Editor, Net
from .fabric import Fabric
from .runner import stalled
from .search import CONNECTION, ENTRY, NET, route_nets
from .wires import Wires

_FIRST_PRESSURE, _PRESSURE_GROWTH, _MOST_PRESSURE = 0.4, 1.2, 6.0
_FIRST_TOLL, _TOLL_GROWTH = 0.05, 0.005  # by which a shared wire's price rises for good
_LEAST_WEIGHT, _URGENT_WEIGHT, _URGENCY_POWER = 0.1, 2, 6
_FIRST_BID, _BID_GROWTH, _MOST_BID, _MEMORY = 0.5, 1.3, 30, 0.97
_AIMING_ROUNDS, _AMBITION = 6, 0.97
_INSISTING_ROUNDS, _CONCESSION = 20, 1.002
# nextpnr may free a pin's last wires for a net of its own. Moving tracks would start an avalanche.
_WEAK, _LOCKED = 1, 5


class Congested(Exception):
    def __init__(self, wires: int) -> None:
        self.wires = wires


def route(netlist: Editor, database: Path, after_round: Callable[[], object] = dict) -> None:
    """Gives the nets between cells with sites their attribute ROUTING."""
    router = _Router(netlist, Fabric(database))
    router.negotiate(after_round)
    for net, routing in router.routings():
        netlist.annotate(net, {"ROUTING": routing})


class _Router:
    def __init__(self, netlist: Editor, fabric: Fabric) -> None:
        cells = netlist.cells
        sites = {name: cell["attributes"].get("BEL") for name, cell in cells.items()}
        self._wires = Wires(netlist, {name: 0 for name, site in sites.items() if site})
        self._names: list[Net] = []
        nets: list[tuple[int, ...]] = []
        connections: list[tuple[int, ...]] = []
        for net, own in itertools.groupby(self._wires.links, lambda link: link[0]):
            driver, first, root = netlist.drivers[net], len(connections), len(nets)
            for _, reader, port in own:
                pin = fabric.pin(sites[reader], port)
                connections.append((pin, _swaps(cells[reader]), 0, -1, 0))
            pin = fabric.pin(sites[driver], _output(cells[driver], net))
            nets.append((pin, first, len(connections), root, root + 1))
            self._names.append(net)
        self._nets, self._connections = np.array(nets, NET), np.array(connections, CONNECTION)
        self._trees = np.zeros(len(nets), ENTRY)
        self._trees["node"] = self._nets["pin"]
        self._fabric, self._graph, self._searches = fabric, fabric.graph(), 0

    def negotiate(self, after_round: Callable[[], object]) -> None:
        """Aims a little below the period of the first rounds, and then concedes until it is met."""
        connections, nodes = self._connections, self._graph.nodes
        paths = self._estimate()
        goal, pressure, bids = paths.max(), _FIRST_PRESSURE, np.zeros(len(paths))
        counts: list[int] = []
        period, best = np.inf, (self._trees, self._nets, connections)
        while period > goal:
            late = paths > goal
            raised = np.minimum((bids + _FIRST_BID) * _BID_GROWTH, _MOST_BID)
            bids = np.where(late, raised, _MEMORY * bids)
            urgency = _URGENT_WEIGHT * np.minimum(paths / goal, 1) ** _URGENCY_POWER
            weights = np.maximum(_LEAST_WEIGHT + urgency + bids, _MEMORY * connections["weight"])
            connections["weight"], connections["renew"] = weights, late
            shared, paths = self._round(pressure)
            toll = _FIRST_TOLL + _TOLL_GROWTH * len(counts)
            nodes["price"][shared] += toll * (nodes["users"][shared] - 1)
            pressure = min(pressure * _PRESSURE_GROWTH, _MOST_PRESSURE)
            after_round()
            counts.append(len(shared))
            if len(counts) <= _AIMING_ROUNDS:
                goal = min(goal, _AMBITION * paths.max())
            elif len(counts) > _INSISTING_ROUNDS:
                goal *= _CONCESSION
            if not len(shared) and paths.max() < period:
                period, best = paths.max(), (self._trees, self._nets.copy(), connections.copy())
            if wires := stalled(counts):
                raise Congested(wires)
        self._trees, self._nets, self._connections = best

    def routings(self) -> Iterator[tuple[Net, str]]:
        """In nextpnr's form: a wire or else a switch, and how firmly it is bound, and so on."""
        switches = self._fabric.switch_names(self._trees["switch"])
        holds = np.where(self._graph.nodes["kind"][self._trees["node"]], _LOCKED, _WEAK).tolist()
        steps = [f";;{switch};{hold}" for switch, hold in zip(switches, holds, strict=True)]
        for name, (pin, _, _, root, end) in zip(self._names, self._nets.tolist(), strict=True):
            yield name, "".join([f"{self._fabric.wire_name(pin)};;{_WEAK}", *steps[root + 1 : end]])

    def _estimate(self) -> np.ndarray:
        nets, nodes = self._nets, self._graph.nodes
        drivers = nodes[np.repeat(nets["pin"], nets["last"] - nets["first"])]
        readers = nodes[self._connections["pin"]]
        lengths = abs(drivers["x"] - readers["x"]) + abs(drivers["y"] - readers["y"])
        return self._wires.longest_paths(self._wires.delays(lengths))

    def _round(self, pressure: float) -> tuple[np.ndarray, np.ndarray]:
        """Gives the wires that several nets use, and the longest path through each connection."""
        self._trees, self._searches = route_nets(
            self._graph, self._nets, self._connections, self._trees, pressure, self._searches
        )
        used, delays = self._trees["node"], self._trees["delay"][self._connections["entry"]]
        shared = np.unique(used[self._graph.nodes["users"][used] > 1])
        return shared, self._wires.longest_paths(delays)


def _output(cell: Cell, net: Net) -> str:
    ports, ways = cell["connections"].items(), cell["port_directions"]
    return next(port for port, nets in ports if nets == [net] and ways[port] == "output")


def _swaps(cell: Cell) -> int:
    """An adder's carry depends on A and B alone, and a LUT RAM's inputs cannot be swapped."""
    return 2 if cell["type"] == "LUT4" else int(cell["parameters"].get("MODE") == "CCU2")
