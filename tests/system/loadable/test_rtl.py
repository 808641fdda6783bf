import json
import subprocess

import numpy as np
import pytest

import hwgen
from hwgen.backend.emit.folder import emit_design
from hwgen.backend.simulation import simulate
from hwgen.backend.toolchain import tool_environment
from hwgen.graph.rounding import Rounding
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.loadable import signed_range
from hwgen.integer.primitives import Reduction
from hwgen.integer.range import Range
from hwgen.mapping.goal import Goal
from hwgen.mapping.loading import map_loadable
from hwgen.support.errors import CheckError
from tests.backend.emit.test_folder import run
from tests.system.loadable.networks import tflite

BYTE = Range(-128, 127)


def contents(folder, pattern="**/*"):
    return {path: path.read_bytes() for path in folder.glob(pattern) if path.is_file()}


def plain_testbench(folder):
    command = "iverilog -o ../tb.vvp -c rtl/files.f tb/net_tb.v && vvp ../tb.vvp"
    options = {"cwd": folder, "env": tool_environment("iverilog"), "text": True}
    return subprocess.run(command, shell=True, capture_output=True, **options).stdout


@pytest.fixture
def folder(tmp_path):
    hwgen.emit_rtl(tflite(tmp_path, 0)[0], tmp_path / "design", loadable=True, name="net")
    return tmp_path / "design"


def test_a_retrained_model_runs_on_the_same_hardware(folder, tmp_path):
    hardware = contents(folder, "rtl/*") | contents(folder, "mem/*.mem")
    before, link = (json.loads((folder / n).read_bytes()) for n in ("report.json", "link.json"))
    retrained = tflite(tmp_path, 1)[0]
    report = hwgen.reload(folder, retrained)
    assert hardware.items() <= contents(folder).items()
    assert json.loads((folder / "link.json").read_bytes())["design_id"] == link["design_id"]
    assert report["design"]["image"]["sha256"] != before["design"]["image"]["sha256"]

    data = np.random.default_rng(0).integers(-128, 128, (6, 4, 3, 2), np.int8)
    result = hwgen.simulate(folder, data=data)
    np.testing.assert_equal(dict(result.outputs), dict(hwgen.run(retrained, data).outputs))
    assert result.latency_cycles == report["design"]["latency_cycles"]
    assert hwgen.simulate(folder, stalls=0.3, resets=3, samples=6).mismatches == 0
    assert "Warning" not in run(["make", "lint"], folder, "verilator")


def test_a_model_of_other_shapes_leaves_the_folder_as_it_was(folder, tmp_path):
    before = contents(folder)
    cause = "'conv_2d' has weights of 5x3x3x2 values, and the design's 'conv_2d' of 4x3x3x2"
    with pytest.raises(CheckError, match=cause):
        hwgen.reload(folder, tflite(tmp_path, 1, channels=5)[0])
    with pytest.raises(CheckError, match=r"input .* from -32768 to 32767"):
        hwgen.reload(folder, tflite(tmp_path, 1, "int16")[0])
    assert contents(folder) == before


def test_an_edit_that_outlasts_a_forced_reload_is_still_guarded(folder, tmp_path):
    model, makefile = tflite(tmp_path, 1)[0], folder / "Makefile"
    makefile.write_text(edited := makefile.read_text() + "mine:\n")
    hwgen.reload(folder, model, force=True)
    with pytest.raises(hwgen.InputError, match="holds edits to Makefile, which"):
        hwgen.emit_rtl(model, folder, loadable=True, name="net")
    assert makefile.read_text() == edited


def test_a_copy_without_its_hidden_files_is_refused(folder, tmp_path):
    (folder / ".hwgen-files").unlink()
    before = contents(folder)
    with pytest.raises(hwgen.InputError, match="with its hidden files"):
        hwgen.reload(folder, tflite(tmp_path, 1)[0])
    assert contents(folder) == before


def test_only_the_whole_and_right_image_gives_results(folder, tmp_path):
    assert "PASS" in plain_testbench(folder)
    path = folder / "mem/net_image.bin"
    image = path.read_bytes()
    hwgen.emit_rtl(tflite(tmp_path, 0)[0], tmp_path / "other", loadable=True, name="net", fps=5e5)
    foreign = (tmp_path / "other/mem/net_image.bin").read_bytes()
    for wrong in (image[:99] + bytes([image[99] ^ 4]) + image[100:], image[:-8], b"", foreign):
        path.write_bytes(wrong)
        assert "The design refuses mem/net_image.bin" in plain_testbench(folder)


def test_constants_at_their_limits_are_exact(tmp_path):
    random, builder = np.random.default_rng(0), ProgramBuilder()
    x = builder.input("x", (3, 2, 2), BYTE)
    weights = np.concatenate(
        [random.integers(-128, 128, (6, 2, 2, 2)), np.full((2, 2, 2, 2), -128)]
    )
    sums = builder.conv(
        x,
        weights,
        [0, 5, -(2**31), 2**31 - 1, 77, 0, 0, -9],
        name="conv",
        padding=(1, 0),
        fill=-77,
        weight_range=BYTE,
        loaded=signed_range(33),
    )
    multipliers = [1, -3, 2**31 - 1, 1 - 2**31, 0, 2**30 + 12345, 2**30, -(2**30) - 7]
    scales = {"multiplier": multipliers, "shift": [8, 10, 62, 56, 3, 0, 39, 40], "loaded": BYTE}
    clamp = {"zero_point": 3, "low": -100, "high": 120}
    outputs = [
        builder.rescale(sums, name=rule.value, rounding=rule, **scales, **clamp)
        for rule in Rounding
    ]
    outputs.append(
        builder.rescale(x, name="ties", rounding=Rounding.HALF_EVEN, shift=2, loaded=BYTE)
    )
    outputs.append(
        builder.threshold(sums, np.arange(-4, 3) * 9000, name="steps", loaded=Range(0, 7))
    )
    padded = {"kernel": (2, 2), "padding": (1, 1), "fill": 9, "loaded": Range(-512, 508)}
    outputs.append(builder.pool(x, Reduction.SUM, name="pool", **padded))
    program = builder.finish(*outputs)
    design = map_loadable(program, Goal(interval=150))
    emit_design(design, program.prologue, tmp_path, name="net")
    result = simulate(tmp_path)
    assert (result.mismatches, result.latency_cycles) == (0, design.latency)
