"""An importer refuses what it cannot read, and relies on nothing that was not checked."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import hwgen
from hwgen.frontends import onnx as reader
from hwgen.frontends.onnx import validity
from hwgen.frontends.tflite import import_tflite
from tests.models import OnnxModel
from tests.system.bad_input import importers
from tests.system.state.test_tflite import fused_lstm


def test_importers_refuse_the_inputs_of_others():
    assert not importers.faults(5000)


def test_a_fault_of_an_importer_shows(monkeypatch):
    def trusting(call):
        return call.add("reshape", [call.tensor(0).name], shape=(-1, call.tensor(0).shape[9]))

    monkeypatch.setitem(reader.IMPORTERS._entries, "own.Trusting", reader.Importer(trusting))
    monkeypatch.setattr(importers, "_ONNX_KINDS", ["own.Trusting"])
    assert any("IndexError" in error for error in importers.faults(30).values())


def test_every_attribute_that_is_read_has_a_declared_type():
    source = "".join(path.read_text("utf-8") for path in Path(reader.__file__).parent.glob("*.py"))
    read = set(re.findall(r'\.attribute\("(\w+)"', source))
    assert len(read) > 50
    assert not {name for name in read if ("", name) not in validity._attribute_types()}


@pytest.mark.parametrize(
    ("shape", "build", "cause"),
    [
        ((1, 4), lambda m: m.op("CumSum", "x", axis=1), "'axis' of another operator"),
        ((2**62, 4), lambda m: m.op("Reshape", "x", m.op("Size", "x")), "a batch of 4,611"),
    ],
)
def test_what_nothing_declared_or_bounded_is_refused(tmp_path, shape, build, cause):
    model = OnnxModel({"x": shape})
    with pytest.raises(hwgen.InputError, match=cause):
        hwgen.load(model.save(tmp_path, build(model)))


def test_two_inputs_of_one_name_are_refused(tmp_path):
    model = OnnxModel({"x": (1, 4), "z": (1, 2, 2)})
    proto = model.proto(model.op("Relu", "x"))
    proto.graph.input[1].name = "x"
    (path := tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    with pytest.raises(hwgen.InputError, match="several inputs named 'x'"):
        hwgen.load(path)


def test_a_format_whose_scale_the_target_cannot_keep_is_quantized_anew(tmp_path):
    model, scales = OnnxModel({"x": (1, 4)}, opset=21), np.float32([1e-45, 0.5])
    weights = model.op("DequantizeLinear", np.ones((4, 2), ml_dtypes.float8_e5m2), scales * 2**16)
    path, x = model.save(tmp_path, model.op("MatMul", "x", weights)), model.weights(8, 4)
    (actual,) = hwgen.run(path, x, calibrate=x, calibrator="minmax").outputs.values()
    np.testing.assert_allclose(actual[:, 1] / 2**15, x.sum(axis=1), atol=0.1)


def test_an_endless_sequence_and_an_infinite_option_are_refused():
    net, result = fused_lstm("int8", 2**16)
    with pytest.raises(hwgen.InputError, match="its sequence has 65,536 steps"):
        import_tflite(net.finish(result), "model")
    net, result = fused_lstm("int8", 2)
    net.graph.operators[-1].builtinOptions.cellClip = np.inf
    with pytest.raises(hwgen.InputError, match="its cellclip is inf"):
        import_tflite(net.finish(result), "model")
