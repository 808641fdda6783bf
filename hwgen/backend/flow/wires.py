"""The wires of an ECP5 netlist, and the longest path through each, to guide placing and routing.

Times are in nanoseconds at the slowest speed grade, and lengths in tiles.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

from .editing import Cell, Editor, Net
from .packing import TIMED_AS_FIRST
from .retiming import answers_late
from .tiles import LUTS

_CLOCK_PORT = re.compile(r"CLK[AB0-3]?|WCK")
_START, _END = 0, 1
_MOST_LEVELS = 1000  # which only a loop without a register passes
_LUT, _INTO_CARRY, _CARRY, _OUT_OF_CARRY = 0.236, 0.447, 0.071, 0.44
_FLIP_FLOP, _BLOCK_REGISTER, _READ, _PRODUCT = 0.525, 0.9, 5.83, 3.93
_CONTROL_SETUP, _BLOCK_SETUP = 0.42, 0.2
_BLOCK_PIN = 0.35  # a block's pins lie in several tiles
_CONSTANT = -100.0


class Wires:
    """One from each driver to each reader. `ends` has the numbers that `cells` gives the two.

    `shares` say how much of its length each adds to its net, which shares wires between readers.
    `links` has the net, the reader and its port.
    """

    def __init__(self, netlist: Editor, cells: Mapping[str, int]) -> None:
        # Each cell has two points: that of its carry, and that of its other outputs.
        points = {name: 2 * number for number, name in enumerate(cells, 1)}
        rows: list[tuple[float, ...]] = []
        steps = []
        self.links: list[tuple[Net, str, str]] = []
        for net, driver in netlist.drivers.items():
            if driver not in cells:
                continue
            readers = sorted(each for each in netlist.readers[net] if each[0] in cells)
            source, leaving = _output(netlist.cells[driver], net, points[driver])
            share = len(readers) ** -0.5 if readers and leaving != _CONSTANT else 0
            for reader, port in readers:
                if not _CLOCK_PORT.fullmatch(port):
                    cell = netlist.cells[reader]
                    for sink, entering in _input(reader, cell, port, points[reader]):
                        steps.append((len(rows), source, sink, leaving + entering))
                    at_blocks = is_block(cell) + is_block(netlist.cells[driver])
                    routed = port not in ("DI", "FCI") and not port.startswith(("WD", "WAD"))
                    rows.append((cells[driver], cells[reader], share, routed, at_blocks))
                    self.links.append((net, reader, port))
        table, paths = np.array(rows).reshape(-1, 5).T.copy(), np.array(steps).reshape(-1, 4)
        self.ends, (self.shares, self.routed, blocks) = table[:2].astype(int), table[2:]
        self._crowding = self.routed * (1 - 0.2 * np.log2(np.maximum(self.shares, 0.01)))
        self._pins, self._points = _BLOCK_PIN * blocks, 2 * len(points) + 2
        levels = _levels(paths[:, 1].astype(int), paths[:, 2].astype(int), self._points)
        order = np.argsort(levels, kind="stable")
        self._wires, self._sources, self._sinks = paths[order, :3].T.astype(int, order="C")
        self._fixed = paths[order, 3]
        borders = [0, *np.flatnonzero(np.diff(levels[order])) + 1, len(order)]
        self._levels = list(map(slice, borders, borders[1:]))

    def delays(self, lengths: np.ndarray) -> np.ndarray:
        """An estimate, for wires that are not routed yet."""
        near = (0.3 + 0.25 * np.sqrt(lengths)) * self._crowding
        return near + 0.03 * lengths * self.routed + self._pins

    def longest_paths(self, delays: np.ndarray) -> np.ndarray:
        """From register to register, through each wire."""
        steps = self._fixed + delays[self._wires]
        before, after = np.zeros((2, self._points))
        for part in self._levels:
            np.maximum.at(before, self._sinks[part], before[self._sources[part]] + steps[part])
        for part in reversed(self._levels):
            np.maximum.at(after, self._sources[part], after[self._sinks[part]] + steps[part])
        paths = np.zeros(len(delays))
        np.maximum.at(paths, self._wires, before[self._sources] + steps + after[self._sinks])
        return paths


def is_block(cell: Cell) -> bool:
    return cell["type"] in ("MULT18X18D", "DP16KD")


def _levels(sources: np.ndarray, sinks: np.ndarray, points: int) -> np.ndarray:
    """For each step, a number that is greater than those of the steps before it on any path."""
    depth, moved = np.zeros(points, int), np.ones(points, bool)
    for level in range(1, _MOST_LEVELS):
        reached, moved = sinks[moved[sources]], np.zeros(points, bool)
        if not reached.size:
            break
        depth[reached], moved[reached] = level, True
    return depth[sinks]


def _registers(cell: Cell) -> tuple[bool, bool]:
    """Whether a multiplier has them before and after it."""
    return "REG_INPUTA_CLK" in cell["parameters"], "REG_OUTPUT_CLK" in cell["parameters"]


def _output(cell: Cell, net: int, point: int) -> tuple[int, float]:
    """The point from which the net comes, and the delay to the pin."""
    kind, ports = cell["type"], cell["connections"]
    if kind == "LUT4" and not any(isinstance(ports.get(port, "0")[0], int) for port in "ABCD"):
        return _START, _CONSTANT
    if kind in LUTS:
        return point + (ports.get("FCO") == [net]), 0
    if kind == "MULT18X18D":
        before, after = _registers(cell)
        return _START if before or after else point, _BLOCK_REGISTER if after else _PRODUCT
    if kind == "DP16KD":
        return _START, _READ if answers_late(cell) else _BLOCK_REGISTER
    return _START, _FLIP_FLOP


def _input(name: str, cell: Cell, port: str, point: int) -> list[tuple[int, float]]:
    """The points to which the port leads, and the delay to each."""
    kind = cell["type"]
    if port == "FCI":
        is_first = name.endswith("0") or TIMED_AS_FIRST in cell["attributes"]
        return [(point, _OUT_OF_CARRY), (point + 1, _CARRY * is_first)]
    if kind in LUTS and len(port) == 1:
        carries = "FCO" in cell["connections"]
        return [(point, _LUT), *[(point + 1, _INTO_CARRY)] * carries]
    if kind == "MULT18X18D":
        before, after = _registers(cell)
        return [(_END if before or after else point, 0.1 + _PRODUCT * (after and not before))]
    if kind == "DP16KD":
        return [(_END, _BLOCK_SETUP)]
    return [(_END, _CONTROL_SETUP * (port in ("LSR", "WRE")))]
