"""Reloads a loadable design for keyword spotting, and writes its cost in docs/evidence.md."""

import time
from dataclasses import replace

import numpy as np
from tables import MODELS, WORK, write_table

import hwgen
from hwgen.graph import Graph

MODEL = MODELS / "mlperf_kws_int8"
SAMPLES = 4


def changed(graph: Graph) -> Graph:
    """Stands for a retrained model: noise on every constant, and other scales and zero points."""
    random, tensors = np.random.default_rng(0), dict(graph.tensors)
    scores = {node.outputs[0] for node in graph.nodes if node.operator == "softmax"}
    for name, tensor in graph.tensors.items():
        if (grid := tensor.quantization) is None or name in {*scores, *graph.outputs}:
            continue
        if tensor.data is None:
            grid = replace(grid, scale=grid.scale * 1.25, zero_point=grid.zero_point + 3)
            tensors[name] = replace(tensor, quantization=grid)
            continue
        noisy = (tensor.data + random.integers(-9, 10, tensor.shape)).clip(grid.low, grid.high)
        # A bias counts in steps of its layer's input.
        grid = replace(grid, scale=grid.scale * (1.25 if tensor.dtype == "int32" else 1))
        tensors[name] = replace(tensor, data=noisy.astype(tensor.data.dtype), quantization=grid)
    return replace(graph, tensors=tensors)


def main() -> None:
    graph, data = hwgen.quantize(MODEL / "model.tflite"), np.load(MODEL / "data.npz")["x"][:SAMPLES]
    rows = []
    for label, loadable in ("built in", False), ("`--loadable`", True):
        folder, model = WORK / f"kws_{label.strip('`-').split()[0]}", graph
        design = hwgen.emit_rtl(model, folder, name="kws", loadable=loadable, force=True)["design"]
        if loadable:
            model, start = changed(graph), time.process_time()
            hwgen.reload(folder, model)
            print(f"reload: {time.process_time() - start:.1f} s")
            result = hwgen.simulate(folder, data=data)
            np.testing.assert_equal(dict(result.outputs), dict(hwgen.run(model, data).outputs))
            assert result.latency_cycles == design["latency_cycles"]
        area = (design["estimate"][key] for key in ("logic_cells", "dsp", "bram"))
        figures = design["latency_cycles"], *area
        rows.append([label, *(f"{figure:,}" for figure in figures)])
    header = ["Weights", "Latency in cycles", "Logic cells", "DSP blocks", "Block RAMs"]
    write_table("evidence.md", "loadable", header, rows)


if __name__ == "__main__":
    main()
