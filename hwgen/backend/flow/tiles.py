"""The ECP5's tiles of logic, and the pieces of a netlist that move over them as one.

A tile has eight slots, each with a LUT and a flip-flop, and two slots form a slice. The flip-flops
of a tile share their clock and reset, and those of a slice also their enable.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from .editing import Cell, Editor

SLOTS = 8
LUTS = ("LUT4", "TRELLIS_COMB")
FLIP_FLOP = "TRELLIS_FF"
_BUFFERS = ("TRELLIS_IO", "BB", "IB", "OB", "OBZ")
_RAM_PARTS = [*(f"$DPRAM_COMB{n}" for n in range(4)), "$RAMW_BLOCK0", "$RAMW_BLOCK1"]
_RAM_WRITER = "$RAMW_SLICE"
_WRITER_SLOTS = (4, 5)


class FlipFlop(NamedTuple):
    name: str
    reset: tuple[Any, ...]
    enable: tuple[Any, ...]

    @property
    def inverts(self) -> bool:
        return "INV" in self.reset


class Pair(NamedTuple):
    """A LUT, a flip-flop, or a LUT with a flip-flop that it feeds."""

    lut: str | None
    flip_flop: FlipFlop | None


class Tile:
    def __init__(self) -> None:
        self.luts: list[str | None] = [None] * SLOTS
        self.flip_flops: list[FlipFlop | None] = [None] * SLOTS
        self.writer: str | None = None
        """A LUT RAM's write port."""

    def takes(self, flip_flop: FlipFlop, slot: int) -> bool:
        held, beside = self.flip_flops, self.flip_flops[slot ^ 1]
        return not (
            held[slot]
            or (beside and beside.enable != flip_flop.enable)
            or (self.writer and (slot in _WRITER_SLOTS or flip_flop.inverts))
            or next(filter(None, held), flip_flop).reset != flip_flop.reset
        )

    def slot_for(self, pair: Pair) -> int | None:
        """One that leaves whole slices and whole slots free for others, if it can."""
        lut, flip_flop = pair
        luts, held = self.luts, self.flip_flops
        if lut and None not in luts:
            return None
        if not flip_flop:
            free = [slot for slot in range(SLOTS) if not luts[slot]]
            return next((slot for slot in free if held[slot]), free[-1])
        if None not in held or next(filter(None, held), flip_flop).reset != flip_flop.reset:
            return None
        free = [slot for slot in range(SLOTS) if not held[slot] and not (lut and luts[slot])]
        free.sort(key=lambda slot: (not held[slot ^ 1], not luts[slot]))
        return next((slot for slot in free if self.takes(flip_flop, slot)), None)

    def put(self, pair: Pair, slot: int) -> None:
        self.luts[slot] = pair.lut or self.luts[slot]
        self.flip_flops[slot] = pair.flip_flop or self.flip_flops[slot]

    def take_out(self, pair: Pair, slot: int) -> None:
        if pair.lut:
            self.luts[slot] = None
        if pair.flip_flop:
            self.flip_flops[slot] = None

    def sites(self) -> Iterator[tuple[str, str]]:
        """Each cell, and nextpnr's name for its site within the tile."""
        for slot, (lut, flip_flop) in enumerate(zip(self.luts, self.flip_flops, strict=True)):
            part = f"SLICE{'ABCD'[slot // 2]}"
            if lut:
                yield lut, f"{part}.K{slot % 2}"
            if flip_flop:
                yield flip_flop.name, f"{part}.FF{slot % 2}"
        if self.writer:
            yield self.writer, "SLICEC.RAMW"


def lies_at_pin(cell: Cell) -> bool:
    """Whether it is a pin's buffer, or a flip-flop that nextpnr moves into one."""
    return cell["type"] in _BUFFERS or "syn_useioff" in cell["attributes"]


def pieces_of(netlist: Editor) -> tuple[list[list[Tile]], list[Pair]]:
    """The runs of tiles that carry chains and LUT RAMs begin to fill, and all other logic.

    A flip-flop that is not beside the LUT before it gets its data on the port for that, M.
    """
    inner = (name for name in netlist.of_type(FLIP_FLOP) if not lies_at_pin(netlist.cells[name]))
    loose = {name: _flip_flop(netlist, name) for name in inner}

    def fed_by(lut: str) -> list[FlipFlop]:
        readers = netlist.readers[netlist.net(lut, "F") or netlist.net(lut, "Z")]
        return [loose[name] for name, port in sorted(readers) if port == "DI" and name in loose]

    def filled(luts: list[str], writer: str | None = None) -> Tile:
        tile = Tile()
        tile.writer = writer
        for slot, lut in enumerate(luts):
            flip_flop = next((each for each in fed_by(lut) if tile.takes(each, slot)), None)
            tile.put(Pair(lut, flip_flop and loose.pop(flip_flop.name)), slot)
        return tile

    runs = [
        [filled(chain[first : first + SLOTS]) for first in range(0, len(chain), SLOTS)]
        for chain in _chains(netlist)
    ]
    for writer in netlist.of_type("TRELLIS_RAMW"):
        runs.append([filled([writer.replace(_RAM_WRITER, part) for part in _RAM_PARTS], writer)])
    pairs = [
        Pair(lut, next((loose.pop(each.name) for each in fed_by(lut)), None))
        for lut in netlist.of_type("LUT4")
    ]
    for name in loose:
        netlist.connect(name, "M", netlist.net(name, "DI"))
        netlist.disconnect(name, "DI")
    return runs, pairs + [Pair(None, flip_flop) for flip_flop in loose.values()]


def _chains(netlist: Editor) -> Iterator[list[str]]:
    for name in netlist.of_type("TRELLIS_COMB"):
        if netlist.cells[name]["parameters"]["MODE"] == "CCU2" and not netlist.net(name, "FCI"):
            chain = [name]
            while readers := netlist.readers[netlist.net(chain[-1], "FCO")]:
                [(following, _)] = readers
                chain.append(following)
            yield chain


def _flip_flop(netlist: Editor, name: str) -> FlipFlop:
    found = netlist.cells[name]["parameters"]
    modes = found.get("CLKMUX"), found.get("LSRMUX"), found.get("SRMODE") == "ASYNC"
    reset = netlist.net(name, "CLK"), netlist.net(name, "LSR", "0"), *modes
    return FlipFlop(name, reset, (netlist.net(name, "CE"), found.get("CEMUX"), found.get("GSR")))
