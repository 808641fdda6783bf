"""Regenerates the tables of docs/evidence.md.

    python benchmarks/performance.py                   everything: many hours on two cores
    python benchmarks/performance.py speed:kws         only the runs whose names start so
    python benchmarks/performance.py --no-route speed use      cycles and estimates, in minutes

A run replaces its own row, and leaves all others. A routed row has a digest of its design and of
the flow. While that digest is right, the row stays: the design is only simulated, and with
--no-route only emitted. --again routes it all the same.
"""

import argparse
import hashlib
import io
import itertools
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
from tables import MODELS, ROOT, WORK, read_table, write_table

import hwgen
from hwgen.api.pipelines import prepared_graph
from hwgen.backend.emit import emit_design
from hwgen.backend.toolchain import find_tool
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.range import Range
from hwgen.mapping.goal import Folding, Goal
from hwgen.mapping.mapper import map_program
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
    "Checking the route": "nextpnr",
}
"""By the words that begin an activity. Other activities count with the one before."""

FLOW = "analysis delays fabric families fanout operands packing placer retiming router search"
DECISIVE = ["rtl/*", "mem/*", "board/*", *(f"flow/{name}.py" for name in FLOW.split())]
DECISIVE += ["flow/spreading.py", "flow/tiles.py", "flow/wires.py"]
"""The files of an emitted folder that decide what is routed."""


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


def digest_of(folder):
    digest = hashlib.sha256()
    for path in (path for pattern in DECISIVE for path in sorted(folder.glob(pattern))):
        digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:8]


def check(simulation, design, source):
    """Its cycles, and any outputs that tflite-micro gave."""
    for key in "interval_cycles", "latency_cycles":
        np.testing.assert_equal(getattr(simulation, key), design[key])
    if (source / "model.tflite").exists():
        [outputs] = simulation.outputs.values()
        np.testing.assert_array_equal(outputs, np.load(source / "expected.npy")[: len(outputs)])


def data_of(source):
    return {"data": source / "data.npz"} if source.exists() else {}


def build(name, models, folder, *, samples=SAMPLES, **goal):
    """The design's report, after checking it."""
    source = models / name
    model, options = model_of(source)
    shutil.rmtree(folder, ignore_errors=True)  # or finished steps would take no time
    watch, digests = Stopwatch("emit and sim"), []

    def progress(activity, *counts):
        if activity.startswith("Synthesizing") and not digests:  # before the clock is changed
            digests.append(digest_of(folder))
        watch(activity, *counts)

    options |= data_of(source) | goal
    built = hwgen.build(model, folder, samples=samples, progress=progress, **options)
    check(built.simulation, built.report["design"], source)
    return built.report | {"seconds": watch.stop(), "digest": "".join(digests)}


def on_board(name, models, folder, *, route, routed, **goal):
    """As `build` or `plan`, but None if the design still has the digest of the one `routed`."""
    if routed:
        source = models / name
        model, options = model_of(source)
        shutil.rmtree(folder, ignore_errors=True)
        hwgen.emit_rtl(model, folder, board=BOARD, **options, **goal)
        if digest_of(folder) == routed:
            if route:
                design = json.loads((folder / "report.json").read_bytes())["design"]
                check(hwgen.simulate(folder, samples=SAMPLES, **data_of(source)), design, source)
            return None
    return (build if route else plan)(name, models, folder, board=BOARD, **goal)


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


def all_runs(route, again):
    """By name: the first cells of its row, which tell it from others, and what fills the rest."""
    budgeted, runs = partial(build, samples=2) if route else plan, {}

    def add_on_board(table, short, model, goal):
        label = [f"`{model}`", goal]
        digests = (row[-1] for row in read_table(PAGE, table) if row[:2] == label and not again)
        routed = next((digest for digest in digests if re.fullmatch("[0-9a-f]{8}", digest)), None)
        run = partial(on_board, model, route=route, routed=routed, **GOALS[goal])
        runs[f"{table}:{short}:{goal}"] = label, run

    for goal in GOALS:
        for model in RECORDS_MS:
            add_on_board("speed", model, f"mlperf_{model}_int8", goal)
    for model in OTHERS:
        runs[f"others:{model}:0.1.0"] = [f"`{model}`", "0.1.0"], partial(first_release, model)
        for goal in GOALS:
            add_on_board("others", model, model, goal)
    for short, budget in itertools.product(RECORDS_MS, BUDGETS):
        model = f"mlperf_{short}_int8"
        run = partial(budgeted, model, multipliers=budget)
        runs[f"use:{short}:{budget}"] = [f"`{model}`", str(budget)], run
    for inputs in 64, 16, 8:
        label = [f"{inputs} × {LANES // inputs}"]
        runs[f"logic:{inputs}"] = label, partial(logic_multipliers, inputs)
    return runs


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


