"""A design's board wrapper, link and core in Verilator, behind a pseudo-terminal."""

import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from importlib import resources
from pathlib import Path
from typing import Self

from hwgen.backend.emit.link import link_module, link_rtl
from hwgen.backend.emit.link_plan import LinkPlan
from hwgen.backend.emit.names import Files
from hwgen.backend.emit.templates import render
from hwgen.backend.toolchain import simulation_environment
from hwgen.gateware.link.protocol import FEWEST_BIT_CYCLES, LINE_PINS
from hwgen.sim.builder import compile_simulator
from hwgen.sim.plan import BUILD_FOLDER, BenchError, Plan
from hwgen.sim.tools import log_tail
from hwgen.support.errors import CheckError, InputError
from hwgen.support.options import FilePath
from hwgen.support.processes import started
from hwgen.support.progress import Progress, no_progress

_STARTS = ("loaded", "flashed", "empty")


class VirtualBoard:
    """Serves the design in `directory` on the serial port `port`, until it is closed.

    A bit takes the fewest cycles that the link allows, or with `real_baud` as long as on the board.
    For SPI, the port answers each byte with the one that the board sent meanwhile.

    A board with a memory for the image can `start` with that "loaded" already, "flashed" as after
    `make flash`, or "empty" as a new board is after `make program`.
    """

    port: str

    def __init__(
        self,
        directory: FilePath,
        *,
        real_baud: bool = False,
        start: str = "loaded",
        progress: Progress = no_progress,
    ) -> None:
        if start not in _STARTS:
            raise InputError(f"start must be one of {', '.join(_STARTS)}, not {start!r}.")
        if not hasattr(os, "openpty"):
            raise InputError("The virtual board needs pseudo-terminals. On Windows, use WSL.")
        import tty

        folder = Path(directory).resolve()
        plan = LinkPlan.load(folder)
        bit_cycles = plan.bit_cycles if real_baud else FEWEST_BIT_CYCLES[plan.line]
        host_bit = _host_bit_cycles(folder, plan) if real_baud else bit_cycles
        progress("Building the virtual board", 0, 0)
        try:
            simulator = _build(folder, plan, bit_cycles, start)
        except BenchError as error:
            raise InputError(str(error)) from error
        with ExitStack() as stack:
            self._counter = stack.enter_context(tempfile.TemporaryFile()).fileno()
            board_end, host_end = os.openpty()
            # Held open here, the port outlives each host. The simulator ends when nobody has it.
            stack.callback(os.close, host_end)
            with open(board_end, "r+b", buffering=0) as line:
                tty.setraw(host_end)
                self.port = os.ttyname(host_end)
                simulation = started(
                    [simulator, str(host_bit), str(board_end), str(self._counter)],
                    cwd=folder,
                    pass_fds=[line.fileno(), self._counter],
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                )
                self._process = stack.enter_context(simulation)
            self._resources = stack.pop_all()

    @property
    def cycles(self) -> int:
        """Of the board's clock so far. Time stands still while the link waits for the host."""
        return int.from_bytes(os.pread(self._counter, 8, 0), sys.byteorder)

    def wait(self) -> None:
        """Blocks until an interrupt. If the simulator stops by itself, that is `CheckError`."""
        messages = self._process.communicate()[0].decode(errors="replace")
        raise CheckError(f"The virtual board stopped.\n{log_tail(messages)}".strip())

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _host_bit_cycles(folder: Path, plan: LinkPlan) -> float:
    """The host's bits do not last a whole number of the board's cycles."""
    board = json.loads((folder / "report.json").read_bytes()).get("board") or {}
    return board["clock_mhz"] * 1e6 / plan.baud if "baud" in board else plan.bit_cycles


def _build(folder: Path, plan: LinkPlan, bit_cycles: int, start: str) -> Path:
    bench, module = Plan.load(folder), link_module(plan.name)
    core = [path for path in bench.sources if path.startswith("rtl/")]
    for path in core + bench.memories:
        if not (folder / path).is_file():
            raise InputError(f"{folder / path} is missing. Emit the design again.")
    sources: Files = {Path(path).name: (folder / path).read_bytes() for path in core}
    around = set(folder.glob(f"board/{plan.name}_*.v")) - {folder / f"board/{plan.name}_board.v"}
    sources |= {path.name: path.read_bytes() for path in sorted(around)}
    if f"{module}.v" not in sources:
        sources |= {Path(path).name: text for path, text in link_rtl(plan).items()}
    # Verilator sets parameters only on the top level, and the link can lie below it.
    sources[f"{module}.v"] = re.sub(
        rb"(?<=BIT_CYCLES = )\d+", b"%d" % bit_cycles, sources[f"{module}.v"], count=1
    )
    if f"{plan.name}_system.v" in sources:
        module = f"{plan.name}_virtual_board"
        values = {"line_pins": LINE_PINS[plan.line], "store": plan.store, "start": start}
        sources[f"{module}.v"] = render("virtual_board.v", plan.name, **values)
    main = (resources.files(__package__) / "virtual_board.cpp").read_bytes()
    sources["main.cpp"] = b"#define SPI %d\n%s" % (plan.line == "spi", main)
    digest = hashlib.sha256(repr(sources).encode()).hexdigest()[:16]
    simulator = folder / BUILD_FOLDER / f"board-{bit_cycles}-{digest}"
    if not os.access(simulator, os.X_OK):
        compile_simulator(sources, ["--top-module", module], simulator, simulation_environment())
    return simulator
