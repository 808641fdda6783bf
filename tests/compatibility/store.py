"""`python -m tests.compatibility.store COMMIT` stores what that commit's hwgen writes.

The archive holds a float model, data and a configuration; and from that code the quantized model,
its results, and a simulated folder. From format 3 on, `state/` has the same for a recurrent model,
and `engine/` the first model's folder with an engine.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from tests.models import OnnxModel

STORED = Path(__file__).parent / "stored"
CONFIGURATION = """\
calibrate = "data.npz"
target = "int8"
multipliers = 3
clock = 50
name = "kept"
samples = 3

[layers."conv"]
outputs = 2
"""


def old_code(commit, home):
    """An environment in which `import hwgen` gives that commit's code."""
    home.mkdir()
    archive = subprocess.run(["git", "archive", commit], capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", home], input=archive, check=True)
    for part in ("sim", "rtl_templates", "boards"):
        (home / "hwgen" / part).symlink_to(home / part)
    return {**os.environ, "PYTHONPATH": str(home)}


def write_inputs(work):
    model = OnnxModel({"x": (1, 2, 4, 4)})
    hidden = model.op("Relu", model.conv("x", 2, 3, (3, 3), name="conv"))
    model.save(work, model.dense(model.op("Flatten", hidden), 12, 4, name="scores"))
    np.savez(work / "data.npz", x=model.weights(6, 2, 4, 4))
    (work / "hwgen.toml").write_text(CONFIGURATION)
    (work / "state").mkdir()
    model = OnnxModel({"x": (1, 3, 2)})
    weights = model.weights(2, 1, 6, 2)
    model.save(work / "state", model.op("GRU", "x", *weights, hidden_size=2, layout=1))
    np.savez(work / "state/data.npz", x=model.weights(6, 3, 2))


def store(commit):
    def anonymous(member):
        if member.name.endswith("/build"):
            return None
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tempfile.TemporaryDirectory() as scratch:
        environment, work = old_code(commit, Path(scratch, "code")), Path(scratch, "work")
        work.mkdir()
        write_inputs(work)
        for command in (
            "quantize model.onnx --config hwgen.toml -o model.hwg",
            "run model.hwg --data data.npz --save results.npz",
            "emit model.onnx --config hwgen.toml -o design",
            "sim design --samples 3",
            "emit model.hwg --architecture engine --multipliers 8 --name kept -o engine",
            "emit state/model.onnx --state carry --calibrate state/data.npz -o state/design",
            "run state/design/model/model.hwg --data state/data.npz --save state/results.npz",
        ):
            hwgen = [sys.executable, "-c", "from hwgen.cli import main; main()"]
            subprocess.run([*hwgen, *command.split()], cwd=work, env=environment, check=True)
        with tarfile.open(STORED / f"{commit}.tar.xz", "w:xz") as archive:
            for path in sorted(work.iterdir()):
                archive.add(path, path.name, filter=anonymous)


if __name__ == "__main__":
    store(sys.argv[1])
