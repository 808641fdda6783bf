"""Scripts for Vivado and Quartus: of a whole board design, and of the core on its own."""

from collections.abc import Sequence

from hwgen.backend.emit.names import Files, top_module
from hwgen.backend.emit.templates import render
from hwgen.backend.flow.families import FAMILIES
from hwgen.backend.flow.target import bitstream_file
from hwgen.mapping.devices.board import Board, builtin_boards

_EXAMPLE_BOARDS = {"Vivado": "arty-a7-100", "Quartus": "de10-nano"}


def core_scripts(name: str, sources: Sequence[str], mhz: float, board: Board | None) -> Files:
    """The core out of context, for the board's part where the tool knows it."""
    timing = {"Vivado": f"vendor/{name}.xdc", "Quartus": f"vendor/{name}.sdc"}
    files = {}
    for tool, example in _EXAMPLE_BOARDS.items():
        part = board if board and board.vendor_tool == tool else builtin_boards()[example]
        files[timing[tool]] = render("board/core.sdc", name, mhz=f"{mhz:.10g}")
        files |= script(
            part, name, "vendor", top_module(name), sources, timing[tool], timing[tool], mhz
        )
    return files


def script(
    board: Board,
    name: str,
    folder: str,
    module: str,
    sources: Sequence[str],
    constraints: str,
    timing: str,
    mhz: float,
) -> Files:
    file = f"{board.vendor_tool}.tcl".lower()
    text = render(
        f"board/{file}",
        name,
        module=module,
        whole=module != top_module(name),
        folder=folder,
        device=board.device,
        sources=sources,
        constraints=constraints,
        timing=timing,
        mhz=f"{mhz:.10g}",
        bitstream=bitstream_file(name, FAMILIES[board.family]),
    )
    return {f"{folder}/{file}": text}
