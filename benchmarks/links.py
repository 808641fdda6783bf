"""Frames a second over the host links, and a detector behind a camera, all in simulation.

python benchmarks/links.py [uart] [spi] [camera]
"""

import sys
import warnings

import numpy as np
import torch
from tables import MODELS, WORK

import hwgen

KEYWORDS = MODELS / "mlperf_kws_int8"
FRAMES = 20


def link_rate(link: str) -> None:
    """With the board's wrapper, at the real bit rate. Each result is checked."""
    folder = WORK / f"link_{link}"
    options = {"board": "ulx3s-85f", "link": link, "multipliers": 256}
    report = hwgen.emit_rtl(KEYWORDS / "model.tflite", folder, force=True, **options)
    design = report["design"]
    with (
        hwgen.VirtualBoard(folder, real_baud=True) as board,
        hwgen.HostLink(folder, board.port, timeout=60) as host,
    ):
        before = board.cycles
        result = host.run(KEYWORDS / "data.npz", samples=FRAMES)
        rate = FRAMES * design["clock_mhz"] * 1e6 / (board.cycles - before)
    print(
        f"{link} at {report['board']['baud']:,} baud: {rate:,.0f} frames/s, predicted "
        f"{design['link_fps']:,.0f}; latency {design['latency_cycles']:,} cycles, "
        f"{result.retries} retries"
    )


def camera() -> None:
    """A grid of 35 values per cell, as five anchors with two classes give. Weights are random."""
    torch.manual_seed(0)
    layers: list[torch.nn.Module] = []
    for inputs, outputs in ((3, 8), (8, 16), (16, 32)):
        layers += [torch.nn.Conv2d(inputs, outputs, 3, 2, 1), torch.nn.ReLU()]
    model = torch.nn.Sequential(*layers, torch.nn.Conv2d(32, 35, 1)).eval()
    pixels = np.random.default_rng(0).integers(0, 256, (4, 3, 96, 96), np.uint8)
    timing = {"pixel_rate": 1.152, "line_blanking": 64, "frame_blanking": 24}  # 160 x 120 x 60
    with warnings.catch_warnings(action="ignore"):
        design = hwgen.emit_rtl(
            model,
            folder := WORK / "camera",
            example_input=torch.zeros(1, 3, 96, 96),
            calibrate=pixels,
            pixel_scale="1/255",
            clock=25,
            force=True,
            **timing,
        )["design"]
    result, (output,) = hwgen.simulate(folder, samples=2), design["outputs"]
    print(
        f"camera: {result.ending}, {result.mismatches} mismatches; interval "
        f"{design['interval_cycles']:,} cycles at {design['clock_mhz']:g} MHz, "
        f"{design['multipliers']} multipliers, a FIFO of {design['stages'][0]['queue_depth']:,} "
        f"beats, an output of {output['lanes'] * output['lane_bits']} bits; {design['estimate']}"
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("uart", "spi", "camera"):
        if part == "camera":
            camera()
        else:
            link_rate(part)
