"""Regenerates the table of number formats in docs/evidence.md: one keyword spotter in each.

    python benchmarks/formats.py                      every row: about five minutes
    python benchmarks/formats.py --steps score mxfp4  only this step of this row

The figures are kept under build/benchmarks/, and the table shows all that are there.
"""

import argparse
import json
from pathlib import Path

from tables import MODELS, WORK, write_table

import hwgen

ROWS = {
    "int8": {},
    "int4": {"weight_bits": 4},
    "e4m3+activations": {"weight_format": "e4m3", "activation_format": "e4m3"},
    **{name: {"weight_format": name} for name in ("mxint8", "e2m3", "mxint4", "mxfp4", "log")},
}
STEPS = "score", "emit", "sim"
GOAL = {"architecture": "stream", "multipliers": 64}


def measure(source, name, steps):
    """Add the figures of these steps to the row's file."""
    folder = WORK / f"format-{name}"
    model, kept = folder.with_suffix(".hwg"), folder.with_suffix(".json")
    figures = json.loads(kept.read_bytes()) if kept.exists() else {}
    if "score" in steps:
        options = {"calibrate": source / "calibration.npz", "accept_loss": True, **ROWS[name]}
        hwgen.quantize(source / "model.tflite", model, **options)
        figures = {"accuracy": hwgen.run(model, source / "data.npz").accuracy}
    if "emit" in steps:
        hwgen.emit_rtl(model, folder, **GOAL)
        design = json.loads((folder / "report.json").read_bytes())["design"]
        figures |= {"memory": design["weight_memory_bits"], **design["estimate"]}
    if "sim" in steps:
        figures["mismatches"] = hwgen.simulate(
            folder, data=source / "data.npz", samples=1
        ).mismatches
    kept.write_text(json.dumps(figures))
    print(name, figures, flush=True)


def row(name, figures):
    weights, _, both = name.partition("+")
    exact = {None: "not simulated", 0: "exact"}.get(figures.get("mismatches"), "wrong")
    built = "memory" in figures
    return {
        "Weights": f"`{weights}`",
        "Activations": f"`{weights if both else 'int8'}`",
        "Accuracy": f"{figures['accuracy']:.2%}",
        "Weight memory, bits": f"{figures['memory']:,}" if built else "not built",
        "Logic cells": f"{round(figures['logic_cells'], -2):,}" if built else "",
        "DSP blocks": figures.get("dsp", ""),
        "RTL": exact,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", nargs="*", default=list(ROWS), metavar="ROW")
    parser.add_argument("--models", type=Path, default=MODELS, help="the public models' folder")
    parser.add_argument("--steps", default=",".join(STEPS), help="some of %(default)s")
    arguments = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    for name in arguments.rows:
        measure(arguments.models / "mlperf_kws_hybrid", name, arguments.steps.split(","))
    files = {name: WORK / f"format-{name}.json" for name in ROWS}
    found = {name: json.loads(file.read_bytes()) for name, file in files.items() if file.exists()}
    if found:
        rows = [row(*entry) for entry in found.items()]
        write_table("evidence.md", "formats", list(rows[0]), [one.values() for one in rows])


if __name__ == "__main__":
    main()
