"""The top level's ports for a board's memories, and their pins."""

from dataclasses import dataclass, field
from typing import Any

from hwgen.gateware.memory.store import StoreSpec
from hwgen.mapping.devices.board import Board, Pin
from hwgen.support.errors import InputError

_CONTROLS = ("clk", "cke", "cs_n", "ras_n", "cas_n", "we_n")
_IN_GOWIN_PACKAGE = {"we_n": "O_sdram_wen_n", "a": "O_sdram_addr", "dq": "IO_sdram_dq"}
"""nextpnr knows the SDRAM in a package by these names, and by O_sdram_ROLE for the rest."""

_SDRAM_LEAD_NS = 3
"""An SDRAM's data is at the input register from 11 ns after the SDRAM's clock, until 4 ns after the
next one. With this lead, the design's clock falls in between at any frequency up to 125 MHz."""

_SLOWEST_SDRAM_MHZ = 20
"""Below it, more refreshes can fall due within one row than the controller counts."""


@dataclass
class MemoryPins:
    """`ports` has each one's direction and width, and `sdram` its name by its role."""

    ports: dict[str, tuple[str, int]] = field(default_factory=dict)
    sdram: dict[str, str] = field(default_factory=dict)
    pins: dict[str, Pin] = field(default_factory=dict)

    def add(self, port: str, width: int, pins: str | tuple[str, ...], pull: str = "none") -> None:
        self.ports[port] = "inout" if port.endswith("_dq") else "output", width
        named = {port: pins} if isinstance(pins, str) else dict(_bits(port, pins))
        self.pins |= {bit: Pin(pin=pin, pull=pull) for bit, pin in named.items()}  # type: ignore[arg-type]


def memory_pins(board: Board, store: StoreSpec | None) -> MemoryPins:
    found = MemoryPins()
    if store and store.sdram and (chip := board.sdram):
        buses = {"ba": 2, "a": chip.row_bits, "dqm": chip.data_bits // 8, "dq": chip.data_bits}
        for role, width in (dict.fromkeys(_CONTROLS, 1) | buses).items():
            port = f"sdram_{role}" if chip.pins else _IN_GOWIN_PACKAGE.get(role, f"O_sdram_{role}")
            found.sdram[role] = port
            found.add(port, width, getattr(chip.pins, role, ()))
    if store and board.flash:
        for role, pins in board.flash.pins:
            if pins:
                found.add(f"flash_{role}", len(pins) if role == "dq" else 1, pins, "up")
    return found


def clock_lead(store: StoreSpec | None, mhz: float) -> float:
    """The share of a period by which the SDRAM's clock is early, or 0 without one."""
    return _SDRAM_LEAD_NS * mhz / 1000 if store and store.sdram else 0


def memory_section(board: Board, store: StoreSpec | None, mhz: float) -> dict[str, Any]:
    """The keys of report.json's `board` that depend on its memories."""
    arguments, flash = board.tools.model_dump(), board.flash
    section: dict[str, Any] = {"arguments": arguments}
    if flash:
        addresses = {"bitstream_at": flash.bitstream_at, "image_at": flash.image_at}
        section["flash"] = {"bytes": flash.megabytes << 20, **addresses}
    if store:
        if mhz > store.most_mhz:
            raise InputError(
                f"The {'SDRAM' if store.sdram else 'flash'} of {board.name}, which holds the "
                f"image, runs at up to {store.most_mhz:g} MHz, and the clock is {mhz:g} "
                "MHz. Give a lower --clock."
            )
        if store.sdram and mhz < _SLOWEST_SDRAM_MHZ:
            raise InputError(
                f"The SDRAM of {board.name}, which holds the image, needs at least "
                f"{_SLOWEST_SDRAM_MHZ} MHz, and the clock is {mhz:g} MHz. Give a higher --clock."
            )
        section["most_mhz"] = store.most_mhz
        if flash and board.family == "gowin":
            arguments["pack"] += ("--mspi_as_gpio",)
    return section


def _bits(port: str, pins: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(f"{port}[{bit}]", pin) for bit, pin in enumerate(pins)]
