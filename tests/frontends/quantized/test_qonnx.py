"""QONNX models against the qonnx package."""

import numpy as np
import pytest
from qonnx.custom_op.general.quant import quant

import hwgen
from hwgen.integer.lowering import lower
from hwgen.integer.primitives import Conv
from hwgen.integer.range import Range
from hwgen.support.errors import InputError
from tests.frontends.quantized.models import QONNX, QonnxModel, run_hwgen, run_qonnx, step_kinds

MODES = ["ROUND", "CEIL", "FLOOR", "UP", "DOWN", "HALF_UP", "half_down"]
PADS = [1, 1, 1, 1]
IMAGES = np.random.default_rng(0).standard_normal((6, 3, 6, 4)).astype(np.float32)
RAMP = np.arange(-1024, 1024, dtype=np.float32).reshape(1, 2, -1) / 8


def images(**options):
    return QonnxModel({"x": (1, *IMAGES.shape[1:])}, **options)


def ramp(**options):
    model = QonnxModel({"x": RAMP.shape}, **options)
    return model, model.quant("x", 1 / 8, 11)


def check(model, result, folder, samples=IMAGES):
    path = model.save(folder, result)
    np.testing.assert_allclose(run_hwgen(path, samples), run_qonnx(path, samples), 1e-5, 1e-5)
    return path


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("bits", "scale", "zero_point"), [(4, 1.5, 3), (9, 0.75, -5), (16, 0.5, 0)]
)
def test_rounding_modes(tmp_path, mode, bits, scale, zero_point):
    model, x = ramp()
    result = model.quant(x, scale, bits, zero_point, mode=mode, narrow=bits == 4, op="IntQuant")
    kinds = step_kinds(check(model, result, tmp_path, RAMP))
    assert ("Threshold" in kinds) == (bits == 4)


@pytest.mark.parametrize("mode", MODES)
def test_the_host_rounds_inputs_by_their_mode(tmp_path, mode):
    model = QonnxModel({"x": RAMP.shape})
    x = model.quant(model.op("Div", "x", 41.0), 1 / 4, 4, 5, signed=0, narrow=1, mode=mode)
    check(model, model.quant(model.op("Neg", x), 1 / 4, 6), tmp_path, RAMP * 41 / 8)


@pytest.mark.parametrize("domain", [QONNX, "onnx.brevitas"])
@pytest.mark.parametrize("bits", [1, 2, 5])
def test_batch_norm_and_activation_become_thresholds(tmp_path, domain, bits):
    model = images(domain=domain)
    x = model.quant_conv(model.quant("x", 0.031, 8), 3, 6, pads=PADS)
    gamma, beta = [1.0, -0.7, 0.0, 0.0, 1e-9, 2.0], [0.1, 0.4, 0.5, -0.5, 900.0, -900.0]
    x = model.op("BatchNormalization", x, gamma, beta, model.weights(6), np.full(6, 1.3))
    x = model.op("MaxPool", model.op("Relu", x), kernel_shape=[2, 2])
    path = check(model, model.quant(x, 0.23, bits, signed=0), tmp_path)
    assert step_kinds(path) == ["Conv", "Threshold", "Pool"]


def test_wide_activations_are_rescaled(tmp_path):
    model = images()
    x = model.batch_norm(model.quant_conv(model.quant("x", 0.031, 8), 3, 4), 4)
    path = check(model, model.quant(model.op("Relu", x), 0.021, 8), tmp_path)
    assert set(step_kinds(path)) == {"Conv", "Rescale"}


def binary_net(pads):
    model = images()
    x = model.bipolar("x", 0.5)
    x = model.op("Conv", x, model.bipolar(model.weights(4, 3, 2, 2), 0.25), pads=pads)
    mean = np.array([0, 0.25, -0.5, 0.75])
    x = model.op("BatchNormalization", x, [0.7, -1.3, 0.9, 1.1], np.zeros(4), mean, np.full(4, 3.0))
    x = model.op("MaxPool", model.bipolar(x), kernel_shape=[2, 1])
    x = model.op("Conv", x, model.quant(model.weights(4, 4, 1, 1), 1.0, 1))
    return model, model.quant(x, 2.0, 1)


@pytest.mark.parametrize("pads", [[0, 0, 0, 0], [1, 0, 1, 1]])
def test_bipolar_layers_and_their_ties(tmp_path, pads):
    program = lower(hwgen.quantize(check(*binary_net(pads), tmp_path)))
    first, second = (step for step in program.steps if isinstance(step, Conv))
    assert program.values[second.inputs[0]].range == Range(0, 1)
    assert program.values[first.inputs[0]].range == Range(-any(pads), 1)
    assert set(np.unique(first.weights)) == set(np.unique(second.weights)) == {-1, 1}


