"""The ECP5's wires, and the switches between them, from the database that comes with nextpnr.

The layout is that of `ChipInfoPOD` in nextpnr 0.11. Tiles of one type share a record, which names
wires by their number in a tile nearby. A pointer counts from its own place, and a list is a pointer
and a length.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from .packing import place_of
from .search import NODE, REACH, SWITCH, Graph, grouped

_PIP = np.dtype(
    [
        *(("source_step", "<i2", 2), ("sink_step", "<i2", 2), ("source", "<i2"), ("sink", "<i2")),
        *(("timing", "<i2"), ("tile", "<i2"), ("swap", "<i2"), ("padding", "<i2")),
    ]
)
_TYPES, _TYPE_OF_TILE, _SPEED_GRADES = 16, 24, 72  # where the chip's record has these lists
_TYPE_BYTES, _WIRE_BYTES = 24, 32
_IS_SWAP = 0x4000
_TRACK = re.compile(r"[HV]0([126])[NESW]\d{4}")
_CLOCK_WIRES = ("G_", "L_", "R_")
_PRICES = {"": 0.1, "1": 0.15, "2": 0.2, "6": 0.36}  # by the tiles that a wire spans
_HOPS_TO_TRACK = 3
_MARGIN = 8  # a way to the middle may first lead outwards


class Fabric:
    """A *track* is a wire between tiles. All other wires lead to or from the pins of cells."""

    def __init__(self, database: Path) -> None:
        self._bytes = database.read_bytes()
        chip = self._number(0)
        self._width, self._height = self._number(chip), self._number(chip + 4)
        self._types = self._array(chip + _TYPE_OF_TILE, np.dtype("<i4"))
        records = self._records(chip + _TYPES, _TYPE_BYTES)
        self._names = [
            [self._text(wire) for wire in self._records(record + 8, _WIRE_BYTES)]
            for record in records
        ]
        self._numbers = [{name: n for n, name in enumerate(names)} for names in self._names]
        self._pips = [self._array(record + 16, _PIP) for record in records]
        self._first_wire, self._first_pip = (
            np.cumsum([0, *np.array([len(each) for each in lists])[self._types]])
            for lists in (self._names, self._pips)
        )
        slowest_grade = self._records(chip + _SPEED_GRADES, 16)[0]
        self._timings = self._array(slowest_grade + 8, np.dtype(("<i4", 4)))

    def wire(self, x: int, y: int, name: str) -> int:
        tile = y * self._width + x
        return int(self._first_wire[tile]) + self._numbers[self._types[tile]][name]

    def pin(self, site: str, port: str) -> int:
        """The wire at a port of the cell on `site`, as nextpnr names those."""
        return self.wire(*place_of(site), _pin_name(site.rpartition("/")[2], port))

    def wire_name(self, wire: int) -> str:
        tile = int(np.searchsorted(self._first_wire, wire, "right")) - 1
        name = self._names[self._types[tile]][wire - self._first_wire[tile]]
        return f"X{tile % self._width}/Y{tile // self._width}/{name}"

    def switch_names(self, switches: np.ndarray) -> Iterator[str]:
        tiles = np.searchsorted(self._first_pip, switches, "right") - 1
        numbers, types = (switches - self._first_pip[tiles]).tolist(), self._types.tolist()
        known: dict[tuple[int, int], str] = {}
        for tile, number in zip(tiles.tolist(), numbers, strict=True):
            if (key := (types[tile], number)) not in known:
                pip, ends = self._pips[types[tile]][number], []
                for end in "source", "sink":
                    x, y = pip[f"{end}_step"].tolist()
                    name = self._names[types[tile + y * self._width + x]][pip[end]]
                    ends.append(f"{x}_{y}_{name}")
                known[key] = "->".join(ends)
            yield f"X{tile % self._width}/Y{tile // self._width}/{known[key]}"

    def graph(self) -> Graph:
        nodes, is_clock = self._nodes()
        sources, sinks, switches = self._switches()
        is_track = nodes["kind"] > 0
        usable = ~is_clock[sources] & ~is_clock[sinks]
        from_track, to_track = is_track[sources], is_track[sinks]
        inner, leads_out = np.flatnonzero(usable & ~from_track), is_track.copy()
        starts, ends = sources[inner], sinks[inner]
        for _ in range(_HOPS_TO_TRACK):
            leads_out[starts[leads_out[ends]]] = True
        onward = usable & (to_track | ~from_track & leads_out[sinks])
        forward = grouped(sources, sinks, onward, switches, len(nodes))
        backward = grouped(sinks, sources, usable & ~to_track, switches, len(nodes))
        return Graph(nodes, switches, *forward, *backward, self._outlook(nodes, *forward, backward))

    def _nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Tracks of one name are of one kind, and all other wires of kind 0."""
        names = sorted({name for names in self._names for name in names})
        spans = [match[1] if (match := _TRACK.fullmatch(name)) else "" for name in names]
        is_track, numbers = np.array(spans) != "", {name: n for n, name in enumerate(names)}
        by_type = [np.array([numbers[name] for name in own], np.int32) for own in self._names]
        named = np.concatenate([by_type[kind] for kind in self._types])
        nodes = np.zeros(len(named), NODE)
        nodes["kind"] = (np.cumsum(is_track) * is_track)[named]
        nodes["price"] = np.array([_PRICES[span] for span in spans])[named]
        tiles = np.repeat(np.arange(len(self._types), dtype=np.int32), np.diff(self._first_wire))
        nodes["y"], nodes["x"] = np.divmod(tiles, self._width)
        return nodes, np.array([name.startswith(_CLOCK_WIRES) for name in names])[named]

    def _switches(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The wire before and after each, and its delays."""
        by_type = []
        for pips in self._pips:
            own, flags = np.zeros(len(pips), SWITCH), pips["swap"]
            own["delay"], own["per_reader"] = self._timings[pips["timing"]][:, [1, 3]].T
            own["swap"] = np.where(flags & _IS_SWAP, 1 + ((flags ^ flags >> 2) >> 1 & 1), 0)
            by_type.append(own.view(np.int32))
        first, ends = self._first_wire.astype(np.int32), []
        for end in "source", "sink":
            steps = [pips[f"{end}_step"] @ np.array([1, self._width]) for pips in self._pips]
            numbers = [pips[end].copy() for pips in self._pips]
            kinds = enumerate(self._types)
            ends.append(np.concatenate([first[at + steps[k]] + numbers[k] for at, k in kinds]))
        return ends[0], ends[1], np.concatenate([by_type[k] for k in self._types]).view(SWITCH)

    def _outlook(
        self,
        nodes: np.ndarray,
        first: np.ndarray,
        edges: np.ndarray,
        backward: tuple[np.ndarray, np.ndarray],
    ) -> np.ndarray:
        """The least delay and price from each kind of wire nearby to a tile in the middle."""
        x, y = self._width // 2, self._height // 2 - 4
        across, down = nodes["x"] - x, nodes["y"] - y
        distance = np.maximum(abs(across), abs(down))
        near = np.flatnonzero((nodes["kind"] > 0) & (distance <= REACH + _MARGIN))
        last_pins = [self.wire(x, y, f"{pin}{slot}") for pin in "CD" for slot in range(8)]
        entries = np.concatenate(
            [backward[1][backward[0][n] : backward[0][n + 1]] for n in last_pins]
        )
        targets = np.flatnonzero(np.isin(near, entries["node"]))
        outlook = np.full((nodes["kind"].max() + 1, 2 * REACH + 1, 2 * REACH + 1, 2), np.inf, "f4")
        inside = distance[near] <= REACH
        shown = near[inside]
        ways = sparse.csr_array((edges["delay"] + 1, edges["node"], first), (len(nodes),) * 2)
        ways = ways[near][:, near]
        for index, costs in enumerate([ways.data / 1000, nodes["price"][near][ways.indices]]):
            ways.data = costs
            least = dijkstra(ways.T, indices=targets, min_only=True)[inside]
            outlook[nodes["kind"][shown], across[shown] + REACH, down[shown] + REACH, index] = least
        return np.where(np.isinf(outlook), outlook.min(axis=0), outlook)

    def _number(self, at: int) -> int:
        return int.from_bytes(self._bytes[at : at + 4], "little", signed=True)

    def _text(self, at: int) -> str:
        start = at + self._number(at)
        return self._bytes[start : self._bytes.index(0, start)].decode()

    def _records(self, at: int, size: int) -> range:
        start = at + self._number(at)
        return range(start, start + size * self._number(at + 4), size)

    def _array(self, at: int, kind: np.dtype) -> np.ndarray:
        records = self._records(at, kind.itemsize)
        return np.frombuffer(self._bytes, kind, len(records), records.start if records else 0)


@cache
def _pin_name(part: str, port: str) -> str:
    """`part` is a site within its tile, such as SLICEB.K1, the second LUT of a slice."""
    if not part.startswith("SLICE"):
        return f"J{port}_{'EBR' if part.startswith('EBR') else 'MULT18'}"
    letter, half, pair = part[5], part[-1], "ABCD".index(part[5])
    if part.endswith("RAMW"):
        name = f"{port}C" if port.startswith("W") else f"{port[0]}{2 * pair + int(port[1])}"
    elif port in ("CE", "LSR", "WRE"):
        name = f"{port}{pair}"
    elif port.startswith("W"):
        name = f"{port}{half * (port == 'WD')}{letter}"
    elif (port, half) in (("FCO", "0"), ("FCI", "1")):
        name = f"FCI{letter}1"
    elif port.startswith("FC"):
        name = port if (port, letter) in (("FCI", "A"), ("FCO", "D")) else f"{port}{letter}"
    else:
        name = f"{port.replace('Z', 'F')}{2 * pair + int(half)}"
    return f"{name}_SLICE"
