"""Gives a folder's testbench its tools and its vectors, and turns its outcome into a result."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hwgen.backend.accuracy import top1_accuracy
from hwgen.backend.emit.vectors import golden_vectors, synthetic_frames
from hwgen.backend.flow.errors import FlowError
from hwgen.backend.flow.results import read_report, recording
from hwgen.backend.results import Simulation
from hwgen.backend.simulation.coverage import measure_coverage
from hwgen.backend.simulation.netlist import netlist_bench
from hwgen.backend.simulation.through_bus import run_through_bus
from hwgen.backend.toolchain import simulation_environment, tool_environment
from hwgen.data import Dataset
from hwgen.graph.file import load_graph
from hwgen.integer.detecting import detected
from hwgen.integer.file import load_program
from hwgen.integer.golden import execute
from hwgen.integer.host import decode_outputs, encode_inputs
from hwgen.integer.program import Program
from hwgen.quant.pixels import checked_samples
from hwgen.sim.builder import build
from hwgen.sim.icarus import build_icarus
from hwgen.sim.plan import SIMULATORS, VECTORS_FILE, BenchError, Plan, Vectors, plain_count
from hwgen.sim.runner import Runner, check_options, expected_cycles
from hwgen.support.errors import CheckError, InputError
from hwgen.support.progress import Progress, no_progress

log = logging.getLogger(__name__)


def simulate(
    directory: str | Path,
    *,
    data: str | Path | np.ndarray | Mapping[str, np.ndarray] | Dataset | None = None,
    samples: int | None = None,
    stalls: float = 0.0,
    waves: bool = False,
    seed: int = 0,
    netlist: bool = False,
    resets: int = 0,
    simulator: str = "verilator",
    coverage: bool = False,
    progress: Progress = no_progress,
) -> Simulation:
    """Simulates `data`, or the stored vectors, and records the outcome in report.json.

    Raises `CheckError` if any stream differs from the golden model, or the design hangs. With
    the simulator "icarus", so does an X or a Z on a stream.
    """
    folder = Path(directory).resolve()
    with _recorded(folder) as record:
        check_options(samples, stalls, resets)
        plan = Plan.load(folder)
        _check_mode(plan, simulator, resets=resets, coverage=coverage, netlist=netlist)
        program = load_program(folder / plan.model)
        rough = data is None and samples is None and not netlist
        if data is None:
            if samples is None and (netlist or simulator == "icarus"):  # these are slow
                samples = plain_count(plan.interval)
            labels, vectors = None, _stored_vectors(folder, plan, program, samples, seed, progress)
        else:
            dataset = checked_samples(data, load_graph(folder / plan.model), samples)
            if samples is not None and samples > len(dataset):
                log.warning("The data has only %d samples; simulating those", len(dataset))
            inputs = encode_inputs(program, dataset.inputs)
            labels, vectors = dataset.labels, golden_vectors(program, plan, inputs, progress)

        bench = folder
        if netlist:
            bench, plan, vectors = netlist_bench(folder, plan, vectors, progress)

        def expected(index: int, sample: int) -> np.ndarray:
            first = 0 if plan.carries_state else sample
            frame = {i: vectors.codes[i][first : sample + 1] for i in plan.indices("input")}
            codes, value = _by_value(plan, frame), plan.probes[index].value
            return execute(program, codes, [value])[value][-1:]

        progress("Building the simulator", 0, 0)
        cycles = expected_cycles(plan, len(vectors), stalls=stalls, resets=resets, rough=rough)
        built, environment = _build(bench, plan, simulator, cycles, waves=waves, coverage=coverage)
        progress("Simulating", 0, len(vectors))
        outcome = Runner(bench, plan, built, vectors, environment, coverage).run(
            stalls=stalls,
            seed=seed,
            waves=waves,
            resets=resets,
            rough=rough,
            expected=expected,
            progress=lambda done: progress("Simulating", done, len(vectors)),
        )
        summary = {**outcome.summary, "netlist": netlist}
        summary["coverage"] = measure_coverage(folder, plan, outcome.coverage) if coverage else None
        if waves:
            summary["waves"] = str(bench.relative_to(folder) / summary["waves"])
        on_bus = read_report(folder)["design"].get("bus")
        if on_bus and summary["passed"] and simulator == "verilator" and not netlist:
            progress("Simulating through the bus", 0, 0)
            bus = run_through_bus(folder, plan, vectors, stalls=stalls, seed=seed, resets=resets)
            failure = bus.pop("failure")
            summary |= {"bus": bus, "failure": failure, "passed": not failure}
        record(summary)

    if not summary["passed"]:
        raise CheckError(_failure(folder, summary))
    figures = {
        field.name: summary[field.name] for field in fields(Simulation) if field.name in summary
    }
    outputs = detected(program.epilogue, decode_outputs(program, _by_value(plan, outcome.outputs)))
    return Simulation(**figures, outputs=outputs, accuracy=top1_accuracy(outputs, labels))


@contextmanager
def _recorded(folder: Path) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Gives the function that records a run's summary. The run's errors become hwgen's."""
    try:
        with recording(folder, "sim") as record:
            yield record
    except (BenchError, FlowError) as error:
        raise InputError(str(error)) from error
    except OSError as error:
        raise InputError(f"Cannot simulate in {folder}: {error}") from error


