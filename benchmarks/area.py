"""Compares area estimates with what nextpnr packs, and writes the table in docs/evidence.md.

Each design is kept under build/benchmarks/, and is only synthesized again when its RTL or the Yosys
script has changed.
"""

import argparse
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
from tables import MODELS, WORK, write_table

import hwgen
from hwgen.backend.emit import emit_design
from hwgen.backend.emit.board import goal_on_board
from hwgen.backend.flow.families import FAMILIES, RESOURCES
from hwgen.backend.synthesis import open_flow
from hwgen.graph.rounding import Rounding
from hwgen.integer import formula
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.lowering import lower
from hwgen.integer.primitives import Reduction
from hwgen.integer.program import Program, Value
from hwgen.integer.range import Range
from hwgen.mapping.devices.board import load_board
from hwgen.mapping.devices.pll import board_clock
from hwgen.mapping.goal import Goal
from hwgen.mapping.mapper import map_program
from hwgen.support.progress import no_progress

INT8 = Range(-128, 127)

DESIGNS: list[tuple[str, str, dict[str, Any]]] = [
    ("mnist_cnn_float", "icebreaker", {"multipliers": 4}),
    ("mnist_cnn_float", "tangnano-20k", {"multipliers": 24}),
    ("mnist_cnn_float", "ulx3s-85f", {"multipliers": 24, "max_dsp": 0}),
    ("sine_int8", "icebreaker", {"multipliers": 4}),
    ("tfc_w1a1", "ulx3s-85f", {"multipliers": 128}),
    ("tfc_w2a2", "tangnano-20k", {"multipliers": 96}),
    ("residual block", "ulx3s-85f", {"multipliers": 12}),
    ("residual block", "tangnano-20k", {"multipliers": 5}),
    ("4-bit CNN", "icebreaker", {"multipliers": 10}),
    ("E4M3 CNN", "ulx3s-85f", {"multipliers": 8, "max_dsp": 0}),
    ("MXFP4 and log CNN", "icebreaker", {"multipliers": 8}),
]


