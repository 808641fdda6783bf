"""An engine's folder: its testbench, its image, and other models in it."""

import json
import shutil

import numpy as np
import pytest

import hwgen
from hwgen.backend.emit import emit_design
from hwgen.backend.simulation import simulate
from hwgen.integer.builder import ProgramBuilder
from hwgen.mapping.engine import image
from hwgen.mapping.engine.mapper import map_engine
from hwgen.mapping.engine.partition import partition
from hwgen.mapping.engine.schedule import Schedule
from hwgen.mapping.goal import Goal
from hwgen.steps.architecture import map_design
from hwgen.support.errors import CheckError, InputError
from tests.backend.emit.designs import contents
from tests.backend.integration.test_ports import check_with_axi_driver
from tests.mapping.checks import INT8, layer
from tests.mapping.engine.programs import every_unit
from tests.models import OnnxModel

IMAGE = "mem/net_image.bin"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder, program = tmp_path_factory.mktemp("engine"), every_unit()
    design = map_engine(program, Goal(multipliers=8))
    emit_design(design, program.prologue, folder, name="net")
    return design, folder, simulate(folder, samples=4)


@pytest.fixture
def copy(built, tmp_path):
    return shutil.copytree(built[1], tmp_path / "copy")


def test_every_unit_is_exact_and_on_time(built):
    design, folder, smooth = built
    actions = {action for one in design.engine.layers for action in one.action.split(", ")}
    assert actions == {"convolve", "depthwise", "maximum", "lookup", "vector"}
    assert design.engine.spec.ties
    assert smooth.interval_cycles == pytest.approx(design.interval, rel=0.01)
    assert smooth.latency_cycles == pytest.approx(design.latency, rel=0.01)
    assert simulate(folder, samples=4, stalls=0.4, resets=8).mismatches == 0


def test_a_wrong_weight_names_its_layer(copy, monkeypatch):
    def wrong(step, job, schedule):
        return rows(step, job, schedule) // (1 + (job.layer == "grouped"))

    rows = image._rows
    monkeypatch.setattr(image, "_rows", wrong)
    (copy / IMAGE).write_bytes(map_engine(every_unit(), Goal(multipliers=8)).engine.image_bytes)
    with pytest.raises(CheckError, match=r"Layer 'grouped' is the first to differ.* at position"):
        simulate(copy, samples=1)


