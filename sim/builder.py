"""Compiles a folder's Verilog into a cocotb simulator, unless that has been done."""

import os
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import cocotb
from cocotb_tools import config

from .compiler import UNOPTIMIZED, Compiler
from .plan import BUILD_FOLDER, BenchError, Plan
from .tools import digest_of, run_tool, tool_path

# Only the harness's few control signals are public: each public signal slows every cycle.
# The C++ compiler's time grows faster than a function's length, so functions are kept short.
_VERILATOR_FLAGS = shlex.split(
    "--cc --exe --timescale 1ns/1ns --prefix Vtop -O3 --output-split-cfuncs 400 "
    "--x-assign fast --x-initial fast -Wno-fatal -Wno-lint -Wno-style"
)
_OPTIMIZED = "-O1"
# What optimizing costs and what it saves in each cycle both grow with the design.
_CYCLES_TO_OPTIMIZE = 30_000
_CLOCK_PORT = "HARNESS_CLOCK_PORT"
_ONLY_THE_DESIGN = '`verilator_config\ncoverage_off -file "*{}*.sv"\n'


def build(
    folder: Path,
    plan: Plan,
    environment: Mapping[str, str],
    *,
    waves: bool,
    coverage: bool = False,
    cycles: float = float("inf"),
) -> Path:
    """The simulator of the sources as they are now. It reads mem/ each time that it starts.

    It is optimized if a run of so many `cycles` repays that.
    """
    sources = read_sources(folder, plan)
    verilator = tool_path("verilator", environment)
    flags = ["--vpi", "--top-module", plan.harness, *["--trace-fst"] * waves]
    if any(_CLOCK_PORT.encode() in text for text in sources.values()):
        flags += ["--no-timing", f"-D{_CLOCK_PORT}"]
        main = Path(__file__).with_name("main.cpp")
    else:  # the harness of an older folder makes its own clock
        flags.append("--timing")
        main = config.share_dir / "lib" / "verilator" / "verilator.cpp"
    sources["main.cpp"] = main.read_bytes()
    if coverage:
        flags += ["--coverage-line", "--coverage-toggle"]
        sources = {"coverage.vlt": _ONLY_THE_DESIGN.format(plan.harness).encode(), **sources}
    variant = ("tracing" if waves else "plain") + "_coverage" * coverage
    levels = [_OPTIMIZED, *[UNOPTIMIZED] * (cycles < _CYCLES_TO_OPTIMIZE)]
    for level in [environment["OPT_FAST"]] if "OPT_FAST" in environment else levels:
        settings = (flags, _VERILATOR_FLAGS, level, cocotb.__version__, config.libs_dir)
        digest = digest_of(verilator, sources, settings)
        simulator = folder / BUILD_FOLDER / f"simulator-{variant}-{digest}"
        if os.access(simulator, os.X_OK):
            return simulator
    environment = {**environment, **_compiler_flags(verilator), "OPT_FAST": level}
    compile_simulator(sources, flags, simulator, environment)
    return simulator


def compile_simulator(
    sources: Mapping[str, bytes], flags: list[str], simulator: Path, environment: Mapping[str, str]
) -> None:
    verilator = str(tool_path("verilator", environment))
    with workshop(sources, "obj/simulator", simulator) as work:
        command = [verilator, *_VERILATOR_FLAGS, *flags, "-Mdir", "obj", *sources]
        run_tool(command, work, environment)
        Compiler(work / "obj", environment).build(environment.get("OPT_FAST", _OPTIMIZED))


def read_sources(folder: Path, plan: Plan) -> dict[str, bytes]:
    """The Verilog, by file name."""
    for name in plan.sources + plan.memories:
        if not (folder / name).is_file():
            raise BenchError(f"{folder / name} is missing. Emit the design again.")
    return {Path(name).name: (folder / name).read_bytes() for name in plan.sources}


@contextmanager
def workshop(sources: Mapping[str, bytes], product: str, simulator: Path) -> Iterator[Path]:
    """A scratch folder with `sources`, whose file `product` then becomes `simulator`.

    That is named KIND-DIGEST, and replaces the others of its kind.
    """
    simulator.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=simulator.parent, prefix="compile-") as scratch:
        work = Path(scratch)
        # The compiled bytes are the hashed ones, even if a file is saved meanwhile.
        for name, text in sources.items():
            (work / name).write_bytes(text)
        yield work
        for old in simulator.parent.glob(f"{simulator.name.rpartition('-')[0]}-*"):
            if old != simulator:
                old.unlink(missing_ok=True)
        (work / product).replace(simulator)


def _compiler_flags(verilator: Path) -> dict[str, str]:
    libraries, includes = [config.libs_dir], []
    prefix = verilator.parent.parent
    if (prefix / "conda-meta").is_dir():  # its compiler does not look there by itself
        libraries.append(prefix / "lib")
        includes.append(f"-I{prefix / 'include'}")
    search = [flag for path in libraries for flag in (f"-L{path}", f"-Wl,-rpath,{path}")]
    return {
        "USER_CPPFLAGS": shlex.join(includes),
        "USER_LDFLAGS": shlex.join(search).replace("$", "$$"),
        "USER_LDLIBS": "-lcocotbvpi_verilator",
    }