def residual_block() -> Program:
    """Depthwise and pointwise layers, a sum with their input, a curve and a pool."""
    builder, random = ProgramBuilder(), np.random.default_rng(0)

    def layer(source: Value, name: str, size: int, groups: int) -> Value:
        weights = random.integers(-127, 128, (8, size, size, 8 // groups))
        bias, padding = random.integers(-900, 900, 8), (size // 2, size // 2)
        sums = builder.conv(source, weights, bias, name=name, groups=groups, padding=padding)
        scales = random.integers(1 << 30, 1 << 31, 8)
        return builder.rescale(
            sums, name=name, multiplier=scales, shift=39, rounding=Rounding.HALF_EVEN
        )

    image = builder.input("image", (12, 12, 8), INT8)
    branch = layer(layer(image, "depthwise", 3, 8), "pointwise", 1, 1)
    total = builder.elementwise(
        [image, branch],
        lambda a, b: formula.maximum(formula.minimum((a * 23170 + b * 30011) >> 15, 127), -128),
        name="sum",
    )
    curve = np.round(127 * np.tanh(np.arange(-128, 128) / 50)).astype(int)
    bent = builder.table(total, curve, first=-128, name="tanh")
    return builder.finish(
        builder.pool(bent, Reduction.MAX, name="pool", kernel=(2, 2), stride=(2, 2))
    )


def four_bit_cnn() -> Program:
    """Two convolutions whose activations are 15 thresholds each."""
    builder, random = ProgramBuilder(), np.random.default_rng(1)
    x = builder.input("image", (16, 16, 3), Range(0, 15))
    for name, outputs in ("first", 8), ("second", 12):
        weights = random.integers(-7, 8, (outputs, 3, 3, x.shape[2]))
        sums = builder.conv(x, weights, 0, name=name, padding=(1, 1))
        x = builder.threshold(sums, np.sort(random.integers(-300, 300, (outputs, 15))), name=name)
    return builder.finish(x)


BUILT_HERE: dict[str, Callable[[], Program]] = {
    "residual block": residual_block,
    "4-bit CNN": four_bit_cnn,
}


IN_FORMATS: dict[str, dict[str, Any]] = {
    "E4M3 CNN": {"weight_format": "e4m3", "activation_format": "e4m3"},
    "MXFP4 and log CNN": {
        "weight_format": "mxfp4",
        "layers": {"second": {"weight_format": "log"}},
    },
}


def in_formats(options: dict[str, Any]) -> hwgen.graph.Graph:
    """Two convolutions with random weights, of which the decoders are a large part."""
    random = np.random.default_rng(2)
    text = """<ir_version: 10, opset_import: ["": 20]>
        net (float[1, 4, 8, 8] x) => (float[1, 8, 4, 4] y) {
            ["first"] sums = Conv(x, a)  hidden = Relu(sums)  ["second"] y = Conv(hidden, b) }"""
    model = onnx.parser.parse_model(text)
    for name, inputs in ("a", 4), ("b", 8):
        weights = random.normal(size=(8, inputs, 3, 3)).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    samples = random.normal(size=(16, 4, 8, 8)).astype(np.float32)
    WORK.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path := WORK / "area-formats.onnx")
    return hwgen.quantize(path, calibrate=samples, accept_loss=True, **options)


def load(models: Path, name: str) -> tuple[Program, hwgen.graph.Graph]:
    if name in BUILT_HERE:
        program = BUILT_HERE[name]()
        return program, program.prologue
    if name in IN_FORMATS:
        graph = in_formats(IN_FORMATS[name])
        return lower(graph), graph
    model, calibration = next((models / name).glob("model.*")), models / name / "calibration.npz"
    if calibration.exists():
        graph = hwgen.quantize(model, calibrate=calibration)
    else:
        graph = hwgen.quantize(model)
    return lower(graph), graph


def within_bounds(resource: str, estimated: int, measured: int) -> bool:
    allowed = {"logic_cells": 0.1 * measured, "flip_flops": float("inf")}
    return abs(estimated - measured) <= allowed.get(resource, max(1, 0.1 * measured))


def rows(models: Path) -> Iterator[tuple[list[str], bool]]:
    programs = cache(partial(load, models))
    for name, board_name, options in DESIGNS:
        (program, graph), board = programs(name), load_board(board_name)
        goal = Goal(clock_mhz=board_clock(board).mhz, **options)
        design = map_program(program, goal_on_board(goal, board, program))
        flags = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in options.items())
        folder = WORK / "area" / re.sub(r"\W+", "_", f"{name} {board_name} {flags}")
        estimate = emit_design(design, graph, folder, name="net", board=board)["design"]["estimate"]
        with open_flow(folder, no_progress) as flow:
            measured = flow.packed()
        measured["logic_cells"] = measured["packed_cells"]
        pairs = [f"{estimate[resource]:,} / {measured[resource]:,}" for resource in RESOURCES]
        error = estimate["logic_cells"] / measured["logic_cells"] - 1
        cells = [
            f"{name} `{flags}`",
            FAMILIES[board.family].title,
            pairs[0],
            f"{error:+.0%}",
            *pairs[1:],
        ]
        yield cells, all(within_bounds(key, estimate[key], measured[key]) for key in RESOURCES)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare area estimates with nextpnr's.")
    parser.add_argument("--models", type=Path, default=MODELS, help="the public models' folder")
    results = list(rows(parser.parse_args().models))
    header = ["Design", "Family", "Logic cells", "Error", "Flip-flops", "DSP", "Block RAM"]
    write_table("evidence.md", "estimates", header, [cells for cells, _ in results])
    misses = sum(not passed for _, passed in results)
    sys.exit(f"{misses} of {len(DESIGNS)} estimates are out of bounds." if misses else 0)


if __name__ == "__main__":
    main()
