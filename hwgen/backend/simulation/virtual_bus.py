"""A design's bus shell in Verilator, with a memory, as its drivers see it."""

import os
import runpy
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from importlib import resources
from pathlib import Path
from typing import Any, Self

import numpy as np

from hwgen.backend.emit import report
from hwgen.backend.emit.bus import SOURCE_LIST, driver_file
from hwgen.backend.flow.errors import FlowError
from hwgen.backend.flow.results import read_report
from hwgen.backend.toolchain import simulation_environment
from hwgen.sim.builder import compile_simulator
from hwgen.sim.plan import BUILD_FOLDER, BenchError
from hwgen.sim.tools import digest_of, log_tail, tool_path
from hwgen.support.errors import CheckError, InputError
from hwgen.support.options import FilePath
from hwgen.support.processes import started

MEMORY_AT, MEMORY_BYTES = 0x4000_0000, 1 << 30
_PAGE_BYTES = 4096
_PATIENCE, _LEAST_CYCLES = 8, 10_000


class Buffer(np.ndarray):
    """Bytes of the simulated memory, which has no cache."""

    device_address: int

    def flush(self) -> None: ...

    def invalidate(self) -> None: ...


class VirtualBus:
    """Simulates the shell in `directory`. Its memory pauses on the share `stalls` of all cycles.

    Time passes only within `read`, `write`, `wait` and `advance`.
    """

    def __init__(self, directory: FilePath, *, stalls: float = 0.0, seed: int = 0) -> None:
        if not 0 <= stalls < 1:
            raise InputError(f"stalls must be at least 0 and below 1, not {stalls}.")
        self._folder, self._stalls, self._used = Path(directory).resolve(), stalls, 0
        try:
            self._design = report.Design(**read_report(self._folder)["design"])
            simulator = _build(self._folder, self._design)
        except (BenchError, FlowError, OSError) as error:
            raise InputError(f"Cannot simulate the bus of {directory}: {error}") from error
        with ExitStack() as stack:
            file = stack.enter_context(tempfile.NamedTemporaryFile())
            self._memory = np.memmap(file, np.uint8, "w+", shape=MEMORY_BYTES)
            simulation = started(
                [simulator, file.name, str(stalls), str(seed)],
                cwd=self._folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
            )
            self._process = stack.enter_context(simulation)
            self._resources = stack.pop_all()

    def driver(self) -> Any:
        """The folder's own Python driver, attached to this shell."""
        path = self._folder / driver_file(self._design.name)
        if not path.is_file():
            raise InputError(f"{path} is missing. Emit the design again.")
        return runpy.run_path(str(path))["Driver"](self, self.allocate, self.wait)

    def read(self, offset: int) -> int:
        return self._ask("r", offset)

    def write(self, offset: int, value: int) -> None:
        self._ask("w", offset, value)

    def advance(self, cycles: int) -> bool:
        """Runs so many cycles, or until the interrupt. Says whether that is raised."""
        return bool(self._ask("i", cycles))

    def wait(self, cycles: int) -> None:
        """Runs until the interrupt of a command that should take about `cycles`."""
        self.advance(int(_PATIENCE * (cycles + _LEAST_CYCLES) / (1 - self._stalls)))

    def reset(self) -> None:
        """Resets the whole system, which frees all buffers."""
        self._ask("x", 0)
        self._used = 0

    def allocate(self, size: int) -> Buffer:
        if self._used + size > MEMORY_BYTES:
            raise InputError(f"The simulated memory has only {MEMORY_BYTES:,} bytes.")
        buffer = self._memory[self._used : self._used + size].view(Buffer)
        buffer.device_address = MEMORY_AT + self._used
        self._used += size + -size % _PAGE_BYTES
        return buffer

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, command: str, first: int, second: int = 0) -> int:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):  # its last words follow
            self._process.stdin.write(f"{command} {first:d} {second:d}\n".encode())
        line = self._process.stdout.readline()
        if not line.strip().isdigit():
            messages = (line + self._process.communicate()[0]).decode(errors="replace")
            raise CheckError(f"The simulated bus stopped.\n{log_tail(messages)}".strip())
        return int(line)


def _build(folder: Path, design: report.Design) -> Path:
    if not (bus := design.bus):
        raise BenchError("it has no shell. Emit it with --bus axi or --bus wishbone.")
    paths = (folder / SOURCE_LIST).read_text("utf-8").split()
    sources = {Path(path).name: (folder / path).read_bytes() for path in paths}
    settings = {
        "AXI": int(bus.kind == "axi"),
        "RESET": design.reset,
        "RESET_LEVEL": int(design.reset == "rst"),
        "WORD_BYTES": bus.data_bits // 8,
        "MEMORY_AT": MEMORY_AT,
    }
    head = "".join(f"#define {key} {value}\n" for key, value in settings.items()).encode()
    sources["main.cpp"] = head + (resources.files(__package__) / "virtual_bus.cpp").read_bytes()
    environment = simulation_environment()
    digest = digest_of(tool_path("verilator", environment), sources)
    simulator = folder / BUILD_FOLDER / f"bus-{digest}"
    if not os.access(simulator, os.X_OK):
        compile_simulator(sources, ["--top-module", bus.top], simulator, environment)
    return simulator