def test_a_residual_of_zero_is_plus_one(tmp_path):
    model = images()
    x = model.bipolar("x", 0.3)
    other = model.bipolar(model.quant_conv(x, 3, 3, 1, scale=0.25), 0.3)
    check(model, model.bipolar(model.op("Add", x, other)), tmp_path)


def test_bipolar_values_are_padded_joined_and_averaged(tmp_path):
    model = images()
    signs = model.bipolar("x", 0.5)
    other = model.quant(model.quant_conv(signs, 3, 2, 1), 0.125, 4)
    x = model.op("Concat", signs, model.op("Relu", other), model.op("Mul", signs, signs), axis=1)
    x = model.op("Pad", x, np.array([0, 0, 1, 0, 0, 0, 0, 1]))
    check(model, model.op("GlobalAveragePool", model.quant_conv(x, 8, 2, scale=0.125)), tmp_path)


def residual_net(join):
    model = images()
    x = model.quant("x", 0.13, 5)
    branch = model.op("Relu", model.batch_norm(model.quant_conv(x, 3, 3, pads=PADS), 3))
    if join == "Mul":
        branch = model.quant(branch, 0.21, 4, 2, signed=0)
    x = model.op("Relu", model.op(join, branch, x))
    x = model.op("AveragePool", x, kernel_shape=[3, 2], strides=[3, 2])
    return model, model.quant(x, 0.0917, 5, signed=0)


@pytest.mark.parametrize("join", ["Add", "Sub", "Mul"])
def test_joins_and_averages_of_unrounded_tensors(tmp_path, join):
    check(*residual_net(join), tmp_path)


@pytest.mark.parametrize("bits", [4, 10])
def test_averages_round_ties_to_even(tmp_path, bits):
    model = images()
    x = model.op("AveragePool", model.quant("x", 2.0 ** (3 - bits), bits), kernel_shape=[3, 2])
    check(model, model.quant(x, 2.0 ** (3 - bits), bits), tmp_path)


@pytest.mark.parametrize("scale", [[0.5, 0.25, -1.0], [0.11, 0.37, 0.23]])
def test_activations_with_a_scale_per_channel(tmp_path, scale):
    model = images()
    x = model.quant_conv(model.quant("x", 0.031, 8), 3, 3)
    x = model.quant(x, np.reshape(scale, (1, 3, 1, 1)), 3, np.reshape([0, 1, -2], (1, 3, 1, 1)))
    check(model, model.quant_conv(x, 3, 2, pads=PADS), tmp_path)


@pytest.mark.parametrize("mode", ["FLOOR", "ROUND"])
@pytest.mark.parametrize("zero_point", [0, 3])
@pytest.mark.parametrize("version", [1, 2])
def test_trunc(tmp_path, version, zero_point, mode):
    model = images(version=version)
    x = model.op("AveragePool", model.quant("x", 0.21, 4, zero_point), kernel_shape=[2, 2])
    last = (4,) if version == 1 else (0.84, 3)
    x = model.custom(
        "Trunc", model.op("Mul", x, 4.0), 0.21, zero_point, 6, *last, rounding_mode=mode
    )
    check(model, model.quant_conv(x, 3, 2, pads=PADS), tmp_path)


def test_weights_stay_quantized_through_what_exporters_add(tmp_path):
    model = images()
    x = model.op("Flatten", model.quant("x", 0.11, 6))
    weights = model.quant(model.weights(5, 72), model.random.uniform(0.1, 0.3, (5, 1)), 4, 1)
    weights = model.op("Mul", model.op("Transpose", weights), [1.0, -0.5, 0.0, 0.3, 2.0])
    x = model.op("Add", model.op("MatMul", x, weights), model.quant(model.weights(5), 0.1, 8))
    x = model.op("Softmax", model.op("Div", x, model.op("Pow", 300.0, 0.5)))
    # The channel whose factor is zero is a constant, which the spread puts back.
    assert step_kinds(check(model, x, tmp_path)) == ["Conv", "Spread"]


