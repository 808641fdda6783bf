"""Measures models with state, and writes the figures in docs/evidence.md.

    python benchmarks/state.py               everything but the routes
    python benchmarks/state.py gru --route   only this, placed and routed: about 15 minutes

Each part's rows are kept under build/benchmarks/, and the table is written once all are there.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from tables import MODELS, WORK, write_table
from torch import nn

import hwgen

STEPS, WINDOW, BOARD = 16, 64, "ulx3s-85f"
Row = tuple[str, str, str]


class LastStep(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.cell = layer

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.cell(x)[0][:, -1]


def emitted(name: str, module: nn.Module, shape: tuple[int, ...], **options) -> dict:
    x = np.random.default_rng(0).uniform(-1, 1, (64, *shape)).astype(np.float32)
    options = {"example_input": torch.tensor(x[:1]), "calibrate": x, **options}
    return hwgen.emit_rtl(module.eval(), WORK / name, name=name, force=True, **options)


def clock(name: str, design: dict, route: bool) -> tuple[float, str]:
    if route:
        routed = hwgen.synthesize(WORK / name)
        return routed["fmax_mhz"], f"routed, {routed['packed_cells']:,} logic cells"
    return design["clock_mhz"], "not routed"


def gru(route: bool) -> Iterator[Row]:
    module = LastStep(nn.GRU(8, 16, batch_first=True))
    report = emitted("gru", module, (STEPS, 8), board=BOARD, fastest=True)
    cycles = report["design"]["interval_cycles"] / STEPS
    mhz, state = clock("gru", report["design"], route)
    time = f"{cycles:g} cycles, {cycles / mhz:.2f} µs at {mhz:.0f} MHz ({state})"
    figure = f"{time}; SQNR {report['quantization']['sqnr_db']:.0f} dB"
    yield "GRU, 8 inputs and 16 units, `--fastest`", "a step", figure


def lstm() -> Iterator[Row]:
    for inputs in 32, 128:
        module = LastStep(nn.LSTM(inputs, 128, batch_first=True))
        report = emitted("lstm", module, (STEPS, inputs), multipliers=128)
        use = report["model"]["macs"] / (128 * report["design"]["interval_cycles"])
        yield f"LSTM, {inputs} inputs and 128 units", "use of 128 multipliers", f"{use:.1%}"


def causal() -> Iterator[Row]:
    layers = []
    for dilation in 1, 2, 4, 8:
        convolution = nn.Conv1d(8, 8, 3, dilation=dilation)
        layers += [nn.ConstantPad1d((2 * dilation, 0), 0.0), convolution, nn.ReLU()]
    streamed = {"streaming": True, "example_input": torch.zeros(1, 8, WINDOW)}
    report = emitted("causal", nn.Sequential(*layers), (8, 1), **streamed)
    step = sum(layer.weight.numel() for layer in layers if isinstance(layer, nn.Conv1d))
    ratio = report["design"]["macs_executed"] / step
    yield "Four dilated convolutions, `--streaming`", "products, over one step's", f"{ratio:.2f}"


def voice(route: bool, models: Path) -> Iterator[Row]:
    folder = models / "silero_vad_float"
    options = {"feed_back": "stateN=state", "calibrate": folder / "calibration.npz"}
    graph = hwgen.quantize(folder / "model.onnx", **options)
    (scores,) = hwgen.run(graph, folder / "data.npz").outputs.values()
    same = (scores.ravel() > 0.5) == (np.load(folder / "expected.npy").ravel() > 0.5)
    yield "`silero_vad_float`", "frames with float's decision", f"{same.sum()} of {len(same)}"
    design = hwgen.emit_rtl(graph, WORK / "vad", name="vad", board=BOARD, force=True)["design"]
    mhz, state = clock("vad", design, route)
    figure = f"{design['latency_cycles']:,} cycles at {mhz:.0f} MHz ({state})"
    yield "`silero_vad_float`", f"a frame, as `{design['architecture']}`", figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help="gru, lstm, causal or voice")
    parser.add_argument("--models", type=Path, default=MODELS, help="the public models' folder")
    parser.add_argument("--route", action="store_true")
    arguments = parser.parse_args()
    route, models = arguments.route, arguments.models
    parts = {"gru": gru(route), "lstm": lstm(), "causal": causal(), "voice": voice(route, models)}
    kept = {part: WORK / f"state-{part}.json" for part in parts}
    for part in arguments.parts or parts:
        torch.manual_seed(0)
        rows = list(parts[part])
        print(*rows, sep="\n")
        kept[part].write_text(json.dumps(rows))
    if all(path.exists() for path in kept.values()):
        rows = [row for path in kept.values() for row in json.loads(path.read_text())]
        write_table("evidence.md", "state", ["Model", "Figure", "Value"], rows)


if __name__ == "__main__":
    main()
