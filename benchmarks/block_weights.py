"""Regenerates the table of docs/evidence.md that has ResNet-18 in int8 and in 4-bit blocks.

    python benchmarks/block_weights.py                     both rows: a few minutes
    python benchmarks/block_weights.py --steps emit mxint4  only this step of this row

The folders are kept under build/benchmarks/, and the table is written once both are there.
ResNet-18 is downloaded, and needs `pip install ".[benchmarks]"`.
"""

import argparse
import json

import numpy as np
from tables import WORK, write_table

import hwgen

FORMATS = "int", "mxint4"
STEPS = "quantize", "emit"


def quantize(name, model):
    import resnet

    source = WORK / "resnet18" / "float.onnx"
    if not source.exists():
        source.parent.mkdir(parents=True, exist_ok=True)
        resnet.export(source, 224)
    options = {"weight_format": name, "repairs": "rounding,bias", "accept_loss": True}
    hwgen.quantize(source, model, calibrate=resnet.crops(8, 224, seed=0), **options)
    unseen = resnet.crops(8, 224, seed=1)
    [wanted], [found] = (
        result.outputs.values()
        for result in (hwgen.run_float(source, unseen), hwgen.run(model, unseen))
    )
    sqnr = 10 * np.log10(np.square(wanted).sum() / np.square(found - wanted).sum())
    model.with_suffix(".sqnr").write_text(f"{sqnr:.1f}")


def row(name, report, sqnr):
    design = report["design"]
    spec, cycles, mhz = design["engine"]["spec"], design["latency_cycles"], design["clock_mhz"]
    return {
        "Weights": f"`{'int8' if name == 'int' else name}`",
        "Weight memory, MB": f"{design['weight_memory_bits'] / 8e6:.2f}",
        "Array": f"{spec['lanes']} × {spec['fan_in']}",
        "Cycles": f"{cycles:,}",
        "Frames/s": f"{mhz * 1e6 / cycles:.1f} at {mhz:g} MHz",
        "Logic cells": f"{round(design['estimate']['logic_cells'], -2):,}",
        "SQNR, dB": sqnr,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", nargs="*", default=FORMATS, metavar="ROW")
    parser.add_argument("--steps", default=",".join(STEPS), help="some of %(default)s")
    arguments = parser.parse_args()
    folders = {name: WORK / f"resnet18-{name}" for name in FORMATS}
    for name in arguments.rows:
        model = folders[name].with_suffix(".hwg")
        if "quantize" in arguments.steps:
            quantize(name, model)
        if "emit" in arguments.steps:
            hwgen.emit_rtl(model, folders[name], board="ulx3s-85f")
    reports = {name: folder / "report.json" for name, folder in folders.items()}
    if all(report.exists() for report in reports.values()):
        rows = [
            row(
                name,
                json.loads(report.read_bytes()),
                report.parent.with_suffix(".sqnr").read_text(),
            )
            for name, report in reports.items()
        ]
        write_table("evidence.md", "block weights", list(rows[0]), [one.values() for one in rows])


if __name__ == "__main__":
    main()
