"""Regenerates two tables of docs/evidence.md: models with state on an engine, and `reload`.

    python benchmarks/engine_models.py                       everything: about 20 minutes
    python benchmarks/engine_models.py wakeword reload       only these
    python benchmarks/engine_models.py --steps emit,sim      leave out a step, here the route

The folders are kept under build/benchmarks/, so the steps can run one after another.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
from engine import ROUTE_LIMIT_SECONDS, STEPS, report_of
from tables import MODELS, WORK, write_table

import hwgen

WITH_STATE = {"wakeword": ("wakeword_stream_int8", 444), "lstm": ("mnist_lstm_int8", 400)}
"""Each with the frames to simulate."""

RELOADED = "mobilenet_v2_int8", "mlperf_kws_int8", "mlperf_resnet8_int8"
STALLS = 0.2


def check(outputs, source):
    [actual] = outputs.values()
    np.testing.assert_array_equal(actual, np.load(source / "expected.npy")[: len(actual)])


def with_state(source, folder, frames, steps):
    if "emit" in steps:
        hwgen.emit_rtl(source / "model.tflite", folder, board="icebreaker", force=True)
    if "sim" in steps:
        data = source / "data.npz"
        check(hwgen.simulate(folder, data=data, samples=frames, stalls=STALLS).outputs, source)
        hwgen.simulate(folder, data=data, samples=1)
    if "route" in steps:
        hwgen.synthesize(folder, time_limit=ROUTE_LIMIT_SECONDS)


def state_row(model, frames, folder):
    report = report_of(folder)
    design, simulated = report["design"], report.get("sim", {})
    cycles = simulated.get("passed") and simulated["latency_cycles"]
    routed = report.get("synth", {})
    mhz = routed.get("fmax_mhz")
    return {
        "Model": f"`{model}`",
        "Frames": frames if cycles else "",
        "Image, KB": f"{design['engine']['image_bytes'] / 1e3:.0f}",
        "Cycles": f"{cycles:,}" if cycles else "not simulated",
        "Predicted": f"{design['latency_cycles']:,}",
        "Fmax, MHz": mhz or "not routed",
        "ms": f"{cycles / mhz / 1000:.2f}" if cycles and mhz else "",
        "Logic cells": f"{routed['packed_cells']:,}" if mhz else "",
    }


def hardware_of(folder):
    paths = (
        path for part in ("rtl/*", "board/*", "build/synth/*.bit") for path in folder.glob(part)
    )
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def reload_rows(models, emitted):
    """The board keeps running, and gets each later image over its link."""
    shutil.rmtree(folder := emitted.with_name("reloaded"), ignore_errors=True)
    shutil.copytree(emitted, folder)
    with hwgen.VirtualBoard(folder) as board:
        for model in RELOADED:
            source = models / model
            if model != RELOADED[0]:
                hwgen.reload(folder, source / "model.tflite")
            assert hardware_of(folder) == hardware_of(emitted)
            with hwgen.HostLink(folder, board.port) as link:
                run = link.run(np.load(source / "data.npz")["x"][:1], accept_scale=True)
            check(run.outputs, source)
            print(f"{model} is exact on the virtual board.", flush=True)
            design = report_of(folder)["design"]
            yield {
                "Model": f"`{model}`",
                "Design ID": f"{json.loads((folder / 'link.json').read_bytes())['design_id']:08x}",
                "Image, KB": f"{design['engine']['image_bytes'] / 1e3:,.0f}",
                "Predicted cycles": f"{design['latency_cycles']:,}",
            }


def table(name, rows):
    write_table("evidence.md", name, list(rows[0]), [row.values() for row in rows])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", default=[*WITH_STATE, "reload"], metavar="PART")
    parser.add_argument("--models", type=Path, default=MODELS, help="the public models' folder")
    parser.add_argument("--steps", default=",".join(STEPS), help="some of %(default)s")
    arguments = parser.parse_args()
    models, steps = arguments.models, arguments.steps.split(",")
    WORK.mkdir(parents=True, exist_ok=True)
    folders = {part: WORK / f"engine-{part}" for part in (*WITH_STATE, "reload")}
    for part, (model, frames) in WITH_STATE.items():
        if part in arguments.parts:
            with_state(models / model, folders[part], frames, steps)
    if all(folders[part].exists() for part in WITH_STATE):
        table("engine state", [state_row(*row, folders[part]) for part, row in WITH_STATE.items()])
    if "reload" in arguments.parts:
        folder = folders["reload"]
        if "emit" in steps:
            first = models / RELOADED[0] / "model.tflite"
            hwgen.emit_rtl(first, folder, board="ulx3s-85f", link="spi", force=True)
        if "route" in steps:
            hwgen.synthesize(folder, time_limit=ROUTE_LIMIT_SECONDS)
        if "sim" in steps:
            table("engine reload", list(reload_rows(models, folder)))


if __name__ == "__main__":
    main()
