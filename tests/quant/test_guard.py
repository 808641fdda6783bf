"""The check against float that ends every quantization, and what follows from it."""

import json

import numpy as np
import pytest

import hwgen
from hwgen.graph.quantization_record import record_of
from hwgen.quant import loss
from hwgen.quant.summary import bits
from hwgen.support.errors import CheckError, InputError
from tests.models import OnnxModel

RANDOM = np.random.default_rng(0)
SAMPLES = RANDOM.normal(size=(200, 8)).astype(np.float32)
NARROW = {"weight_bits": 1, "activation_bits": 1}


@pytest.fixture
def network(tmp_path):
    model = OnnxModel({"x": (1, 8)})
    hidden = model.op("Relu", model.dense("x", 8, 16, name="first"))
    return model.save(tmp_path, model.dense(hidden, 16, 3, name="last"))


@pytest.fixture
def offset(tmp_path):
    """Its hidden values are 1000 give or take 1, which 8 bits from zero cannot tell apart."""
    model = OnnxModel({"x": (1, 8)})
    first, last = model.weights(4, 8, scale=0.35), model.weights(1, 4, scale=0.5)
    hidden = model.op("Gemm", "x", first, np.full(4, 1000.0), name="first", transB=1)
    result = model.op("Gemm", model.op("Relu", hidden), last, -1000 * last.sum(axis=1), transB=1)
    return model.save(tmp_path, result)


def outputs(result):
    (values,) = result.outputs.values()
    return values.astype(np.float64)


def test_a_float_model_needs_data_or_a_stated_range(network, tmp_path):
    for call in (hwgen.quantize, lambda m: hwgen.export(m, "onnx", tmp_path / "out.onnx")):
        with pytest.raises(InputError, match=r"--calibrate .* --default-range"):
            call(network)
    record = record_of(hwgen.quantize(network, default_range=(-3, 3)))
    assert (record.calibration, record.default_range) == ("default_range", (-3, 3))
    assert record.sqnr_db is None
    assert "accuracy is unknown" in record.sentences()[-1]


def test_data_calibrates_when_it_is_all_there_is(network):
    alone = hwgen.run(network, SAMPLES * 50)
    named = hwgen.run(network, SAMPLES * 50, calibrate=SAMPLES * 50)
    np.testing.assert_array_equal(outputs(alone), outputs(named))
    assert (alone.quantization.calibration, named.quantization.calibration) == ("data", "calibrate")
    assert "200 samples of --data" in alone.quantization.sentences()[0]


def test_a_stated_range_is_checked_on_the_data(network):
    with pytest.raises(CheckError, match="Leave out --default-range"):
        hwgen.run(network, SAMPLES, default_range=(-3, 3), **NARROW)


def test_calibration_data_of_zeros_is_refused(network):
    with pytest.raises(InputError, match="'x' is all zero"):
        hwgen.quantize(network, calibrate=0 * SAMPLES)


def test_no_design_is_calibrated_on_test_data_of_zeros(network, tmp_path):
    with pytest.raises(InputError, match="'x' is all zero"):
        hwgen.build(network, tmp_path / "design", data=0 * SAMPLES)
    assert not (tmp_path / "design").exists()


def test_the_stored_figure_is_the_golden_model_s_and_reaches_every_report(network, tmp_path):
    hwgen.quantize(network, stored := tmp_path / "model.hwg", calibrate=SAMPLES)
    exact, rounded = outputs(hwgen.run_float(network, SAMPLES)), outputs(hwgen.run(stored, SAMPLES))
    sqnr = 10 * np.log10(np.sum(exact**2) / np.sum((rounded - exact) ** 2))
    hwgen.emit_rtl(stored, folder := tmp_path / "design")
    section = json.loads((folder / "report.json").read_text())["quantization"]
    assert section["sqnr_db"] == pytest.approx(sqnr, abs=0.01)
    assert (section["calibration_samples"], section["repairs"]) == (200, [])
    for page in (folder / "README.md", hwgen.write_report(folder)):
        text = page.read_text("utf-8")
        assert "Calibrated on 200 samples" in text
        assert f"SQNR of {section['sqnr_db']:.1f} dB" in text


