"""The wires of an ECP5 netlist, and an estimate of the longest path through each, for placing.

Times are in nanoseconds at the slowest speed grade, and lengths in tiles.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

from .editing import Cell, Editor
from .retiming import answers_late
from .tiles import FLIP_FLOP, LUTS

_CLOCK_PORT = re.compile(r"CLK[AB0-3]?|WCK")
_START, _END = 0, 1
_MOST_LEVELS = 1000  # which only a loop without a register passes
_LUT, _INTO_CARRY, _CARRY, _OUT_OF_CARRY = 0.24, 0.45, 0.07, 0.36
_FLIP_FLOP, _BLOCK_REGISTER, _READ, _PRODUCT = 0.52, 0.9, 5.8, 3.9
_BLOCK_PIN = 0.35  # a block's pins lie in several tiles


class Wires:
    """One from each driver to each reader. `ends` has the numbers that `cells` gives the two.

    `shares` say how much of its length each adds to its net, which shares wires between readers.
    """

    def __init__(self, netlist: Editor, cells: Mapping[str, int]) -> None:
        rows, nodes = [], {name: node for node, name in enumerate(cells, _END + 1)}
        for net, driver in netlist.drivers.items():
            if driver not in cells:
                continue
            readers = sorted(each for each in netlist.readers[net] if each[0] in cells)
            launch, leaving = _output(netlist.cells[driver], net)
            source = _START if launch else nodes[driver]
            for reader, port in readers:
                if not _CLOCK_PORT.fullmatch(port):
                    capture, entering, routed = _input(netlist.cells[reader], port)
                    path = source, _END if capture else nodes[reader], leaving + entering, routed
                    rows.append((cells[driver], cells[reader], *path, len(readers)))
        table = np.array(rows).reshape(-1, 7)
        levels = _levels(table[:, 2].astype(int), table[:, 3].astype(int), len(nodes) + 2)
        order = np.argsort(levels, kind="stable")
        table, self._nodes = table[order].T.copy(), len(nodes) + 2
        self.ends, (self._sources, self._sinks) = table[:2].astype(int), table[2:4].astype(int)
        self._fixed, self._routed, readers = table[4:]
        self.shares = readers**-0.5
        self._crowding = 1 + 0.1 * np.log2(readers)
        borders = [0, *np.flatnonzero(np.diff(levels[order])) + 1, len(order)]
        self._levels = list(map(slice, borders, borders[1:]))

    def longest_paths(self, lengths: np.ndarray) -> np.ndarray:
        """From register to register, through each wire."""
        routing = (0.3 + 0.25 * np.sqrt(lengths)) * self._crowding + 0.03 * lengths
        delays = self._fixed + self._routed * routing
        before, after = np.zeros((2, self._nodes))
        for part in self._levels:
            np.maximum.at(before, self._sinks[part], before[self._sources[part]] + delays[part])
        for part in reversed(self._levels):
            np.maximum.at(after, self._sources[part], after[self._sinks[part]] + delays[part])
        return before[self._sources] + delays + after[self._sinks]


def _levels(sources: np.ndarray, sinks: np.ndarray, nodes: int) -> np.ndarray:
    """For each wire, a number that is greater than those of the wires before it on any path."""
    depth, moved = np.zeros(nodes, int), np.ones(nodes, bool)
    for level in range(1, _MOST_LEVELS):
        reached, moved = sinks[moved[sources]], np.zeros(nodes, bool)
        if not reached.size:
            break
        depth[reached], moved[reached] = level, True
    return depth[sinks]


def _registers(cell: Cell) -> tuple[bool, bool]:
    """Whether a multiplier has them before and after it."""
    return "REG_INPUTA_CLK" in cell["parameters"], "REG_OUTPUT_CLK" in cell["parameters"]


def _output(cell: Cell, net: int) -> tuple[bool, float]:
    """Whether a path starts here, and the delay to the pin."""
    kind = cell["type"]
    if kind in LUTS:
        is_sum = cell["parameters"].get("MODE") == "CCU2" and cell["connections"].get("F") == [net]
        return False, _OUT_OF_CARRY * is_sum
    if kind == "MULT18X18D":
        before, after = _registers(cell)
        return before or after, _BLOCK_PIN + (_BLOCK_REGISTER if after else _PRODUCT)
    if kind == "DP16KD":
        return True, _BLOCK_PIN + (_READ if answers_late(cell) else _BLOCK_REGISTER)
    return True, _FLIP_FLOP


def _input(cell: Cell, port: str) -> tuple[bool, float, bool]:
    """Whether a path ends here, the delay from the pin, and whether the wire takes time."""
    kind = cell["type"]
    if port == "FCI":
        return False, _CARRY, False
    if kind in LUTS and len(port) == 1:
        return False, _INTO_CARRY if cell["parameters"].get("MODE") == "CCU2" else _LUT, True
    if kind == FLIP_FLOP:
        return True, 0.1 if port in ("DI", "M") else 0.4, port != "DI"
    if kind == "MULT18X18D":
        before, after = _registers(cell)
        return before or after, _BLOCK_PIN + _PRODUCT * (after and not before), True
    return True, _BLOCK_PIN + 0.25, True
