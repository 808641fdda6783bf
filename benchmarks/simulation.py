"""Regenerates the tables of docs/evidence.md on simulation, the golden model and drafts.

python benchmarks/simulation.py                    everything: about ten minutes
python benchmarks/simulation.py golden builds:kws  only the rows whose names start so
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from tables import MODELS, ROOT, WORK, read_table, write_table
from threadpoolctl import threadpool_limits

import hwgen
from hwgen.backend.flow.results import read_report
from hwgen.backend.toolchain import simulation_environment
from hwgen.integer import host
from hwgen.integer.lowering import lower
from hwgen.quant.pixels import checked_samples
from hwgen.sim.builder import compile_simulator

PAGE = "evidence.md"
TINY = ("kws", "resnet8", "vww", "ad")
BOARD = "--board ulx3s-85f"
DESIGNS = {f"{short}:plain": (f"mlperf_{short}_int8", "") for short in TINY}
DESIGNS |= {
    "kws:board": ("mlperf_kws_int8", BOARD),
    "kws:fastest": ("mlperf_kws_int8", f"{BOARD} --fastest"),
}
DRAFTED = ("kws:plain",)
CNNS = (*(f"mlperf_{short}_int8" for short in TINY[:3]), "mobilenet_v2_int8")
REPEATS, GOLDEN_TURNS = 7, 40
HEADERS = {
    "builds": "Model|Options|Cycles|First `sim`, s|With the simulator built, s|Share",
    "simulator": "`hwgen sim`, cycles/s|Bare C++, cycles/s|Share",
    "golden": "Model|Golden model, ms|LiteRT, ms|Ratio|LiteRT without XNNPACK, ms|Ratio",
    "drafts": "Model|Options|Full, s|First draft, s|After a change, s|Logic cells, full"
    "|Logic cells, draft",
}


def processor_seconds():
    return sum(os.times()[:4])


def command(*arguments):
    """Its processor time, with that of its tools. ccache would hide a build's."""
    start = processor_seconds()
    line = [sys.executable, "-m", "hwgen", "--quiet", *map(str, arguments)]
    subprocess.run(line, env=os.environ | {"CCACHE_DISABLE": "1"}, check=True)
    return processor_seconds() - start


def emitted(model, options, models, folder):
    shutil.rmtree(folder, ignore_errors=True)
    command("emit", models / model / "model.tflite", "-o", folder, *options.split())


def builds(model, options, models, folder):
    emitted(model, options, models, folder)
    first, again = command("sim", folder), command("sim", folder)
    cycles = read_report(folder)["sim"]["cycles"]
    return [f"{cycles:,}", f"{first:.1f}", f"{again:.1f}", f"{again / first:.0%}"]


def simulator(models, folder):
    source = models / "mnist_cnn_float"
    calibration = source / "calibration.npz"
    hwgen.emit_rtl(source / "model.onnx", folder, calibrate=calibration, multipliers=64)
    files = {path.name: path.read_bytes() for path in folder.glob("rtl/*.v")}
    files["main.cpp"] = (ROOT / "benchmarks" / "bare_driver.cpp").read_bytes()
    program = folder / "build" / "bare-driver"
    compile_simulator(files, ["--top-module", "model_top"], program, simulation_environment())

    allowed, ours, bare = os.sched_getaffinity(0), 0, 0
    os.sched_setaffinity(0, {min(allowed)})
    for _ in range(REPEATS):
        times = {}

        def note(activity, *_, times=times):
            times.setdefault(activity, processor_seconds())

        cycles = hwgen.simulate(folder, data=source / "data.npz", samples=400, progress=note).cycles
        start = processor_seconds()
        ours = max(ours, cycles / (start - times["Simulating"]))
        subprocess.run([program, str(cycles), str(28 * 28)], cwd=folder, check=True)
        bare = max(bare, cycles / (processor_seconds() - start))
    os.sched_setaffinity(0, allowed)
    return [f"{ours:,.0f}", f"{bare:,.0f}", f"{ours / bare:.0%}"]


def milliseconds(run, samples):
    start = time.process_time()
    run()
    return 1000 * (time.process_time() - start) / samples


def golden(model, models, folder):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    source = models / model
    graph = hwgen.quantize(source / "model.tflite")
    program, data = lower(graph), checked_samples(source / "data.npz", graph, 100)
    [samples] = data.inputs.values()
    runs = [partial(host.run, program, data)]
    for kernels in OpResolverType.AUTO, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES:
        litert = Interpreter(
            str(source / "model.tflite"), num_threads=1, experimental_op_resolver_type=kernels
        )
        litert.allocate_tensors()
        [port] = litert.get_input_details()

        def run(litert=litert, port=port):
            for sample in samples:
                litert.set_tensor(port["index"], sample.reshape(port["shape"]))
                litert.invoke()

        runs.append(run)
    # In turns, so that all meet the same load. By the last ones, the loops are compiled.
    with threadpool_limits(1):
        turns = [[milliseconds(run, len(data)) for run in runs] for _ in range(GOLDEN_TURNS)]
    [outputs] = host.run(program, data).values()
    np.testing.assert_array_equal(outputs, np.load(source / "expected.npy")[: len(data)])
    ours, *others = np.min(turns, axis=0)
    ratios = (cell for theirs in others for cell in (f"{theirs:.3g}", f"{ours / theirs:.1f}"))
    return [f"{ours:.3g}", *ratios]


def drafts(model, options, models, folder):
    emitted(model, options, models, folder)
    seconds, cells = [], []
    for flags in [], ["--draft"]:
        seconds.append(command("synth", folder, "--no-route", *flags))
        cells.append(read_report(folder)["synth"]["logic_cells"])
    memories = sorted(folder.glob("mem/*weights*.mem"), key=lambda path: path.stat().st_size)
    memories[-1].write_text("\n".join(memories[-1].read_text().split()[::-1]) + "\n")
    seconds.append(command("synth", folder, "--no-route", "--draft"))
    return [*(f"{each:.0f}" for each in seconds), *(f"{each:,}" for each in cells)]


def all_runs():
    """By name: the first cells of its row, and what fills the rest."""
    runs = {"simulator": ([], simulator)}
    runs |= {f"golden:{model}": ([f"`{model}`"], partial(golden, model)) for model in CNNS}
    for table, run, names in ("builds", builds, DESIGNS), ("drafts", drafts, DRAFTED):
        for name in names:
            model, options = DESIGNS[name]
            label = [f"`{model}`", f"`{options}`" if options else "none"]
            runs[f"{table}:{name}"] = label, partial(run, model, options)
    return runs


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("prefixes", nargs="*", default=[""], metavar="ROW")
    parser.add_argument("--models", type=Path, default=MODELS, help="the public models' folder")
    arguments = parser.parse_args()
    for name, (label, run) in all_runs().items():
        if name.startswith(tuple(arguments.prefixes)):
            table = name.partition(":")[0]
            cells = run(arguments.models, WORK / f"simulation-{name.replace(':', '-')}")
            rows = {tuple(row[: len(label)]): row for row in read_table(PAGE, table)}
            rows[tuple(label)] = label + cells
            write_table(PAGE, table, HEADERS[table].split("|"), rows.values())


if __name__ == "__main__":
    main()
