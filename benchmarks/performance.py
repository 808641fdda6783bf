"""Regenerates the tables of docs/evidence.md.

    python benchmarks/performance.py                   everything: many hours on two cores
    python benchmarks/performance.py speed:kws         only the runs whose names start so
    python benchmarks/performance.py --no-route speed use      cycles and estimates, in minutes

Each result is kept under build/benchmarks/. A table that a run belongs to is written again, with
the rows of all results that are there.
"""

import argparse
import io
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tarfile
import time
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from networks import model_of
from tables import MODELS, ROOT, WORK, write_table

import hwgen
from hwgen.api.pipelines import prepared_graph
from hwgen.backend.emit import emit_design
from hwgen.backend.toolchain import find_tool, simulation_environment
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.range import Range
from hwgen.mapping.goal import Folding, Goal
from hwgen.mapping.mapper import map_program
from hwgen.sim.builder import compile_simulator
from hwgen.steps.building import folder_of
from hwgen.steps.options import idle as idle_options
from hwgen.steps.options.reading import resolve
from hwgen.support.options import EmitOptions
from hwgen.support.progress import no_progress

PAGE = "evidence.md"
BOARD = "ulx3s-85f"
GOALS = {"fastest": {"fastest": True}, "default": {}}
RECORDS_MS = {
    "kws": (0.324, 0.065),
    "resnet8": (0.147, 0.096),
    "vww": (0.216, 0.114),
    "ad": ("none under 0.3", 0.068),
}
"""Of any FPGA, and of any hardware."""

OTHERS = ("mnist_cnn_float", "dscnn_int16x8", "u_net")
NOT_ROUTED = "not routed"
BUDGETS = (128, 512)
SAMPLES = 8
LANES = 64
FIRST_RELEASE = "afe621b"
PHASES = {
    "Choosing": "emit and sim",
    "Synthesizing": "Yosys",
    "Finding the sites": "place",
    "Placing and routing": "route",
    "Routing": "route",
}
"""By the words that begin an activity. Other activities count with the one before."""


class Stopwatch:
    """Processor time by phase, tools included, which other work on the machine hardly changes.

    It follows a command's progress, and shows each new activity.
    """

    def __init__(self, phase):
        self.seconds, self._phase, self._activity = Counter(), phase, ""
        self._since = sum(os.times()[:4])

    def __call__(self, activity, done=0, total=0):
        if activity != self._activity:
            print(f"{time.strftime('%X')}   {activity}", flush=True)
            self.stop()
            phases = (phase for words, phase in PHASES.items() if activity.startswith(words))
            self._phase, self._activity = next(phases, self._phase), activity

    def stop(self):
        now = sum(os.times()[:4])
        self.seconds[self._phase] += now - self._since
        self._since = now
        return dict(self.seconds)


def plan(name, models, folder, **goal):
    """The figures of `build`'s report that are known before any Verilog is written."""
    model, options = model_of(models / name)
    settings = resolve(options | goal, EmitOptions)
    graph = prepared_graph(model, settings, no_progress, idle_options.FOR_VECTORS)
    watch = Stopwatch("plan")
    design = folder_of(graph, settings, no_progress).design
    seconds = watch.stop()
    figures = {
        "clock_mhz": design.clock_mhz,
        "multipliers": design.multipliers,
        "macs_executed": design.macs_executed,
        "interval_cycles": design.interval,
        "latency_cycles": design.latency,
        "estimate": {key: math.ceil(amount) for key, amount in vars(design.area).items()},
    }
    return {"model": {"macs": hwgen.inspect(graph).macs}, "design": figures, "seconds": seconds}


def build(name, models, folder, *, samples=SAMPLES, **goal):
    """The design's report, after checking its cycles, and any outputs that tflite-micro gave."""
    source = models / name
    model, options = model_of(source)
    if source.exists():
        options["data"] = source / "data.npz"
    shutil.rmtree(folder, ignore_errors=True)  # or finished steps would take no time
    watch = Stopwatch("emit and sim")
    built = hwgen.build(model, folder, samples=samples, progress=watch, **options, **goal)
    for key in "interval_cycles", "latency_cycles":
        np.testing.assert_equal(getattr(built.simulation, key), built.report["design"][key])
    if (source / "model.tflite").exists():
        [outputs] = built.simulation.outputs.values()
        np.testing.assert_array_equal(outputs, np.load(source / "expected.npy")[:samples])
    return built.report | {"seconds": watch.stop()}


