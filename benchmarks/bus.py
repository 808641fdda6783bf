"""The interval through each bus shell, and keyword spotting in a LiteX SoC.

python benchmarks/bus.py [intervals] [litex] [route]
"""

import runpy
import sys

import numpy as np
from tables import MODELS, ROOT, WORK
from tflite_micro import runtime

import hwgen

KEYWORDS = MODELS / "mlperf_kws_int8"
DESIGNS = [
    ({"bus": "axi", "multipliers": 4}, None),
    ({"board": "pynq-z2", "loadable": True, "multipliers": 4}, 8),
    ({"bus": "wishbone", "architecture": "engine", "multipliers": 8}, 8),
]


def intervals() -> None:
    """With a memory that never waits."""
    for options, samples in DESIGNS:
        hwgen.emit_rtl("zoo:mlp", WORK / "bus", force=True, **options)
        result = hwgen.simulate(WORK / "bus", samples=samples)
        print(options, result.interval_cycles, result.bus, flush=True)


def litex() -> None:
    with np.load(KEYWORDS / "data.npz") as data:
        samples, labels = data["x"][::100], data["y"][::100]
    model = str(KEYWORDS / "model.tflite")
    outputs = example()["classify"](model, samples, WORK / "litex", multipliers=32, force=True)
    interpreter = runtime.Interpreter.from_file(model, arena_size=1 << 22)
    for sample, scores in zip(samples, outputs, strict=True):
        interpreter.set_input(sample[None], 0)
        interpreter.invoke()
        np.testing.assert_array_equal(scores, interpreter.get_output(0)[0])
    right = np.sum(outputs.argmax(axis=1) == labels)
    print(f"{len(outputs)} results equal tflite-micro's, and {right} name the right word.")


def route() -> None:
    example()["route"](WORK / "litex" / "gateware")


def example() -> dict:
    return runpy.run_path(str(ROOT / "examples" / "litex_soc" / "soc.py"))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (intervals, litex, route)}
    for name in sys.argv[1:] or parts:
        parts[name]()
