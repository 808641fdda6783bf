"""Gives each LUT, flip-flop and block of an ECP5 design its site, so that nextpnr only routes.

On a large design, nextpnr's own placers take many minutes, and leave some paths strung across the
chip. Here a wire pulls harder the longer it has been on a slow path. The pieces spread out, and
then take their sites kind by kind, the hardest to fit first, while the others still give way.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment

from .editing import Editor
from .fanout import MOST_READERS
from .packing import Device, Place, place_of
from .spreading import Demand, Spreader
from .tiles import SLOTS, Pair, Tile, lies_at_pin, pieces_of
from .wires import Wires

_FILL, _RUN_FILL = 0.62, 0.7  # a fuller tile has too few wires, and leaves too little choice
_FIRST_CHARGE, _LAST_CHARGE, _STEPS = 1e-4, 50, 1000
_SETTLING_STEPS = 40
_QUICK_NS = 4.5  # no path needs to be shorter: a block RAM takes 5.8 ns
_URGENCY, _MEMORY = 6, 0.9
_MENDING_ROUNDS, _MENDED_WIRES = 8, 3000
_PIN_WEIGHT = 2


class NoRoom(Exception):
    """Some logic has found no site."""


def place(netlist: Editor, device: Device, seed: int) -> None:
    """The carry chains and LUT RAMs of the `netlist` must have been cut."""
    placer = _Placer(netlist, device, seed)
    placer.spread()
    placer.settle()
    for name, site in placer.sites():
        netlist.cells[name]["attributes"] = {"BEL": site}


class _Placer:
    """Pieces are numbered: runs of tiles, pairs, blocks and pins. Only rows of logic count."""

    def __init__(self, netlist: Editor, device: Device, seed: int) -> None:
        self._device, self._shape = device, (len(device.columns), len(device.rows))
        self._runs, pairs = pieces_of(netlist)
        self._pairs = dict(enumerate(pairs, len(self._runs)))
        flip_flops = [pair.flip_flop for pair in pairs if pair.flip_flop]
        resets = Counter(flip_flop.reset for flip_flop in flip_flops)
        enables = Counter(flip_flop.enable for flip_flop in flip_flops)
        points: list[tuple[float, ...]] = []  # piece, offset, and LUTs, flip-flops and whole tiles
        cells: dict[str, int] = {}

        for piece, run in enumerate(self._runs):
            for offset, tile in enumerate(run):
                cells.update((name, len(points)) for name, _ in tile.sites())
                used = (SLOTS - sites.count(None) for sites in (tile.luts, tile.flip_flops))
                points.append((piece, offset, *used, SLOTS))
        for piece, (lut, flip_flop) in self._pairs.items():
            room = 0.0
            if flip_flop:  # one with a rare reset or enable keeps others out of its tile or slice
                room = 1 + SLOTS / (resets[flip_flop.reset] + 1) + 1 / enables[flip_flop.enable]
                cells[flip_flop.name] = len(points)
            if lut:
                cells[lut] = len(points)
            points.append((piece, 0, bool(lut), room, 0))
        numbers = itertools.count(len(self._runs) + len(pairs))
        self._blocks = {
            kind: {name: next(numbers) for name in netlist.of_type(kind)} for kind in device.sites
        }
        for name, piece in (item for blocks in self._blocks.values() for item in blocks.items()):
            cells[name] = len(points)
            points.append((piece, 0, 0, 0, 0))

        self._wires = Wires(netlist, cells)
        ends, pins = [self._wires.ends], {}
        for net, pin in device.pins.items():
            names = _behind(netlist, net, set())
            pins[piece := next(numbers)] = pin
            joined = [(len(points), cells[name]) for name in names if name in cells]
            ends.append(np.array(joined, int).reshape(-1, 2).T)
            points.append((piece, 0, 0, 0, 0))
        owners, offsets, *areas = np.array(points).T
        demands = [
            Demand(area / SLOTS, self._shape, fill)
            for area, fill in zip(areas, (_FILL, _FILL, _RUN_FILL), strict=True)
            if area.any()
        ]
        self._ends = np.hstack(ends)
        self._owners = owners.astype(int)
        self._spreader = Spreader(self._owners, offsets, self._ends, demands, self._shape, seed)
        self._fix(list(pins), self._on_grid(list(pins.values())))
        self._shares = np.full(self._ends.shape[1], float(_PIN_WEIGHT))
        self._shares[: len(self._wires.shares)] = self._wires.shares
        self._urgency, self._weights = np.zeros_like(self._shares), self._shares
        self._tiles = [[Tile() for _ in device.rows] for _ in device.columns]
        self._slots: dict[int, tuple[int, int, int]] = {}
        self._block_sites: dict[str, str] = {}
        steps = itertools.product(*(range(-size, size) for size in self._shape))
        self._around = sorted(steps, key=lambda step: step[0] ** 2 + step[1] ** 2)

    def spread(self) -> None:
        spreader = self._spreader
        for step, progress in enumerate(np.linspace(0, 1, _STEPS)):
            if step % 10 == 0:
                blocks, sites = self._choose_block_sites()
            if step % 5 == 0 and progress > 0.4:
                self._weigh()
            charge = _FIRST_CHARGE * (_LAST_CHARGE / _FIRST_CHARGE) ** progress
            spreader.step(self._weights, charge, softness=8 * 0.1**progress)
            grip, places = min(1, 300 ** (progress / 0.75 - 1)), spreader.places[:, blocks]
            spreader.move(blocks, places + grip * (sites - places))
        self._fix(blocks, sites)

    def settle(self) -> None:
        self._seat_runs()
        for with_lut in True, False:
            for step in range(_SETTLING_STEPS):
                if step % 5 == 0:
                    self._weigh()
                self._spreader.step(self._weights, _LAST_CHARGE, softness=0.8)
            _, pulls = self._spreader.balance(self._urgency)
            waiting = [piece for piece, pair in self._pairs.items() if bool(pair.lut) == with_lut]
            waiting.sort(key=lambda piece: (not self._pairs[piece].flip_flop, -pulls[piece]))
            places = self._spreader.places.T.tolist()
            for piece in waiting:
                self._seat(piece, self._free_slot(self._pairs[piece], *places[piece]))
            self._fix(waiting, np.array([self._slots[piece][:2] for piece in waiting]).T)
        for _ in range(_MENDING_ROUNDS):
            self._mend()

    def sites(self) -> Iterator[tuple[str, str]]:
        yield from self._block_sites.items()
        for x, column in zip(self._device.columns, self._tiles, strict=True):
            for y, tile in zip(self._device.rows, column, strict=True):
                yield from ((name, f"X{x}/Y{y}/{site}") for name, site in tile.sites())

    def _weigh(self) -> np.ndarray:
        """Gives the longest path through each wire."""
        timed = len(self._wires.shares)
        lengths = abs(self._spreader.spans()[:, :timed]).sum(axis=0)
        paths = self._wires.longest_paths(self._wires.delays(lengths))
        late = np.maximum(paths - max(_QUICK_NS, 0.6 * paths.max()), 0)
        wanted = _URGENCY * late**2 * np.sqrt(self._wires.shares)
        self._urgency[:timed] += (1 - _MEMORY) * (wanted - self._urgency[:timed])
        self._weights = self._shares + self._urgency
        return paths

    def _choose_block_sites(self) -> tuple[np.ndarray, np.ndarray]:
        means, pulls = self._spreader.balance(self._weights)
        pieces, places = [], []
        for kind, blocks in self._blocks.items():
            own, names = list(blocks.values()), self._device.sites[kind]
            sites = self._on_grid([place_of(name) for name in names])
            distances = ((means[:, own, None] - sites[:, None]) ** 2).sum(axis=0)
            _, chosen = linear_sum_assignment(distances * pulls[own, None])
            self._block_sites.update(zip(blocks, (names[site] for site in chosen), strict=True))
            pieces += own
            places.append(sites[:, chosen])
        return np.array(pieces, int), np.hstack(places)

    def _seat_runs(self) -> None:
        (columns, rows), places = self._shape, self._spreader.places.round().astype(int)
        taken = [0] * rows
        for piece, run in sorted(enumerate(self._runs), key=lambda item: -len(item[1])):
            (near_x, near_y), mask = places[:, piece].tolist(), (1 << len(run)) - 1
            for across, down in self._around:
                x, y = near_x + across, near_y + down
                if 0 <= x <= columns - len(run) and 0 <= y < rows and not taken[y] >> x & mask:
                    break
            else:
                raise NoRoom
            taken[y] |= mask << x
            places[:, piece] = x, y
            for offset, tile in enumerate(run):
                self._tiles[x + offset][y] = tile
        self._fix(range(len(self._runs)), places[:, : len(self._runs)])

    def _free_slot(self, pair: Pair, x: float, y: float) -> tuple[int, int, int]:
        (columns, rows), near_x, near_y = self._shape, round(x), round(y)
        for across, down in self._around:
            x, y = near_x + across, near_y + down
            inside = 0 <= x < columns and 0 <= y < rows
            if inside and (slot := self._tiles[x][y].slot_for(pair)) is not None:
                return x, y, slot
        raise NoRoom

    def _seat(self, piece: int, where: tuple[int, int, int]) -> None:
        x, y, slot = self._slots[piece] = where
        self._tiles[x][y].put(self._pairs[piece], slot)

    def _mend(self) -> None:
        """Moves the pairs on the slowest paths to free slots near to where they are pulled."""
        slowest = np.argsort(-self._weigh())[:_MENDED_WIRES]
        spreader = self._spreader
        lengths = abs(spreader.spans()).sum(axis=0)
        means, _ = spreader.balance(self._weights / (lengths + 2))
        for piece in dict.fromkeys(self._owners[self._ends[:, slowest].T].ravel().tolist()):
            if pair := self._pairs.get(piece):
                x, y, slot = old = self._slots[piece]
                self._tiles[x][y].take_out(pair, slot)
                new = self._free_slot(pair, *means[:, piece])
                nearer = min(old, new, key=lambda at: abs(means[:, piece] - at[:2]).sum())
                self._seat(piece, nearer)
                spreader.places[:, piece] = nearer[:2]

    def _fix(self, pieces: Iterable[int], places: np.ndarray) -> None:
        fixed = np.fromiter(pieces, int)
        self._spreader.move(fixed, places.reshape(2, -1))
        self._spreader.free[fixed] = False

    def _on_grid(self, places: list[Place]) -> np.ndarray:
        (xs, ys), rows = np.array(places).reshape(-1, 2).T, self._device.rows
        return np.stack([xs - self._device.columns[0], np.interp(ys, rows, range(len(rows)))])


def _behind(netlist: Editor, net: int, passed: set[str]) -> Iterator[str]:
    """The cells on a pin's net, and those beyond its buffer and its own flip-flops."""
    if len(netlist.readers[net]) <= MOST_READERS:  # or else it is a clock
        names = {netlist.drivers.get(net, ""), *(name for name, _ in netlist.readers[net])}
        for name in sorted(names - passed - {""}):
            passed.add(name)
            if lies_at_pin(cell := netlist.cells[name]):
                for other in itertools.chain(*cell["connections"].values()):
                    yield from _behind(netlist, other, passed) if isinstance(other, int) else ()
            else:
                yield name