def first_release(name, models, folder):
    """The report of the design that version 0.1.0, from this clone's history, gives the board."""
    code = WORK / FIRST_RELEASE
    if not code.exists():
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(code, filter="data")
        for package in "boards", "rtl_templates", "sim":  # as installing it would
            (code / package).rename(code / "hwgen" / package)
    shutil.rmtree(folder, ignore_errors=True)
    script = (
        "import sys, pathlib, hwgen, networks\n"
        "model, options = networks.model_of(pathlib.Path(sys.argv[1]))\n"
        f"hwgen.emit_rtl(model, sys.argv[2], board={BOARD!r}, **options)"
    )
    command = [sys.executable, "-c", script, (models / name).resolve(), folder]
    paths = {"PYTHONPATH": str(ROOT / "benchmarks")}
    subprocess.run(command, cwd=code, env=os.environ | paths, check=True)
    return json.loads((folder / "report.json").read_bytes())


def logic_multipliers(inputs, models, folder):
    """The cells of the multipliers, adders and accumulators of a dense layer without DSP blocks."""
    builder = ProgramBuilder()
    vector = builder.input("x", (1, 1, 256), Range(-128, 127))
    weights = np.random.default_rng(0).integers(-128, 128, (64, 1, 1, 256))
    program = builder.finish(
        builder.rescale(builder.conv(vector, weights, name="dense"), name="dense", shift=11)
    )
    folding = Folding(inputs=inputs, outputs=LANES // inputs)
    design = map_program(program, Goal(multipliers=LANES, max_dsp=0, foldings={"dense": folding}))
    emit_design(design, program.prologue, folder, name="unit")
    cells = 0
    for core in ("matvec", "accumulator"):
        [source] = folder.glob(f"rtl/unit_dense_{core}.v")
        script = "synth_ecp5 -nowidelut; tee -q -o stat.json stat -json"
        subprocess.run([find_tool("yosys"), "-q", "-p", script, source], cwd=folder, check=True)
        found = json.loads((folder / "stat.json").read_bytes())["design"]["num_cells_by_type"]
        cells += found.get("LUT4", 0) + 2 * found.get("CCU2C", 0)
    return {"cells": cells}


def simulator_speed(models, folder):
    source = models / "mnist_cnn_float"
    hwgen.emit_rtl(
        source / "model.onnx", folder, calibrate=source / "calibration.npz", multipliers=64
    )
    files = {path.name: path.read_bytes() for path in folder.glob("rtl/*.v")}
    files["main.cpp"] = (ROOT / "benchmarks" / "bare_driver.cpp").read_bytes()
    bare = folder / "build" / "bare-driver"
    compile_simulator(files, ["--top-module", "model_top"], bare, simulation_environment())
    hwgen.simulate(folder, samples=1)

    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    run = hwgen.simulate(folder, data=source / "data.npz", samples=400)
    printed = subprocess.check_output([bare, str(run.cycles), str(28 * 28)], cwd=folder)
    os.sched_setaffinity(0, allowed)
    return {"hwgen": run.cycles / run.seconds, "bare": float(printed)}


def all_runs(route):
    on_board = partial(build if route else plan, board=BOARD)
    budgeted = partial(build, samples=2) if route else plan
    return {
        **{
            f"speed:{model}:{name}": partial(on_board, f"mlperf_{model}_int8", **goal)
            for name, goal in GOALS.items()
            for model in RECORDS_MS
        },
        **{
            f"others:{model}:{name}": partial(run, model)
            for model in OTHERS
            for name, run in {
                "0.1.0": first_release,
                **{name: partial(on_board, **goal) for name, goal in GOALS.items()},
            }.items()
        },
        **{
            f"use:{model}:{budget}": partial(budgeted, f"mlperf_{model}_int8", multipliers=budget)
            for model in RECORDS_MS
            for budget in BUDGETS
        },
        **{f"logic:{inputs}": partial(logic_multipliers, inputs) for inputs in (64, 16, 8)},
        "simulator": simulator_speed,
    }


class Figures(NamedTuple):
    """Measured where the design was simulated and routed, and otherwise predicted."""

    cycles: int
    mhz: float | None
    cells: int
    dsp: int
    bram: int

    @classmethod
    def of(cls, report):
        area = report.get("synth") or report["design"]["estimate"]
        return cls(
            (report.get("sim") or report["design"])["latency_cycles"],
            area.get("fmax_mhz"),
            area.get("packed_cells", area["logic_cells"]),
            area["dsp"],
            area["bram"],
        )

    @property
    def cells_text(self):
        return f"{self.cells:,}" if self.mhz else f"about {round(self.cells, -2):,}"


def write_speed(results):
    rows = []
    for name, report in results.items():
        (_, model, goal), found = name.split(":"), Figures.of(report)
        rows.append(
            [
                *(f"`mlperf_{model}_int8`", goal, f"{found.cycles:,}", found.mhz or NOT_ROUTED),
                f"**{found.cycles / found.mhz / 1000:.3f}**" if found.mhz else NOT_ROUTED,
                *RECORDS_MS[model],
                *(found.cells_text, found.dsp, found.bram),
                ", ".join(f"{step} {spent:.0f}" for step, spent in report["seconds"].items()),
            ]
        )
    speed = ["Latency, cycles", "Fmax, MHz", "Latency, ms", "FPGA record, ms", "Any record, ms"]
    area = ["Logic cells", "DSP", "Block RAM"]
    write_table(PAGE, "speed", ["Model", "Goal", *speed, *area, "Tool time, s"], rows)
    print("The records were measured on boards. Our figures are not from a physical board.\n")


def write_others(results):
    rows = []
    for name, report in results.items():
        (_, model, goal), found = name.split(":"), Figures.of(report)
        macs = report["model"]["macs"]
        per_cycle, mhz = macs / found.cycles, found.mhz or report["design"]["clock_mhz"]
        rows.append(
            [
                *(f"`{model}`", goal, f"{macs:,}", f"{found.cycles:,}", found.cells_text),
                *(f"{per_cycle:.0f}", f"{1000 * per_cycle / found.cells:.1f}"),
                f"{mhz:g}" if found.mhz else f"{mhz:g}, {NOT_ROUTED}",
                *(f"{per_cycle * mhz / 1000:.1f}", f"{per_cycle * mhz / found.cells:.2f}"),
            ]
        )
    per_cycle = ["Products per cycle", "The same per 1,000 cells"]
    per_second = ["Clock, MHz", "Billion products/s", "Million products/s per cell"]
    header = ["Model", "Design", "Products", "Latency, cycles", "Logic cells"]
    write_table(PAGE, "others", [*header, *per_cycle, *per_second], rows)


def write_use(results):
    rows = []
    for name, report in results.items():
        _, model, budget = name.split(":")
        design, macs = report["design"], report["model"]["macs"]
        interval = (report.get("sim") or design)["interval_cycles"]
        rows.append(
            [
                *(f"`mlperf_{model}_int8`", budget, design["multipliers"], f"{interval:,.0f}"),
                *(f"{macs / int(budget) / interval:.1%}", f"{design['macs_executed'] / macs:.0%}"),
            ]
        )
    header = ["Model", "Budget", "Multipliers", "Interval, cycles", "Use", "Products computed"]
    write_table(PAGE, "use", header, rows)


def write_logic(results):
    rows = []
    for name, result in results.items():
        inputs = int(name.split(":")[1])
        rows.append([f"{inputs} × {LANES // inputs}", f"{result['cells'] / LANES:.1f}"])
    write_table(PAGE, "logic", ["Inputs × outputs", "Logic cells per multiply-accumulate"], rows)


def write_simulator(results):
    [speed] = results.values()
    row = [
        f"{speed['hwgen']:,.0f}",
        f"{speed['bare']:,.0f}",
        f"{speed['hwgen'] / speed['bare']:.0%}",
    ]
    write_table(PAGE, "simulator", ["`hwgen sim`, cycles/s", "Bare C++, cycles/s", "Share"], [row])


TABLES = {
    "speed": write_speed,
    "others": write_others,
    "use": write_use,
    "logic": write_logic,
    "simulator": write_simulator,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("prefixes", nargs="*", default=[""], metavar="RUN")
    parser.add_argument("--models", type=Path, default=MODELS, help="the public models' folder")
    parser.add_argument("--no-route", action="store_true", help="only predict cycles and area")
    arguments = parser.parse_args()
    runs = all_runs(route=not arguments.no_route)
    WORK.mkdir(parents=True, exist_ok=True)
    folders = {name: WORK / re.sub(r"[:.]", "-", name) for name in runs}
    kept = {name: folder.with_suffix(".json") for name, folder in folders.items()}
    for name, run in runs.items():
        if name.startswith(tuple(arguments.prefixes)):
            print(f"{time.strftime('%X')} {name}", flush=True)
            kept[name].write_text(json.dumps(run(arguments.models, folders[name])))
            table = name.partition(":")[0]
            rows = [other for other in runs if other.startswith(table) and kept[other].exists()]
            TABLES[table]({other: json.loads(kept[other].read_bytes()) for other in rows})


if __name__ == "__main__":
    main()
