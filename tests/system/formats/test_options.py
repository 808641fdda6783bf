"""Formats as a user chooses them, and in the steps that follow quantizing."""

import json

import numpy as np
import onnx
import pytest

import hwgen
from hwgen.support.errors import InputError
from tests.cli.conftest import cli  # noqa: F401
from tests.frontends.quantized.models import run_hwgen
from tests.models import OnnxModel
from tests.system.formats.networks import SAMPLES, residual_net


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return residual_net(tmp_path_factory.mktemp("formats"))


def types(model, **options):
    summary = hwgen.quantization_summary(model, calibrate=SAMPLES, accept_loss=True, **options)
    return {layer.name: layer for layer in summary.layers}


def test_flags_give_an_exact_design(cli, tmp_path):  # noqa: F811
    flags = "--weight-format MXFP4-4 --activation-format e4m3 --accept-loss"
    built = cli(f"build model.onnx --data data.npz {flags} --multipliers 4 -o design")
    assert built.status == 0, built.err
    report = json.loads((tmp_path / "design" / "report.json").read_text())
    assert report["sim"]["mismatches"] == 0
    [stored] = (tmp_path / "design" / "model").glob("*.hwg")
    assert cli(f"verify {stored}").status == 0
    assert "mxfp4-4" in cli(f"quantize model.onnx --calibrate data.npz {flags} -o model.hwg").out
    assert cli("report design").status == 0


def test_the_more_particular_of_a_format_and_a_width_wins(model):
    layers = {"apart": {"weight_bits": 5}, "hidden": {"weight_format": "log", "weight_bits": 5}}
    layers |= {"last": {"weight_format": "int"}, "mixed": {"activation_bits": 6}}
    found = types(model, weight_format="mxint8", activation_format="e3m2", layers=layers)
    weights = [found[name].weight_type for name in ("first", "apart", "hidden", "last")]
    assert weights == ["mxint8", "int5 per channel", "log5 per channel", "int8 per channel"]
    results = [found[name].result_type for name in ("x", "apart", "mixed", "last")]
    assert results == ["int8", "e3m2", "int6", "int8"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_format": "fp7"}, "weight_format cannot be 'fp7': choose int, e4m3"),
        ({"weight_format": "e8m7"}, "at most 5 are its exponent"),
        ({"weight_format": "e4m3-16"}, "only a block format takes a size"),
        ({"activation_format": "mxfp4"}, "only weights come in blocks"),
        ({"weight_format": "e4m3", "weight_bits": 4}, "e4m3, which has 8 bits"),
        ({"weight_format": "log", "target": "tensorrt"}, "tensorrt has only integers"),
        ({"layers": {"last": {"activation_format": "e4m3"}}}, "e4m3, as it is an input, an output"),
        (
            {"weight_format": "e5m2", "activation_format": "e5m2"},
            "'apart' has e5m2 weights and e5m2 inputs, whose exact sums need 68 bits",
        ),
    ],
)
def test_what_cannot_be_built_is_refused_by_name(model, options, message):
    with pytest.raises(InputError, match=message):
        hwgen.quantize(model, calibrate=SAMPLES, **options)


def test_loadable_stages_take_other_weights_of_their_format(model, tmp_path):
    options = {"weight_format": "mxfp4-8", "activation_format": "e2m3", "accept_loss": True}
    goal, folder = {"architecture": "stream", "multipliers": 5}, tmp_path / "design"
    hwgen.emit_rtl(
        model, folder, loadable=True, calibrate=SAMPLES, repairs="none", **goal, **options
    )
    [image] = (folder / "mem").glob("*_image.*")
    before, other = image.read_bytes(), onnx.load(model)
    for tensor in other.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor)
        uneven = values * np.exp2(np.arange(values.size) // 8 % -6).reshape(values.shape)
        tensor.CopyFrom(onnx.numpy_helper.from_array(uneven.astype(values.dtype), tensor.name))
    onnx.save(other, tmp_path / "other.onnx")
    hwgen.reload(folder, tmp_path / "other.onnx", calibrate=SAMPLES, repairs="none", **options)
    assert image.read_bytes() != before
    assert hwgen.simulate(folder, data=SAMPLES, samples=2).mismatches == 0


def test_the_verifier_finds_another_format(model, tmp_path):
    hwgen.quantize(model, tmp_path / "model.hwg", calibrate=SAMPLES, weight_format="e2m3")
    assert not hwgen.verify(tmp_path / "model.hwg").violations
    [first, *_] = hwgen.verify(tmp_path / "model.hwg", weight_format="log").violations
    assert (first.node, first.detail) == ("first", "has e2m3, and needs log")


@pytest.mark.parametrize("name", ["log", "mxfp4"])
def test_the_repairs_lower_the_error_within_the_format(model, name):
    exact = run_hwgen(model, SAMPLES, calibrate=SAMPLES, target="s16-channel")
    options = {"calibrate": SAMPLES, "weight_format": name, "accept_loss": True}
    plain, repaired = (
        np.square(run_hwgen(model, SAMPLES, repairs=repairs, **options) - exact).mean()
        for repairs in ("none", "rounding,bias")
    )
    assert repaired < plain / 2


def test_fine_tuning_changes_the_weights_and_keeps_their_format(model):
    training = pytest.importorskip("hwgen.training")
    options = {"weight_format": "mxfp4", "activation_format": "e2m3", "accept_loss": True}
    labels = np.arange(len(SAMPLES)) % 5
    before = hwgen.quantize(model, calibrate=SAMPLES, **options)
    tuned = training.finetune(model, (SAMPLES, labels), epochs=12, learning_rate=0.02, **options)
    assert not hwgen.verify(tuned).violations
    scores = [hwgen.run(graph, (SAMPLES, labels)).accuracy for graph in (before, tuned)]
    assert scores[1] > scores[0] + 0.1


def test_the_search_takes_blocks_where_their_sizes_differ(tmp_path):
    net, sizes = OnnxModel({"x": (1, 128)}), np.repeat([1, 1 / 8], 64).astype(np.float32)
    weights, rows = net.weights(128, 128) * sizes[:, None], net.weights(32, 128) / sizes
    path, found = (
        net.save(tmp_path, net.op("MatMul", "x", weights, name="wide")),
        tmp_path / "f.toml",
    )
    options = {"calibrate": rows, "repairs": "none", "multipliers": 1, "jobs": 1}
    result = hwgen.search(path, rows, found, max_drop=15, **options)
    chosen = result.best.layers["wide"]["weight_format"]
    [_, layer] = hwgen.quantization_summary(path, calibrate=rows, config=found).layers
    assert layer.weight_type == chosen and chosen.startswith("mxint")