def test_a_ruined_model_is_refused_with_its_worst_layer(network, tmp_path):
    options = {"calibrate": SAMPLES, "layers": {"first": {"activation_bits": 1}}}
    before = set(tmp_path.iterdir())
    for write in (hwgen.quantize, hwgen.emit_rtl):
        with pytest.raises(CheckError, match=r"(?s)error: 'first' \(\d+%\).*--accept-loss"):
            write(network, tmp_path / "out.hwg", **options)
    assert set(tmp_path.iterdir()) == before
    assert record_of(hwgen.quantize(network, accept_loss=True, **options)).ruined


def test_diagnostics_take_a_ruined_model(network):
    assert hwgen.compare(network, SAMPLES, **NARROW).sqnr < 6
    assert not hwgen.verify(network, calibrate=SAMPLES, **NARROW).violations
    assert hwgen.quantization_summary(network, **NARROW).average_weight_bits == 1


def test_a_ruin_is_repaired_by_the_cheapest_means(offset):
    quantized = hwgen.quantize(offset, calibrate=SAMPLES)
    exact = outputs(hwgen.run_float(offset, SAMPLES))
    assert np.abs(outputs(hwgen.run(quantized, SAMPLES)) - exact).max() < 0.1
    assert record_of(quantized).repairs == (
        "16 bits for the inputs, outputs and sensitive activations",
    )
    assert hwgen.quantization_summary(quantized).average_weight_bits == 8


@pytest.mark.parametrize(
    "choice",
    [
        {"activation_bits": 8},
        {"layers": {"fir*": {"activation_bits": 8}}},
        {"operators": {"dense": {"activation_bits": 8}}},
        {"repairs": "none"},
    ],
)
def test_no_repair_overrides_the_user(offset, choice):
    with pytest.raises(CheckError, match="ruined"):
        hwgen.quantize(offset, calibrate=SAMPLES, **choice)
    quantized = hwgen.quantize(offset, calibrate=SAMPLES, accept_loss=True, **choice)
    assert bits(quantized.tensors[quantized.nodes[-1].inputs[0]]) == 8


def test_pruning_drops_the_figures_that_it_outdates(network):
    pruned = hwgen.prune(hwgen.quantize(network, calibrate=SAMPLES), prune_weights=0.5)
    assert (record_of(pruned).sqnr_db, record_of(pruned).changed_by) == (None, "pruning")


def on_steps(values, step):
    return np.round(values / step) * step


def test_a_small_channel_is_not_hidden_by_the_total():
    exact = RANDOM.uniform(size=(50, 5, 30)) * np.array([300, 300, 300, 300, 1])[:, np.newaxis]
    found = loss.figures(exact, on_steps(exact, 1.2))
    assert found.sqnr_db > 45
    assert (found.worst_channel, found.loss > loss.RUINED) == (4, True)


@pytest.mark.parametrize("faint", ["dead", "constant", "dust", "rarely active", "rare class"])
def test_faint_channels_are_no_ruin(faint):
    exact = RANDOM.uniform(size=(200, 4))
    exact[:, 0] = {
        "dead": 0,
        "constant": 0.001,
        "dust": 1e-8 * exact[:, 0],
        "rarely active": 0.001 * (exact[:, 0] > 0.97),
        "rare class": 0.001 * exact[:, 0],
    }[faint]
    found = loss.figures(exact, on_steps(exact, 1 / 256), squashed=faint == "rare class")
    assert found.loss < 0.1


def test_a_classifier_is_judged_by_its_answers():
    exact = RANDOM.normal(size=(200, 10)) + 12 * np.eye(10)[np.arange(200) % 10]
    noisy = loss.figures(exact, exact + RANDOM.normal(scale=1.8, size=exact.shape))
    assert noisy.sqnr_db < 8
    assert noisy.loss < loss.POOR
    confused = exact.copy()
    confused[:40] = np.roll(exact[:40], 1, axis=1)
    found = loss.figures(exact, confused)
    assert (found.agreement, found.loss > loss.RUINED) == (0.8, True)
