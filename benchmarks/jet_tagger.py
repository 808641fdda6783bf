"""Trains a jet tagger with HGQ2, and builds it with hwgen and with alkaid for docs/evidence.md.

The jets are generated here. alkaid is under the LGPL, and is only run:

    pip install alkaid==0.8.2
    python benchmarks/jet_tagger.py

Both cores go through the same Yosys script and the same nextpnr, without pins. Finished steps are
kept under build/benchmarks/.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from tables import WORK, write_table

import hwgen
from hwgen.backend.flow.families import FAMILIES
from hwgen.backend.toolchain import find_router, find_tool

os.environ.setdefault("KERAS_BACKEND", "torch")

FOLDER = WORK / "jet_tagger"
MODEL = FOLDER / "jets.keras"
FEATURES, WIDTHS = 16, (64, 32, 32, 5)
TRAINING, TEST, BATCH, STEPS = 40_000, 4_000, 256, 900
PRICE = 1.5e-4
"""Of one product of two bits, in the loss."""


def jets() -> tuple[np.ndarray, np.ndarray]:
    """Standardized features of five overlapping classes, each a curved cloud."""
    random, count = np.random.default_rng(0), TRAINING + TEST
    labels = random.integers(WIDTHS[-1], size=count)
    hidden = random.normal(size=(WIDTHS[-1], 6))[labels] * 0.9 + random.normal(size=(count, 6))
    bent = np.tanh(hidden @ random.normal(0, 0.5, (6, 24))) @ random.normal(size=(24, FEATURES))
    bent += random.normal(0, 0.3, bent.shape)
    return ((bent - bent.mean(0)) / bent.std(0)).astype(np.float32), labels


def train() -> None:
    import keras
    from hgq.config import LayerConfigScope, QuantizerConfigScope
    from hgq.layers import QDense
    from hgq.utils import trace_minmax

    keras.utils.set_random_seed(0)
    x, labels = (part[:TRAINING] for part in jets())
    with (
        LayerConfigScope(enable_ebops=True, beta0=PRICE),
        QuantizerConfigScope(place=("weight", "bias"), b0=4, i0=0),
        QuantizerConfigScope(place="datalane", f0=3),
    ):
        hidden = [QDense(width, "relu") for width in WIDTHS[:-1]]
        last = QDense(WIDTHS[-1], enable_oq=True, name="scores")
        model = keras.Sequential([keras.Input((FEATURES,), name="jet"), *hidden, last])
    rate = keras.optimizers.schedules.CosineDecay(2e-2, STEPS)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(rate), loss)
    model.fit(x, labels, BATCH, round(STEPS * BATCH / TRAINING), verbose=0)
    trace_minmax(model, x)
    model.save(MODEL)


def reference() -> None:
    """Writes Keras's results for the test jets, and alkaid's Verilog once it gives the same."""
    import hgq  # noqa: F401  (it registers its layers)
    import keras
    from alkaid.converter import trace_model
    from alkaid.trace import FVArray, trace

    model = keras.saving.load_model(MODEL, compile=False)
    x, labels = (part[TRAINING:] for part in jets())
    scores, first = keras.ops.convert_to_numpy(model(x)), model.layers[0].iq
    # hwgen's host rounds the inputs, so alkaid gets them rounded too.
    formats = (keras.ops.convert_to_numpy(part)[0].astype(int) for part in first.quantizer.kif)
    logic = trace(*trace_model(model, inputs=FVArray.from_kif(*formats)[None]))
    if (logic.predict(keras.ops.convert_to_numpy(first(x))) != scores).any():
        sys.exit("alkaid's results differ from Keras's.")
    logic.save(FOLDER / "alkaid.json")
    np.savez(FOLDER / "test.npz", jet=x, y=labels)
    np.save(FOLDER / "scores.npy", scores)


def implemented(folder: Path, sources: str, top: str, route: bool) -> dict[str, float]:
    """Cells as Yosys counts them, and with `route` the clock that nextpnr reaches."""
    family, paths = FAMILIES["ecp5"], sorted(folder.glob(sources))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]
    netlist, timing = (folder / f"{kind}_{digest}.json" for kind in ("netlist", "timing"))
    if not netlist.exists():
        files = " ".join(str(path.relative_to(folder)) for path in paths)
        script = f"read_verilog -sv {files}; {family.command} -top {top} -json {netlist.name}"
        subprocess.run([find_tool("yosys"), "-q", "-w", ".*", "-p", script], cwd=folder, check=True)
    cells = json.loads(netlist.read_bytes())["modules"][top]["cells"].values()
    kinds = [cell["type"] for cell in cells]
    figures: dict[str, float] = {
        "cells": kinds.count("LUT4") + 2 * kinds.count("CCU2C"),
        "flip_flops": kinds.count("TRELLIS_FF"),
    }
    if route and not timing.exists():
        command = [find_router(family.router)[0], "--85k", "--package", "CABGA381", "--quiet"]
        command += ["--out-of-context", "--freq", "200", "--timing-allow-fail", "--seed", "1"]
        command += ["--json", netlist.name, "--report", timing.name]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    if route:
        (clock,) = json.loads(timing.read_bytes())["fmax"].values()
        figures["mhz"] = clock["achieved"]
    return figures


def with_hwgen(clock: float, route: bool) -> dict[str, float]:
    folder, stored = FOLDER / "hwgen", FOLDER / "jets.hwg"
    if not stored.exists():
        hwgen.quantize(MODEL, stored)
    cycles = hwgen.emit_rtl(stored, folder, interval=1, clock=clock)["design"]["latency_cycles"]
    run = hwgen.simulate(folder, data=FOLDER / "test.npz")
    if (run.outputs["scores"] != np.load(FOLDER / "scores.npy")).any():
        sys.exit("The RTL's results differ from Keras's.")
    print(f"The RTL equals Keras on {run.samples:,} jets, with an accuracy of {run.accuracy:.1%}.")
    shutil.copytree(folder / "rtl", timed := FOLDER / "timed", dirs_exist_ok=True)
    (timed / "jets.v").write_text(with_input_registers((timed / "jets_top.v").read_text()))
    return implemented(timed, "*.v", "jets", route) | {"cycles": cycles}


def with_input_registers(top: str) -> str:
    """alkaid's core starts with registers. Without them, nextpnr would not time the first cycle."""
    ports = re.findall(r"^ *(input|output) +(?:wire|reg) +(\[\d+:0\])? *(\w+)", top, re.MULTILINE)
    held = {name: bits for way, bits, name in ports if way == "input" and name != "clk"}
    lines = [f"module jets({', '.join(' '.join(port) for port in ports)});"]
    for name, bits in held.items():
        lines.append(f"reg {bits} {name}_q; always @(posedge clk) {name}_q <= {name};")
    wires = (f".{name}({name}{'_q' * (name in held)})" for _, _, name in ports)
    return "\n".join([*lines, f"jets_top core({', '.join(wires)});", "endmodule", ""])