@pytest.mark.parametrize("fault", ["instruction", "weight", "short", "blank", "foreign"])
def test_a_bad_image_gives_no_results(fault, copy):
    words = np.fromfile(copy / IMAGE, "<u8")
    if fault in ("instruction", "weight"):
        words[1 if fault == "instruction" else len(words) - 20] ^= 1 << 9
    elif fault == "foreign":
        words = np.array(map_engine(every_unit(), Goal(multipliers=4)).engine.image, "<u8")
    else:
        words = words[: len(words) // 2] if fault == "short" else 0 * words
    words.tofile(copy / IMAGE)
    with pytest.raises(InputError, match="damaged or was made for another engine"):
        simulate(copy, samples=1)


def test_memory_sets_the_time_of_dense_layers_alone():
    layers = map_engine(every_unit(), Goal(multipliers=8)).engine.layers
    assert layers[1].limit == "compute"
    assert map_engine(deep(2, 160), Goal(multipliers=64)).engine.layers[-1].limit == "memory"


def test_units_that_nothing_needs_are_left_out():
    spec = map_engine(deep(2), Goal(multipliers=4)).engine.spec
    assert not (spec.depthwise or spec.maximum or spec.lookup or spec.ties or spec.vector)


def test_the_image_can_lie_in_the_memory_of_cocotbext_axi(tmp_path):
    design = map_engine(program := deep(2, 7), Goal(multipliers=2))
    emit_design(design, program.prologue, folder := tmp_path / "design", name="net")
    check_with_axi_driver(folder, design, "net", tmp_path, "tests.mapping.engine.axi_driver", 2)


def test_a_picture_takes_no_whole_word_for_each_pixel():
    builder = ProgramBuilder()
    picture = builder.input("picture", (8, 8, 3), INT8)
    parts = partition(builder.finish(layer(builder, picture, "conv", 16, (3, 3))))
    assert Schedule(parts, lanes=16, fan_in=4).storage.room("picture") == 8 * 8 * 4


def deep(layers, width=24):
    builder = ProgramBuilder()
    x = builder.input("x", (1, 1, width), INT8)
    for index in range(layers):
        x = layer(builder, x, f"dense{index}", width)
    return builder.finish(x)


def test_auto_takes_the_engine_only_where_stages_do_not_fit():
    assert map_design(deep(2), Goal(max_logic=4000)).architecture == "stream"
    design = map_design(deep(24), Goal(max_logic=4000))
    assert design.engine.automatic and design.area.logic_cells <= 4000
    with pytest.raises(CheckError, match="Even the slowest"):
        map_design(deep(24), Goal(max_logic=4000, architecture="stream"))
    with pytest.raises(CheckError, match="An engine for all layers does not fit"):
        map_design(deep(2), Goal(max_logic=300))


def test_auto_takes_the_engine_where_stages_miss_the_goal():
    with pytest.raises(InputError, match="budget of 2 multipliers is too small"):
        map_design(deep(3), Goal(multipliers=2, architecture="stream"))
    design = map_design(deep(3), Goal(multipliers=2))
    assert design.engine.automatic and design.multipliers == 2
    with pytest.raises(InputError, match=r"Give --latency \d"):
        map_design(deep(3), Goal(latency=2e-8))


def mlp(folder, *sizes, softmax=False):
    model, x = OnnxModel({"x": (1, 6)}), "x"
    for before, size in zip((6, *sizes), sizes, strict=False):
        x = model.dense(x, before, size)
    path = folder / f"mlp{'_'.join(map(str, sizes))}.onnx"
    proto = model.proto(model.op("Softmax", x) if softmax else x)
    path.write_bytes(proto.SerializeToString())
    return hwgen.quantize(path, calibrate=model.weights(32, 6))


def test_reload_takes_another_model_and_keeps_the_hardware(tmp_path):
    folder = tmp_path / "design"
    old = hwgen.emit_rtl(mlp(tmp_path, 8, 3), folder, architecture="engine", multipliers=2)
    before, dates = contents(folder), {p: p.stat().st_mtime_ns for p in folder.glob("rtl/*")}
    with pytest.raises(CheckError, match="rows of weights at a time, and the engine has"):
        hwgen.reload(folder, mlp(tmp_path, 70, 3))
    with pytest.raises(CheckError, match="no unit for formulas"):
        hwgen.reload(folder, mlp(tmp_path, 8, 4, softmax=True))
    assert contents(folder) == before

    new = hwgen.reload(folder, mlp(tmp_path, 5, 7, 4))
    assert len(new["design"]["engine"]["layers"]) == 3
    assert new["design"]["engine"]["image_sha256"] != old["design"]["engine"]["image_sha256"]
    after = contents(folder)
    assert all(after[path] == text for path, text in before.items() if path.startswith("rtl/"))
    assert dates == {path: path.stat().st_mtime_ns for path in dates}
    assert len({json.loads(files["link.json"])["design_id"] for files in (before, after)}) == 1
    assert hwgen.simulate(folder, samples=2, simulator="icarus").mismatches == 0


def test_reload_takes_another_softmax(tmp_path):
    folder = tmp_path / "design"
    hwgen.emit_rtl(mlp(tmp_path, 4, 3, softmax=True), folder, architecture="engine", multipliers=1)
    hwgen.reload(folder, mlp(tmp_path, 2, softmax=True))
    assert hwgen.simulate(folder, samples=1, simulator="icarus").mismatches == 0


def test_reload_takes_ports_with_other_names_and_narrower_values(tmp_path):
    def two_inputs(first, second, bits):
        model = OnnxModel({first: (1, 3), second: (1, 3)})
        path = model.save(tmp_path, model.op("Mul", model.dense(first, 3, 3), second))
        data = {name: model.weights(9, 3) for name in (first, second)}
        return hwgen.quantize(path, calibrate=data, activation_bits=bits)

    folder = tmp_path / "design"
    hwgen.emit_rtl(two_inputs("a", "b", 12), folder, architecture="engine", multipliers=1)
    ports = hwgen.reload(folder, two_inputs("left", "right", 6))["design"]["inputs"]
    assert [(p["name"], p["prefix"], p["lane_bits"]) for p in ports] == [
        ("left", "s_axis_a", 16),
        ("right", "s_axis_b", 16),
    ]
    assert hwgen.simulate(folder, samples=1, simulator="icarus").mismatches == 0


def test_a_stream_design_takes_no_other_model(tmp_path):
    model = mlp(tmp_path, 3)
    assert hwgen.emit_rtl(model, tmp_path / "design")["design"]["architecture"] == "stream"
    with pytest.raises(InputError, match="part of its hardware"):
        hwgen.reload(tmp_path / "design", model)
