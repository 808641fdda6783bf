"""The board/ folder of a Zynq: Vivado's scripts that put the shell beside the processor."""

from typing import Any

from hwgen.backend.emit.bus import shell_module
from hwgen.backend.emit.names import Files
from hwgen.backend.emit.templates import render
from hwgen.backend.flow.families import FAMILIES
from hwgen.backend.flow.target import bitstream_file
from hwgen.gateware.bus.spec import WINDOW_BYTES
from hwgen.mapping.design import Design
from hwgen.mapping.devices.board import Board

_SCRIPT = "board/vivado.tcl"


def zynq_files(
    design: Design, name: str, board: Board, sources: list[str], memories: list[str]
) -> tuple[Files, dict[str, Any]]:
    """The folder's files, and the `board` section of report.json. `sources` include the shell."""
    values = {
        "board": board,
        "design": design,
        "shell": shell_module(name),
        "sources": sources,
        "memories": memories,
        "mhz": f"{design.clock_mhz:.10g}",
        "window_bytes": WINDOW_BYTES,
        "bitstream": bitstream_file(name, FAMILIES[board.family]),
    }
    files = {
        "board/package.tcl": render("bus/package.tcl", name, **values),
        _SCRIPT: render("bus/zynq.tcl", name, **values),
    }
    return files, {
        "name": board.name,
        "family": board.family,
        "device": board.device,
        "vendor_tool": board.vendor_tool,
        "resources": board.resources.model_dump(),
        "clock_mhz": design.clock_mhz,
        "processor": True,
        "top": shell_module(name),
        "sources": sources,
        "constraints": None,
        "script": _SCRIPT,
        "arguments": board.tools.model_dump(),
    }
