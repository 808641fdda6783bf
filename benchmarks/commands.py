"""Regenerates the table of docs/evidence.md: the processor time of whole commands.

    python benchmarks/commands.py                  everything
    python benchmarks/commands.py inspect-encoder  only the rows whose keys start like this

Each row starts Python anew, once as the command and once as a program. The models have random
weights, and are exported once into build/. It exits with 1 if a row takes longer than its goal.
"""

import argparse
import compileall
import json
import resource
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tables import MODELS, ROOT, WORK, write_table

BOARD, SAMPLES, PICTURE = "ulx3s-85f", 16, (3, 256, 256)
HEADER = ("Command", "Model", "Design", "Command line, s", "Python, s", "Goal, s")
# The title, the function of networks.py and its keywords, and the input's shape.
NETWORKS = {
    "mobilenet": ("MobileNetV3-Small, 224×224", "mobilenet_v3", {}, (3, 224, 224)),
    "detector": ("Detector like YOLOv5n, 256×256", "Detector", {}, PICTURE),
    "u_net": (
        "U-Net with squeeze-and-excite, 256×256",
        "u_net",
        {"widths": (16, 32, 64, 128), "gated": True},
        PICTURE,
    ),
    "encoder": ("Encoder of 6 layers, 128 tokens", "encoder", {}, (128, 256)),
    "recurrent": ("Two LSTMs and a GRU, 100 steps", "Recurrent", {}, (100, 40)),
    "residual": ("100 layers in residual blocks, 256×256", "deep_residual", {}, PICTURE),
    "separable": ("100 narrow separable layers, 256×256", "deep_separable", {}, PICTURE),
}
TINY = {
    "kws": "Keyword spotting",
    "resnet8": "Image classification",
    "vww": "Visual wake words",
    "ad": "Anomaly detection",
}
DEEP = ("residual", "separable")


class Row(NamedTuple):
    """With `quantizes`, the command starts from the float model, and otherwise from its .hwg."""

    command: str
    model: str
    goal: int
    quantizes: bool = False


ROWS = {
    **{f"inspect-{name}": Row("inspect", name, 4) for name in NETWORKS if name not in DEEP},
    **{f"tiny-{name}": Row("emit", name, 8) for name in TINY},
    **{f"deep-{name}": Row("emit", name, 25) for name in DEEP},
    **{f"float-{name}": Row("emit", name, 25, quantizes=True) for name in DEEP},
}


def exported(name):
    """The ONNX file. Its calibration data lies beside it."""
    if not (path := WORK / f"commands-{name}.onnx").exists():
        import networks  # PyTorch is slow to import
        import torch

        _, function, keywords, shape = NETWORKS[name]
        torch.manual_seed(0)
        samples = torch.randn(SAMPLES, *shape)
        network = networks.settled(getattr(networks, function)(**keywords), samples[:2])
        np.savez(path.with_suffix(".npz"), x=samples.numpy())
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(network, (samples[:1],), path, dynamo=False, input_names=["x"])
    return path


def quantized(name):
    if not (path := exported(name).with_suffix(".hwg")).exists():
        import hwgen

        samples = np.load(path.with_suffix(".npz"))["x"][:2]
        hwgen.quantize(exported(name), path, calibrate=samples, accept_loss=True, repairs=[])
    return path


def model_and_options(row):
    if row.command == "inspect":
        return exported(row.model), {}
    if row.model in TINY:
        return MODELS / f"mlperf_{row.model}_int8" / "model.tflite", {"board": BOARD}
    if not row.quantizes:
        return quantized(row.model), {"board": BOARD}
    # Random weights lose much when quantized, and named repairs are not tried again in other ways.
    options = {"board": BOARD, "accept_loss": True, "repairs": "channels,rounding,bias"}
    model = exported(row.model)
    return model, options | {"calibrate": str(model.with_suffix(".npz"))}


def seconds(*arguments):
    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return round(used() - before, 1)


def measure(row, folder):
    model, options = model_and_options(row)
    flags = [f"--{key.replace('_', '-')}" + f"={v}" * (v is not True) for key, v in options.items()]
    if row.command == "inspect":
        call, shown, design = f"inspect({str(model)!r})", "`inspect`", ""
    else:
        call = f"emit_rtl({str(model)!r}, {str(folder / 'program')!r}, **{options!r})"
        shown = f"`emit --board{' --calibrate' * row.quantizes}`"
        flags += ["-o", folder / "command"]
    times = [seconds("-m", "hwgen", row.command, model, *flags)]
    times.append(seconds("-c", f"import hwgen; hwgen.{call}"))
    if row.command == "emit":
        design = json.loads((folder / "command/report.json").read_bytes())["design"]["architecture"]
    return [shown, TINY.get(row.model) or NETWORKS[row.model][0], design, *times, row.goal]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("keys", nargs="*", default=[""], metavar="KEY", help=", ".join(ROWS))
    asked = tuple(parser.parse_args().keys)
    WORK.mkdir(parents=True, exist_ok=True)
    compileall.compile_dir(ROOT / "hwgen", quiet=1)  # as installing the package does
    kept, late = {key: WORK / f"commands-{key}.json" for key in ROWS}, False
    for key in (key for key in ROWS if key.startswith(asked)):
        with tempfile.TemporaryDirectory() as folder:
            cells = measure(ROWS[key], Path(folder))
        print(*cells, sep=" | ", flush=True)
        kept[key].write_text(json.dumps(cells))
        late |= max(cells[-3:-1]) > cells[-1]
    if all(path.exists() for path in kept.values()):
        rows = [json.loads(path.read_bytes()) for path in kept.values()]
        write_table("evidence.md", "commands", HEADER, rows)
    return int(late)


if __name__ == "__main__":
    sys.exit(main())
