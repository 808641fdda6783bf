"""Regenerates the table of docs/evidence.md: time and memory at one size, and at ten times that.

    python benchmarks/scaling.py                               everything
    python benchmarks/scaling.py encoder dense --phase import  only these rows

It needs Linux, and exits with 1 if a ratio is above the limit.
"""

import argparse
import ctypes
import gc
import json
import logging
import multiprocessing
import re
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import scaling_models as models
from tables import WORK, write_table

import hwgen
from hwgen.steps.preparing import dataset_for

FACTOR, LIMIT, SAMPLES = 10, 12, 64
PHASES = ("import", "quantization", "emission", "inspection")
HEADER = ("What grows", "Phase", "From", "Seconds", "Ratio", "MB", "Ratio")
# The smaller size for each phase. A quick phase gets a large model, to stand clear of the noise.
RUNS = {
    "chain": ("Dense layers", models.dense_chain, (200, 60, 20)),
    "residual": ("Residual blocks", models.residual_blocks, (60, 20, 6, 60)),
    "qdq": ("Q/DQ convolutions", models.qdq_chain, (100, None, 12)),
    "partly": ("Q/DQ layers, float weights", models.partly_quantized, (None, 50, None)),
    "tflite": ("TFLite residual blocks", models.tflite_blocks, (200, None, 8)),
    "encoder": ("Transformer layers", models.encoder, (20, 10, 2, 20)),
    "dense": ("Dense weights", models.wide_dense, (4_000_000, 1_000_000, 2_000_000)),
    "conv": ("Convolution weights", models.wide_convolutions, (4_000_000, 500_000, 500_000)),
    "samples": ("Samples", None, (10_000, 5_000, 5_000)),
    "board": ("Q/DQ convolutions, `--board`", models.qdq_chain, (None, None, 6)),
    "latency": ("Q/DQ convolutions, `--latency`", models.qdq_chain, (None, None, 6)),
    "engine": ("Q/DQ convolutions, on an engine", models.qdq_chain, (None, None, 40)),
}
# The options for so many layers.
GOALS = {
    "board": lambda layers: {"board": "ulx3s-85f"},
    "latency": lambda layers: {"latency": f"{15 * layers}us"},
    "engine": lambda layers: {"board": "ulx3s-85f", "architecture": "engine"},
}
QUANTIZED = ("qdq", "tflite", *GOALS)


def write_inputs(run, size, folder):
    """The model's path, and that of its calibration data if it needs any."""
    if run == "samples":
        (model, shape), count = models.residual_blocks(folder, 1), size
    else:
        (model, shape), count = RUNS[run][1](folder, size), SAMPLES
    if run in QUANTIZED:
        return model, None
    np.savez(folder / "data.npz", x=np.random.default_rng(0).standard_normal((count, *shape), "f4"))
    return model, folder / "data.npz"


def phases(model, data, folder, goal=None):
    """Does a phase at each step, and then gives its name."""
    graph = hwgen.load(model)
    options = {"calibrate": dataset_for(data, graph)} if data else {}
    yield "import"
    if data:
        graph = hwgen.quantize(graph, accept_loss=True, **options)
        yield "quantization"
    hwgen.emit_rtl(graph, folder / "design", **options, **(goal or {}))
    yield "emission"


def cpu_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def forget_peak():
    """Memory that was freed goes back to the system, where a later phase cannot use it unseen."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def ballast():
    """Objects that fill the allocators' free places, where a small model would fit unseen."""
    held = None
    for size in (*range(16, 512, 16), 4096, 1024):
        before = megabytes("RssAnon")
        while megabytes("RssAnon") < before + 0.1:
            for _ in range(50):
                held = held, bytes(size)
    return held


def measure(phase, model, data, folder, goal):
    """The phase's seconds, and its peak memory above what the process held before the import."""
    forget_peak()
    _held = ballast()
    gc.freeze()  # or each full collection would also walk the libraries, a constant
    idle, start = megabytes("RssAnon"), cpu_seconds()
    if phase == "inspection":
        hwgen.inspect(model)
    for done in () if phase == "inspection" else phases(model, data, folder, goal):
        if done == phase:
            break
        forget_peak()
        start = cpu_seconds()
    return cpu_seconds() - start, megabytes("VmHWM") - megabytes("RssFile") - idle


def forked(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(function, *arguments).result()


def figures(run, phase, size, repeats=1):
    with tempfile.TemporaryDirectory() as folder:
        goal = GOALS[run](size) if run in GOALS else None
        inputs = *forked(write_inputs, run, size, Path(folder)), Path(folder), goal
        return np.mean([forked(measure, phase, *inputs) for _ in range(repeats)], axis=0)


def warm_up():
    """Imports and templates cost the same at any size, so they are paid before the fork."""
    for run in ("encoder", "tflite", "board"):
        with tempfile.TemporaryDirectory() as folder:
            goal = GOALS[run](1) if run in GOALS else None
            list(phases(*write_inputs(run, 1, Path(folder)), Path(folder), goal))


def row(run, phase):
    title, _, sizes = RUNS[run]
    size = sizes[PHASES.index(phase)]
    cells = [title, phase, f"{size:,}"]
    # A short run meets only one of the machine's quick or slow moments.
    small = figures(run, phase, size, repeats=5 if phase == "import" else 1)
    large = figures(run, phase, size * FACTOR)
    for first, second, digits in zip(small, large, (2, 1), strict=True):
        cells += [f"{first:.{digits}f} → {second:.{digits}f}", f"{second / first:.1f}"]
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("runs", nargs="*", default=list(RUNS), metavar="RUN", help=", ".join(RUNS))
    parser.add_argument("--phase", choices=PHASES)
    asked = parser.parse_args()
    kept = {
        (run, phase): WORK / f"scaling-{run}-{phase}.json"
        for run, (_, _, sizes) in RUNS.items()
        for phase, size in zip(PHASES, sizes, strict=False)
        if size
    }
    WORK.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    warm_up()
    ratios = []
    for (run, phase), path in kept.items():
        if run in asked.runs and asked.phase in (None, phase):
            print(*(cells := row(run, phase)), sep=" | ", flush=True)
            ratios += map(float, cells[4::2])
            path.write_text(json.dumps(cells))
    if all(path.exists() for path in kept.values()):
        write_table(
            "evidence.md", "scaling", HEADER, [json.loads(p.read_bytes()) for p in kept.values()]
        )
    return int(max(ratios, default=0) > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