def speed_cells(report, model, goal):
    found = Figures.of(report)
    # The digest does not cover the code that plans, emits and simulates.
    steps = [step for step in report["seconds"] if step not in ("plan", "emit and sim")]
    return [
        *(f"{found.cycles:,}", found.mhz or NOT_ROUTED),
        f"**{found.cycles / found.mhz / 1000:.3f}**" if found.mhz else NOT_ROUTED,
        *(*RECORDS_MS[model], found.cells_text, found.dsp, found.bram),
        ", ".join(f"{step} {report['seconds'][step]:.0f}" for step in steps) or NOT_ROUTED,
        report.get("digest", "none"),
    ]


def others_cells(report, model, goal):
    found, macs = Figures.of(report), report["model"]["macs"]
    per_cycle, mhz = macs / found.cycles, found.mhz or report["design"]["clock_mhz"]
    return [
        *(f"{macs:,}", f"{found.cycles:,}", found.cells_text),
        *(f"{per_cycle:.0f}", f"{1000 * per_cycle / found.cells:.1f}"),
        f"{mhz:g}" if found.mhz else f"{mhz:g}, {NOT_ROUTED}",
        *(f"{per_cycle * mhz / 1000:.1f}", f"{per_cycle * mhz / found.cells:.2f}"),
        report.get("digest", "none"),
    ]


def use_cells(report, model, budget):
    design, macs = report["design"], report["model"]["macs"]
    interval = (report.get("sim") or design)["interval_cycles"]
    use, computed = macs / int(budget) / interval, design["macs_executed"] / macs
    return [design["multipliers"], f"{interval:,.0f}", f"{use:.1%}", f"{computed:.0%}"]


TABLES = {
    "speed": (
        "Model|Goal|Latency, cycles|Fmax, MHz|Latency, ms|FPGA record, ms|Any record, ms"
        "|Logic cells|DSP|Block RAM|Tool time, s|Digest",
        speed_cells,
    ),
    "others": (
        "Model|Design|Products|Latency, cycles|Logic cells|Products per cycle"
        "|The same per 1,000 cells|Clock, MHz|Billion products/s|Million products/s per cell"
        "|Digest",
        others_cells,
    ),
    "use": ("Model|Budget|Multipliers|Interval, cycles|Use|Products computed", use_cells),
    "logic": (
        "Inputs × outputs|Logic cells per multiply-accumulate",
        lambda result, inputs: [f"{result['cells'] / LANES:.1f}"],
    ),
}


def write_row(name, label, result):
    """Without a `result`, the table is only shown."""
    table, *parts = name.split(":")
    header, cells = TABLES[table][0].split("|"), TABLES[table][1]
    rows = {tuple(row[: len(label)]): row for row in read_table(PAGE, table)}
    if result:
        rows[tuple(label)] = [*label, *cells(result, *parts)]
    filled = (row + ["none"] * (len(header) - len(row)) for row in rows.values())
    write_table(PAGE, table, header, filled)
    if table == "speed":
        print("The records were measured on boards. Our figures are not from a physical board.\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("prefixes", nargs="*", default=[""], metavar="RUN")
    parser.add_argument("--models", type=Path, default=MODELS, help="the public models' folder")
    parser.add_argument("--no-route", action="store_true", help="only predict cycles and area")
    parser.add_argument("--again", action="store_true", help="also if the design is the same")
    arguments = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    for name, (label, run) in all_runs(not arguments.no_route, arguments.again).items():
        if name.startswith(tuple(arguments.prefixes)):
            print(f"{time.strftime('%X')} {name}", flush=True)
            result = run(arguments.models, WORK / re.sub(r"[:.]", "-", name))
            if not result:
                print("The design and the flow are those of the routed row, which stays.")
            write_row(name, label, result)


if __name__ == "__main__":
    main()
