"""Regenerates the engine's tables of docs/evidence.md: real models on a board, with only --board.

    python benchmarks/engine.py                    all six rows: about an hour on two cores
    python benchmarks/engine.py icebreaker:kws     only the rows whose names start so
    python benchmarks/engine.py --steps emit,sim   leave out a step, here the route

The folders are kept under build/benchmarks/, and a board's table is written once all of its folders
are there. ResNet-18 is downloaded, and needs `pip install ".[benchmarks]"`.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from tables import MODELS, WORK, write_table

import hwgen

ROWS = {
    "ulx3s-85f": {"mobilenet": "mobilenet_v2_int8", "resnet18": "timm/resnet18.a1_in1k"},
    "icebreaker": {name: f"mlperf_{name}_int8" for name in ("kws", "resnet8", "vww", "ad")},
}
STEPS = "emit", "sim", "route"
CYCLES_TOLERANCE = 0.05
ROUTE_LIMIT_SECONDS = 3600
MEASURE = """
import json, pathlib, resource, subprocess, sys
subprocess.run(sys.argv[2:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
spent = {"seconds": usage.ru_utime + usage.ru_stime, "megabytes": usage.ru_maxrss / 1024}
pathlib.Path(sys.argv[1]).write_text(json.dumps(spent))
"""


def resnet18():
    """Quantized to int8 on crops of photos, in a folder like those of the public models."""
    folder = WORK / "resnet18"
    if not (folder / "model.hwg").exists():
        import resnet

        folder.mkdir(parents=True, exist_ok=True)
        resnet.export(folder / "float.onnx", 224)
        np.savez(folder / "data.npz", x=resnet.crops(1, 224, seed=1))
        calibration = resnet.crops(8, 224, seed=0)
        hwgen.quantize(folder / "float.onnx", folder / "model.hwg", calibrate=calibration)
    return folder


def emit(source, folder, board):
    """In a process of its own, whose time and memory are noted."""
    [model] = source.glob("model.*")
    command = [sys.executable, "-m", "hwgen", "emit", model, "--board", board, "-o", folder]
    # A child's peak starts at its parent's, so a small process stands between the two.
    if subprocess.run(
        [sys.executable, "-c", MEASURE, folder.with_suffix(".json"), *command], check=False
    ).returncode:
        sys.exit(f"{model} could not be emitted.")


def simulate(source, folder):
    """One frame, against the golden model and any outputs that tflite-micro gave."""
    run = hwgen.simulate(folder, data=source / "data.npz", samples=1)
    predicted = report_of(folder)["design"]["latency_cycles"]
    np.testing.assert_allclose(predicted, run.latency_cycles, rtol=CYCLES_TOLERANCE)
    if (source / "expected.npy").exists():
        [outputs] = run.outputs.values()
        np.testing.assert_array_equal(outputs, np.load(source / "expected.npy")[:1])


def report_of(folder):
    return json.loads((folder / "report.json").read_bytes())


def row(model, folder):
    report, spent = report_of(folder), json.loads(folder.with_suffix(".json").read_bytes())
    design, routed = report["design"], report.get("synth", {})
    spec, cycles = design["engine"]["spec"], report.get("sim", {}).get("latency_cycles")
    mhz, area = routed.get("fmax_mhz"), routed or design["estimate"]
    cells = area.get("packed_cells", area["logic_cells"])
    timed = [f"{cycles / mhz / 1000:.1f}", f"{mhz * 1e6 / cycles:.1f}"] if cycles and mhz else None
    return {
        "Model": f"`{model}`",
        "Array": f"{spec['lanes']} × {spec['fan_in']}",
        "Image, MB": f"{design['engine']['image_bytes'] / 1e6:.2f}",
        "Cycles": f"{cycles:,}" if cycles else "not simulated",
        "Predicted": f"{design['latency_cycles']:,}",
        "Fmax, MHz": mhz or "not routed",
        **dict(zip(("ms", "Frames/s"), timed or ("", ""), strict=True)),
        "Logic cells": f"{cells:,}" if routed else f"about {round(cells, -2):,}",
        "DSP": area["dsp"],
        "Block RAM": area["bram"],
        "Emit": f"{spent['seconds']:.0f} s, {spent['megabytes']:,.0f} MB",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("prefixes", nargs="*", default=[""], metavar="ROW")
    parser.add_argument("--models", type=Path, default=MODELS, help="the public models' folder")
    parser.add_argument("--steps", default=",".join(STEPS), help="some of %(default)s")
    arguments = parser.parse_args()
    steps = arguments.steps.split(",")
    WORK.mkdir(parents=True, exist_ok=True)
    for board, models in ROWS.items():
        folders = {name: WORK / f"engine-{board}-{name}" for name in models}
        for name, folder in folders.items():
            if not f"{board}:{name}".startswith(tuple(arguments.prefixes)):
                continue
            source = resnet18() if name == "resnet18" else arguments.models / models[name]
            if "emit" in steps:
                emit(source, folder, board)
            if "sim" in steps:
                simulate(source, folder)
            if "route" in steps:
                hwgen.synthesize(folder, time_limit=ROUTE_LIMIT_SECONDS)
        if all(folder.with_suffix(".json").exists() for folder in folders.values()):
            rows = [row(models[name], folder) for name, folder in folders.items()]
            write_table("evidence.md", board, list(rows[0]), [one.values() for one in rows])


if __name__ == "__main__":
    main()