def _check_mode(plan: Plan, simulator: str, *, resets: int, coverage: bool, netlist: bool) -> None:
    if simulator not in SIMULATORS:
        raise InputError(f"There is no simulator {simulator!r}. Use {' or '.join(SIMULATORS)}.")
    if coverage and (netlist or simulator == "icarus"):
        other = "--netlist" if netlist else "--simulator icarus"
        raise InputError(f"Coverage is measured on the RTL, by Verilator. Leave out {other}.")
    if resets:
        plan.require("--resets")
    if coverage:
        plan.require("--coverage")
    if simulator == "icarus":
        plan.require("--simulator icarus")


def _stored_vectors(
    folder: Path, plan: Plan, program: Program, samples: int | None, seed: int, progress: Progress
) -> Vectors:
    """The first `samples` of them, with random frames added if there are too few."""
    stored = Vectors.load(folder / VECTORS_FILE)
    if samples is None or samples <= len(stored):
        return stored.take(np.arange(len(stored))[:samples])
    more = synthetic_frames(program, samples - len(stored), seed + 1, extremes=False)
    if plan.carries_state:  # the stream goes on from the stored frames
        first = _by_value(plan, {index: stored.codes[index] for index in plan.indices("input")})
        whole = {name: np.concatenate([first[name], more[name]]) for name in more}
        return golden_vectors(program, plan, whole, progress)
    return Vectors.join([stored, golden_vectors(program, plan, more, progress)])


def _by_value(plan: Plan, codes: Mapping[int, np.ndarray]) -> dict[str, np.ndarray]:
    probes = plan.probes
    return {
        probes[i].value: c.reshape(-1, *probes[i].shape).astype(np.int64) for i, c in codes.items()
    }


def _build(
    folder: Path, plan: Plan, simulator: str, cycles: float, *, waves: bool, coverage: bool
) -> tuple[Path, dict[str, str]]:
    if simulator == "icarus":
        environment = tool_environment("iverilog")
        return build_icarus(folder, plan, environment, waves=waves), environment
    # Releases differ in what they count, and in whether they tell instances apart.
    environment = simulation_environment(pinned=coverage)
    build_in = partial(build, folder, plan, waves=waves, coverage=coverage, cycles=cycles)
    try:
        return build_in(environment), environment
    except BenchError as error:
        if not any(header in str(error) for header in ("lz4.h", "zlib.h")):
            raise
    log.warning("The Verilator on PATH lacks the libraries for FST files; using hwgen's own")
    environment = simulation_environment(pinned=True)
    return build_in(environment), environment


def _failure(folder: Path, summary: Mapping[str, object]) -> str:
    lines = [str(summary["failure"])]
    if summary["mismatches"] or summary["inner_mismatches"]:
        lines.append(
            f"In {summary['samples']} samples there are {summary['mismatches']} mismatches at the "
            f"outputs, and {summary['inner_mismatches']} frames of inner streams differ."
        )
    if summary["netlist"]:
        lines.append("If the RTL passes without --netlist, synthesis has changed what it computes.")
    if summary["waves"]:
        lines.append(f"The waves are in {folder / str(summary['waves'])}.")
    else:
        lines.append(
            "If rtl/ or mem/ was edited, emit the design again. --waves shows the signals."
        )
    return "\n".join(lines)
