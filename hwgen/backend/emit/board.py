"""The board/ folder: the wrapper around the host link, its constraints, and what tools need."""

import math
import re
from collections.abc import Sequence
from dataclasses import astuple, replace
from typing import Any

from hwgen.backend.emit import vendor
from hwgen.backend.emit.link import link_files
from hwgen.backend.emit.link_buffers import link_area
from hwgen.backend.emit.link_plan import LinkPlan
from hwgen.backend.emit.memory_pins import clock_lead, memory_pins, memory_section
from hwgen.backend.emit.names import Files
from hwgen.backend.emit.templates import render
from hwgen.gateware.link.protocol import LINE_PINS
from hwgen.gateware.memory.store import StoreSpec
from hwgen.integer.program import Program
from hwgen.mapping.design import Design
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.board import Board
from hwgen.mapping.devices.link_rate import fixed_baud
from hwgen.mapping.devices.memories import RELAY_AREA, image_memory
from hwgen.mapping.devices.pll import board_clock, through_pll
from hwgen.mapping.devices.technology import TECHNOLOGIES
from hwgen.mapping.goal import Goal

_PIN_FORMATS = {"ecp5": "lpf", "ice40": "pcf", "gowin": "cst", "xilinx7": "xdc", "cyclonev": "qsf"}
_INPUTS = ("oscillator", "button", "uart_rx", "spi_sck", "spi_mosi", "spi_cs_n")
_RESET_AND_LEDS = Area(logic_cells=60, flip_flops=45)
_SHELL_AND_BRIDGES = Area(logic_cells=6000, flip_flops=8000, bram=6)  # an allowance


def wrapper_area(board: Board, source: Design | Program, *, loadable: bool = False) -> Area:
    """Of all that surrounds the core on a board."""
    technology = TECHNOLOGIES[board.family]
    relays = source.stream_image if isinstance(source, Design) else loadable
    if board.processor:
        return _SHELL_AND_BRIDGES
    return technology.packed(_RESET_AND_LEDS + link_area(source, board) + RELAY_AREA * bool(relays))


def goal_on_board(goal: Goal, board: Board, program: Program) -> Goal:
    """`goal` in the board's family, within what the wrapper and the link leave of it."""
    technology = replace(TECHNOLOGIES[board.family], spram_blocks=board.spram.blocks)
    whole = Area(**board.resources.model_dump())
    left = whole + wrapper_area(board, program, loadable=goal.loadable) * -1
    capacity = Area(*(max(0, amount) for amount in astuple(left)))
    memory = image_memory(board, goal.clock_mhz)
    if goal.ports.bus and not board.processor:  # the board's memory then belongs to the user's SoC
        memory = goal.memory
    return replace(goal, technology=technology, capacity=capacity, image_memory=memory)


def board_files(
    design: Design,
    link: LinkPlan,
    board: Board,
    core_sources: Sequence[str],
    lowest_mhz: float | None,
) -> tuple[Files, dict[str, Any]]:
    """The folder's files, and the `board` section of report.json.

    With `lowest_mhz`, synthesis may change the clock to that or any faster one.
    """
    name, mhz = link.name, design.clock_mhz
    tuned = lowest_mhz is not None and not board.vendor_tool and board_clock(board, mhz).pll
    if lowest_mhz is not None and link.store:
        lowest_mhz = max(lowest_mhz, link.store.least_mhz)
    memories = memory_section(board, link.store, mhz)
    files = {
        **link_files(link),
        **wrapper_files(name, board, mhz, link.store),
    }
    sources = [*core_sources, *sorted(path for path in files if path.endswith(".v"))]
    top, constraints = f"{name}_board", _constraints_file(name, board)
    if board.vendor_tool:
        timing = f"board/{name}.sdc"
        files |= vendor.script(board, name, "board", top, sources, constraints, timing, mhz)
    return files, {
        "name": board.name,
        "family": board.family,
        "device": board.device,
        "vendor_tool": board.vendor_tool,
        "resources": board.resources.model_dump(),
        "oscillator_mhz": board.clock.oscillator_mhz,
        "clock_mhz": mhz,
        **({"tuning": {"planned_mhz": mhz, "lowest_mhz": lowest_mhz}} if tuned else {}),
        "link": link.line,
        "baud": link.baud,
        "fixed_baud": fixed_baud(board) is not None,
        "connection": getattr(board, link.line).connection,
        "note": board.note,
        "top": top,
        "system": f"{name}_system",
        "sources": sources,
        "constraints": constraints,
        "script": next((path for path in files if path.endswith(".tcl")), None),
        **memories,
    }


def wrapper_files(name: str, board: Board, mhz: float, store: StoreSpec | None = None) -> Files:
    lead = clock_lead(store, mhz)
    clock = through_pll(board, mhz) if lead else board_clock(board, mhz)
    if clock.mhz != mhz:
        raise ValueError(f"The design is timed for {mhz} MHz, but its board makes {clock.mhz}.")
    standard = board.io_standard or ("3.3-V LVTTL" if board.family == "cyclonev" else "LVCMOS33")
    pins, memories = board.ports, memory_pins(board, store)
    templates = {
        f"board/{name}_board.v": "board.v",
        f"board/{name}_system.v": "system.v",
        _constraints_file(name, board): f"pins.{_PIN_FORMATS[board.family]}",
    }
    if board.vendor_tool == "Quartus":
        templates[f"board/{name}.sdc"] = "timing.sdc"
    values = {
        "board": board,
        "pll": clock.pll,
        "mhz": f"{mhz:.10g}",
        "pins": pins,
        "inputs": _INPUTS,
        "line_pins": LINE_PINS[board.link],
        "standards": {p: pin.io_standard or standard for p, pin in (pins | memories.pins).items()},
        "store": store,
        "memories": memories,
        "lead": lead,
        "blink_bits": max(5, round(math.log2(mhz * 1e6))),
        "gowin_die": _gowin_die(board),
    }
    return {path: render(f"board/{file}", name, **values) for path, file in templates.items()}


def _constraints_file(name: str, board: Board) -> str:
    return f"board/{name}.{_PIN_FORMATS[board.family]}"


def _gowin_die(board: Board) -> str:
    """As the PLL names it: GW2AR-18 for the part GW2AR-LV18QN88C8/I7."""
    return re.sub(r"-\D*(\d+).*", r"-\1", board.device.upper())
