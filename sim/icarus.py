"""Compiles the same testbench for Icarus Verilog, whose signals can also be X or Z."""

from collections.abc import Mapping
from pathlib import Path

from cocotb_tools import config

from .builder import read_sources, workshop
from .plan import BUILD_FOLDER, WAVES_FILE, Plan
from .tools import digest_of, run_tool, tool_path

ICARUS_SUFFIX = ".vvp"
_FLAGS = ["-g2012", "-c", "timescale.f", "-o", "simulator"]
_DUMP = 'module waves; initial begin $dumpfile("{file}"); $dumpvars(0, {top}); end endmodule\n'


def build_icarus(folder: Path, plan: Plan, environment: Mapping[str, str], *, waves: bool) -> Path:
    sources, tops = read_sources(folder, plan), ["-s", plan.harness]
    if waves:
        sources["waves.v"] = _DUMP.format(file=WAVES_FILE, top=plan.harness).encode()
        tops += ["-s", "waves"]
    compiler = tool_path("iverilog", environment)
    digest = digest_of(compiler, sources, _FLAGS)
    variant = "icarus_tracing" if waves else "icarus"
    simulator = folder / BUILD_FOLDER / f"simulator-{variant}-{digest}{ICARUS_SUFFIX}"
    if not simulator.is_file():
        files = {**sources, "timescale.f": b"+timescale+1ns/1ns\n"}
        with workshop(files, "simulator", simulator) as work:
            run_tool([str(compiler), *_FLAGS, *tops, *sources], work, environment)
    return simulator


def icarus_command(simulator: Path, environment: Mapping[str, str]) -> list[str]:
    runtime = tool_path("iverilog", environment).with_name("vvp")  # it must be of the same release
    return [str(runtime), "-n", "-m", config.lib_entry("vpi", "icarus"), str(simulator), "-fst"]