def with_alkaid(stages: int, fused: bool, route: bool) -> dict[str, float]:
    from alkaid.codegen import RTLModel
    from alkaid.types import CombLogic

    folder = FOLDER / f"alkaid_{stages}_{'fused' if fused else 'plain'}"
    logic = CombLogic.load(FOLDER / "alkaid.json")
    RTLModel(logic, folder, "jets", n_stages=stages, ternary_fuse=fused).write()
    return implemented(folder, "src/**/*.v", "jets", route) | {"cycles": stages}


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare hwgen and alkaid on an HGQ2 model.")
    parser.add_argument("--clock", type=float, default=50, help="that hwgen plans for, in MHz")
    parser.add_argument("--no-route", dest="route", action="store_false", help="stop after Yosys")
    arguments = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not MODEL.exists():
        train()
    if not (FOLDER / "scores.npy").exists():
        reference()
    ours = with_hwgen(arguments.clock, arguments.route)
    print(f"hwgen takes {ours['cells']:,} cells and {ours['cycles']} cycles.", flush=True)
    stages = int(ours["cycles"])
    # alkaid can join two adders into one of three inputs, which does not pay on every device.
    cells = {fused: with_alkaid(stages, fused, False)["cells"] for fused in (True, False)}
    print(f"alkaid takes {cells[True]:,} cells with three-input adders, {cells[False]:,} without.")
    theirs = with_alkaid(stages, cells[True] < cells[False], arguments.route)
    results = {"hwgen": ours, "alkaid": theirs}
    if arguments.route:
        rows = [
            [
                name,
                *(f"{row[key]:,}" for key in ("cells", "flip_flops", "cycles")),
                *(f"{n:.1f}" for n in (row["mhz"], 1e3 * row["cycles"] / row["mhz"])),
            ]
            for name, row in results.items()
        ]
        header = ["Tool", "Logic cells", "Flip-flops", "Cycles", "Fmax (MHz)", "Latency (ns)"]
        write_table("evidence.md", "jet tagger", header, rows)
    if ours["cells"] > min(row["cells"] for row in results.values()):
        sys.exit("hwgen takes more cells than alkaid.")


if __name__ == "__main__":
    main()