def test_curves_become_a_table_or_thresholds(tmp_path):
    model = images()
    x = model.op("Tanh", model.batch_norm(model.quant_conv(model.quant("x", 0.031, 8), 3, 4), 4))
    x = model.op("Sigmoid", model.op("Mul", model.quant(x, 1 / 8, 4), -3.0))
    path = check(model, model.quant(model.op("Add", x, 0.1), 0.01, 8), tmp_path)
    assert step_kinds(path) == ["Conv", "Threshold", "Table"]


def test_a_float_input_needs_data_or_a_range(tmp_path):
    model = images()
    result = model.quant(model.quant_conv("x", 3, 4), 0.11, 4)
    pixels = (model.random.integers(0, 256, IMAGES.shape) / 255).astype(np.float32)
    path = check(model, result, tmp_path, pixels)
    with pytest.raises(InputError, match=r"input 'x' in float.*--default-range"):
        hwgen.quantize(path)
    stated = hwgen.quantize(path, default_range=(0, 1))
    np.testing.assert_allclose(run_hwgen(stated, pixels), run_qonnx(path, pixels), atol=1e-6)
    with pytest.raises(InputError, match="assumed -1 to 1"):
        hwgen.run(stated, pixels * 1.5)
    actual = run_hwgen(path, pixels * 20, calibrate=pixels * 20)
    np.testing.assert_allclose(actual, run_qonnx(path, pixels * 20), atol=0.1101)


def test_a_stored_model_keeps_its_roundings(tmp_path):
    model, result = binary_net(PADS)
    path = model.save(tmp_path, model.quant(model.op("Mul", result, 0.4), 1.0, 3, mode="FLOOR"))
    hwgen.quantize(path, tmp_path / "model.hwg")
    np.testing.assert_array_equal(
        run_hwgen(tmp_path / "model.hwg", IMAGES), run_qonnx(path, IMAGES)
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scale": 0.0, "bits": 4}, "scale of zero"),
        ({"scale": np.nan, "bits": 4}, "NaN"),
        ({"scale": 1.0, "bits": 2.5}, "bit width is 2.5"),
        ({"scale": 1.0, "bits": 4, "mode": "DICE"}, "rounding mode 'DICE'"),
    ],
)
def test_refusals(tmp_path, options, cause):
    model = images(domain="finn.custom_op.general")
    with pytest.raises(InputError, match=f"Quant 'quant0'.*{cause}"):
        hwgen.inspect(model.save(tmp_path, model.quant("x", **options)))


@pytest.mark.parametrize("name", ["tfc_w1a1", "tfc_w2a2"])
def test_public_classifiers(shared_model, name):
    folder = shared_model(name)
    actual = run_hwgen(folder / "model.onnx", folder / "data.npz")
    expected = np.load(folder / "expected.npy")
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4)
    np.testing.assert_array_equal(actual.argmax(-1), expected.argmax(-1))


def test_public_super_resolution(shared_model):
    folder = shared_model("espcn_w4a4")
    actual = run_hwgen(folder / "model.onnx", folder / "data.npz")
    steps = np.rint(np.abs(actual - np.load(folder / "expected.npy")) * 255)
    assert (steps <= 1).mean() >= 0.999


@pytest.mark.parametrize(
    ("scales", "zero_point"), [((0.25, 0.5, 1), 0), ((0.317, 0.713, 0.111), 1)]
)
def test_a_width_per_weight_and_per_activation(tmp_path, scales, zero_point):
    random, model = np.random.default_rng(0), QonnxModel({"x": (1, 4)})
    x, weights = IMAGES.reshape(-1, 4) * 2, random.normal(size=(4, 3)).astype(np.float32)
    formats = [
        (random.choice([0.125, 0.5], 4), np.array([2, 6, 3, 5]), 0),
        (random.choice([0.125, 0.25], (4, 3)), random.integers(1, 6, (4, 3)), 0),
        (np.array(scales), np.array([4, 2, 3]), zero_point),
    ]

    def one_by_one(values, scale, bits, zero):
        """The qonnx package runs only one width at a time."""
        widths = np.arange(1, 7, dtype=np.float32)
        parts = [quant(values, np.float32(scale), zero, n, 1, 0, "ROUND") for n in widths]
        return np.choose(bits - 1, parts)

    sums = model.op("MatMul", model.quant("x", *formats[0]), model.quant(weights, *formats[1]))
    path = model.save(tmp_path, model.quant(sums, *formats[2]))
    wanted = one_by_one(one_by_one(x, *formats[0]) @ one_by_one(weights, *formats[1]), *formats[2])
    np.testing.assert_allclose(run_hwgen(path, x), wanted, atol=1e-6)
