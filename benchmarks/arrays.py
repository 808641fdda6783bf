"""Synthesizes each multiply array alone, and writes what a product costs in docs/evidence.md."""

import argparse
import json
import subprocess
from collections.abc import Iterator

import numpy as np
from amaranth import signed
from tables import WORK, write_table

from hwgen.backend.emit.verilog.elaboration import elaborate
from hwgen.backend.emit.verilog.printer import module_text
from hwgen.backend.flow.families import FAMILIES
from hwgen.backend.toolchain import find_tool
from hwgen.gateware.arrays import PackedArray, PairedArray, PairedRowsArray
from hwgen.gateware.matvec import MatVecSpec
from hwgen.gateware.streams import Core
from hwgen.mapping.arrays import Operands, mixed_arrays, outputs_per_copy, whole_arrays
from hwgen.mapping.devices.technology import TECHNOLOGIES
from hwgen.mapping.serial import SerialMatrix

INT8 = signed(8)
OPERANDS = Operands.of_weights(INT8, np.arange(-127, 128))
INPUTS, OUTPUTS, SUM_BITS = 8, 8, 22
MATRIX = (32, 16)


def cores() -> Iterator[tuple[str, str, Core, float]]:
    """Each array's name, family, core and products per cycle."""
    block = OPERANDS, INPUTS, OUTPUTS
    plain, *others, logic = whole_arrays(*block, TECHNOLOGIES["ecp5"])
    oblong = whole_arrays(*block, TECHNOLOGIES["xilinx7"])
    for name, family, array in [
        ("plain, in DSP blocks", "ecp5", plain),
        ("plain, in logic", "ecp5", logic),
        ("paired, in logic", "ecp5", next(a for a in others if isinstance(a, PairedRowsArray))),
        ("paired", "ecp5", next(a for a in others if isinstance(a, PairedArray))),
        ("half paired, half in logic", "ecp5", mixed_arrays(*block, TECHNOLOGIES["ecp5"])[3]),
        ("packed", "xilinx7", next(a for a in oblong if isinstance(a, PackedArray))),
    ]:
        sharing = outputs_per_copy(array) * TECHNOLOGIES[family].slow_wires
        matvec = MatVecSpec(array=array, words=64, sum_bits=SUM_BITS, sharing=sharing)
        yield name, family, matvec, matvec.multipliers
    weights = np.random.default_rng(0).normal(0, 40, MATRIX).round().clip(-127, 127)
    matrix, rows = SerialMatrix(weights, INT8), np.arange(len(weights))[None]
    for bits in 1, 2, 4:
        serial = matrix.array(rows, bits, SUM_BITS)
        yield f"serial, `digit_bits = {bits}`", "ecp5", serial, weights.size / serial.cycles


def synthesized(core: Core, family: str) -> dict[str, float]:
    folder = WORK / "arrays"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "top.v").write_text(module_text(elaborate(core.build()), "top", {}))
    script = f"read_verilog top.v; {FAMILIES[family].command}; tee -q -o cells.json stat -json"
    subprocess.run([find_tool("yosys"), "-q", "-p", script], cwd=folder, check=True)
    cells = json.loads((folder / "cells.json").read_text())["design"]["num_cells_by_type"]
    return FAMILIES[family].area(cells)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rows = []
    for name, family, core, products in cores():
        built = synthesized(core, family)
        each = [f"{built[key] / products:.1f}" for key in ("logic_cells", "flip_flops")]
        blocks = f"{built['dsp'] / products:.2f}"
        rows.append([name, FAMILIES[family].title, *each, blocks])
    header = ["Array", "Family", "Logic cells", "Flip-flops", "DSP"]
    write_table("evidence.md", "arrays", header, rows)


if __name__ == "__main__":
    main()
