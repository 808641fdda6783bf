"""Minifloat activations lie in every memory as their short codes."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import hwgen
from hwgen.backend.emit.vectors import synthetic_frames
from hwgen.gateware.window import WindowSpec
from hwgen.integer.golden import execute
from hwgen.integer.lowering import lower
from hwgen.integer.lowering.driver import lower_whole
from hwgen.integer.primitives import Decode
from hwgen.mapping.devices.technology import ECP5, Prices
from hwgen.mapping.engine.jobs import Job
from hwgen.mapping.engine.partition import partition
from hwgen.mapping.goal import Goal
from hwgen.mapping.mapper import map_program
from hwgen.mapping.units import form_units
from tests.frontends.quantized.models import QonnxModel
from tests.mapping.engine.programs import ROOMY, on_engine
from tests.models import OnnxModel
from tests.system.formats.networks import SAMPLES
from tests.system.formats.test_onnx import float_quant
from tests.system.random_graphs import bench


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    """Codes with and without a sign are padded, pooled, joined, added and averaged."""
    model = OnnxModel({"x": (1, 3, 5, 5)})
    first = model.conv("x", 3, 2, (1, 1), name="first", strides=[3, 3])
    largest = model.op("MaxPool", first, kernel_shape=[2, 2], pads=[1, 1, 0, 0])
    joined = model.op("Concat", first, largest, axis=1)
    mixed = model.conv(joined, 4, 2, (1, 2), name="mixed", pads=[0, 1, 0, 0])
    total = model.op("Relu", model.op("Add", first, mixed))
    mean = model.op("AveragePool", total, kernel_shape=[2, 1])
    path = model.save(tmp_path_factory.mktemp("net"), model.dense(model.op("Flatten", mean), 4, 3))
    formats = {"weight_format": "e4m3", "activation_format": "e4m3"}
    return hwgen.quantize(path, calibrate=SAMPLES, repairs="none", accept_loss=True, **formats)


def check(design, program, folder):
    values = execute(program, synthetic_frames(program, 4, 0, extremes=True), program.values)
    trial = bench.Trial(design, values, np.random.default_rng(0))
    trial.judge(*bench.simulate([trial], folder, "icarus"))


def test_moving_the_decoders_changes_no_result(graph):
    late, early = lower(graph), lower_whole(graph)[0]
    frames = synthetic_frames(late, 8, 0, extremes=True)
    ([ours], [theirs]) = (execute(program, frames).values() for program in (late, early))
    assert len(np.unique(ours)) > 8
    np.testing.assert_array_equal(ours, theirs)


def test_only_a_sum_of_two_tensors_travels_as_a_whole_number(graph):
    for unit in form_units(lower(graph))[0]:
        plan = unit.plan(unit.choices()[0], ECP5)
        assert all(value.range.bits <= 8 for value in unit.inputs) or unit.kind == "rescale"
        assert not isinstance(plan.head, WindowSpec) or plan.head.source.width <= 8
        assert plan.bits <= 8 or unit.kind == "elementwise"


@pytest.mark.parametrize("dsp_price", [1000, 0])
def test_stages_are_exact_with_shifts_and_with_dsp_blocks(graph, dsp_price, tmp_path, monkeypatch):
    monkeypatch.setattr(bench, "_TIMED_FRAMES", 4)
    program, family = lower(graph), replace(ECP5, prices=Prices(dsp=dsp_price))
    design = map_program(program, Goal(multipliers=6, unroll=False, technology=family))
    assert (design.area.dsp == 0) == bool(dsp_price)
    check(design, program, tmp_path)


def test_a_stage_takes_codes_from_one_scale_to_another(tmp_path, monkeypatch):
    monkeypatch.setattr(bench, "_TIMED_FRAMES", 4)
    model = OnnxModel({"x": (1, 4)}, opset=21)
    value, zero = model.dense("x", 4, 3), np.zeros((), ml_dtypes.float8_e4m3fn)
    for scale in np.float32([0.03, 0.07]):
        codes = model.op("QuantizeLinear", value, np.array(scale), zero)
        value = model.op("DequantizeLinear", codes, np.array(scale), zero)
    path = model.save(tmp_path, value)
    program = lower(hwgen.quantize(path, calibrate=model.weights(32, 4), accept_loss=True))
    kinds = [[type(step).__name__ for step in unit.steps] for unit in form_units(program)[0]]
    assert ["Decode", "Rescale", "Encode"] in kinds
    check(map_program(program, Goal(multipliers=2, unroll=False)), program, tmp_path)


def test_an_engine_decodes_an_output_only_once(tmp_path, monkeypatch):
    monkeypatch.setattr(bench, "_TIMED_FRAMES", 4)
    model = QonnxModel({"x": (1, 4)})
    result = float_quant(model, model.quant("x", 0.3, 5), 0.4, 2, 3, 1, 7.5)
    program = lower(hwgen.quantize(model.save(tmp_path, result)))
    assert isinstance(program.steps[-1], Decode)
    check(on_engine(program, 4, goal=Goal(capacity=ROOMY)), program, tmp_path)


def test_an_engine_decodes_and_rounds_in_its_array(graph, tmp_path, monkeypatch):
    monkeypatch.setattr(bench, "_TIMED_FRAMES", 4)
    program = lower(graph)
    parts = partition(program)
    layers = {job.layer for job in parts.jobs if isinstance(job, Job) and job.decode and job.encode}
    assert parts.bits == 8 and parts.macs == program.macs and "mixed" in layers
    assert not any(job.steps for job in parts.jobs if not isinstance(job, Job))
    check(on_engine(program, 2, 2, goal=Goal(capacity=ROOMY)), program, tmp_path)
