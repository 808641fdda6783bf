"""Formats in ONNX and QONNX files, against ONNX Runtime and qonnx."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

import hwgen
from hwgen.integer.lowering import lower
from hwgen.integer.primitives import Conv
from hwgen.support.errors import InputError
from tests.frontends.quantized.models import QonnxModel, run_hwgen, run_qonnx
from tests.models import OnnxModel, run_onnx
from tests.system.formats.networks import SAMPLES, residual_net

ROWS = np.random.default_rng(2).standard_normal((40, 40)).astype(np.float32)
E4M3, E5M2, E2M1 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float4_e2m1fn


def runtime(path, samples):
    return np.concatenate([next(iter(run_onnx(path, {"x": x[None]}).values())) for x in samples])


def by_reference(path, samples):
    """ONNX Runtime has no kernels for 4-bit floats on a processor."""
    model = ReferenceEvaluator(str(path))
    return np.concatenate([model.run(None, {"x": x[None]})[0] for x in samples])


def paired(model, x, scale, dtype, **attributes):
    parameters = np.float32(scale), np.zeros(np.shape(scale), dtype)
    codes = model.op("QuantizeLinear", x, *parameters, **attributes)
    return model.op("DequantizeLinear", codes, *parameters, axis=attributes.get("axis", 1))


def stored_formats(path, **options):
    """Those of the layers whose memories hold short codes."""
    steps = lower(hwgen.quantize(path, **options)).steps
    convs = (step for step in steps if isinstance(step, Conv) and step.format)
    return [step.format.name for step in convs if step.format.split(step.weights)]


@pytest.mark.parametrize(
    ("weights", "activations", "scale", "name"),
    [
        (E4M3, E4M3, 0.004, "e4m3"),
        (E4M3, E5M2, 4e-5, "e4m3"),
        (E5M2, E2M1, 0.3, "e5m2"),
        (E2M1, E2M1, 0.3, "e2m1"),
    ],
)
def test_minifloat_pairs_round_and_saturate_as_the_runtime(
    tmp_path, weights, activations, scale, name
):
    model = OnnxModel({"x": (1, 40)}, opset=23 if E2M1 in (weights, activations) else 21)
    x = paired(model, "x", scale, activations)
    for depth, outputs in (40, 12), (12, 6):
        scales = model.random.uniform(0.5, 1, outputs) / float(ml_dtypes.finfo(weights).max)
        matrix = paired(model, model.weights(depth, outputs, scale=0.3), scales, weights)
        x = model.op("Add", model.op("MatMul", x, matrix), model.weights(outputs, scale=0.1))
        x = paired(model, model.op("Relu", x) if depth == 40 else x, scale, activations)
    path = model.save(tmp_path, x)
    expected = (by_reference if model.opset == 23 else runtime)(path, ROWS)
    np.testing.assert_allclose(run_hwgen(path, ROWS), expected, rtol=1e-6)
    assert stored_formats(path) == [name, name]


@pytest.mark.parametrize(
    ("dtype", "powers", "name"),
    [
        (ml_dtypes.int4, True, "mxint4-16"),
        (ml_dtypes.int4, False, "int4 in blocks of 16"),
        (E2M1, True, "mxfp4-16"),
    ],
)
def test_blocks_keep_their_exact_values(tmp_path, dtype, powers, name):
    model = OnnxModel({"x": (1, 40)}, opset=23 if dtype is E2M1 else 21)
    codes = model.random.uniform(-6, 6, (40, 6)).astype(dtype)
    scales = np.exp2(model.random.uniform(-6, -2, (3, 6)).round(0 if powers else 5))
    matrix = model.op("DequantizeLinear", codes, scales, axis=0, block_size=16)
    path = model.save(tmp_path, model.op("MatMul", paired(model, "x", 0.03, np.int8), matrix))
    expected = (by_reference if model.opset == 23 else runtime)(path, ROWS)
    np.testing.assert_allclose(run_hwgen(path, ROWS), expected, atol=2e-6)
    assert stored_formats(path) == [name]


@pytest.mark.parametrize(("bits", "zero_points"), [(4, False), (4, True), (8, False), (2, False)])
def test_matmul_n_bits_keeps_its_weights(tmp_path, bits, zero_points):
    model = OnnxModel({"x": (1, 40)})
    packed = model.random.integers(0, 256, (6, 3, 2 * bits), np.uint8)
    zeros = model.random.integers(0, 256, (6, 2), np.uint8) if zero_points else ""
    scales = model.random.uniform(0.2, 1, (6, 3)) * [1, -1, 1] / 2**bits
    sizes = {"K": 40, "N": 6, "bits": bits, "block_size": 16, "domain": "com.microsoft"}
    proto = model.proto(
        model.op("MatMulNBits", "x", packed, scales, zeros, "", model.weights(6), **sizes)
    )
    proto.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    onnx.save(proto, path := tmp_path / "model.onnx")
    options = {"calibrate": ROWS, "activation_bits": 16, "calibrator": "minmax"}
    np.testing.assert_allclose(run_hwgen(path, ROWS, **options), runtime(path, ROWS), atol=1e-3)
    assert stored_formats(path, **options) == [f"int{bits + zero_points} in blocks of 16"]


def float_quant(model, x, scale, exponent, mantissa, bias, most, mode="ROUND", **attributes):
    flags = {"has_inf": 0, "has_nan": 0, "has_subnormal": 1, "saturation": 1} | attributes
    return model.custom(
        "FloatQuant", x, scale, exponent, mantissa, bias, most, rounding_mode=mode, **flags
    )


@pytest.mark.parametrize(
    ("sizes", "mode", "name"),
    [
        ((4, 3, 7, 448), "ROUND", "e4m3"),
        ((2, 3, 1, 7.5), "FLOOR", "e2m3"),
        ((3, 4, 5, 6), "CEIL", "e3m4"),
    ],
)
def test_float_quant_equals_qonnx(tmp_path, sizes, mode, name):
    model, scale = QonnxModel({"x": (1, 3, 5, 5)}), 2.1 / sizes[-1]
    scales = model.random.uniform(0.2, 0.4, (4, 1, 1, 1)) * scale
    weights = float_quant(model, model.weights(4, 3, 2, 2, scale=0.3), scales, *sizes, mode)
    x = model.op("Relu", model.op("Conv", float_quant(model, "x", scale, *sizes), weights))
    x = model.op("MaxPool", float_quant(model, x, scale, *sizes), kernel_shape=[2, 2])
    path, samples = model.save(tmp_path, x), SAMPLES[:8]
    np.testing.assert_allclose(run_hwgen(path, samples), run_qonnx(path, samples), rtol=1e-6)
    assert stored_formats(path) == [name]


@pytest.mark.parametrize("dtype", [E4M3, E5M2, E2M1])
@pytest.mark.parametrize("scaled", [False, True])
def test_an_input_next_to_a_tie_rounds_as_the_runtime(tmp_path, dtype, scaled):
    numbers = np.unique(np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32))
    numbers = numbers[np.isfinite(numbers)]
    ties = (numbers[1:] + numbers[:-1]) / 2 * np.float32(0.3)
    rows = np.float32([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)])
    model = OnnxModel({"x": (1, len(ties))}, opset=23)
    x = paired(model, model.op("Mul", "x", np.float32(-1)) if scaled else "x", 0.3, dtype)
    path = model.save(tmp_path, paired(model, model.op("Relu", x), 0.3, dtype))
    np.testing.assert_allclose(run_hwgen(path, rows), by_reference(path, rows), rtol=1e-6)


@pytest.mark.parametrize("dtype", [E4M3, E5M2, E2M1])
@pytest.mark.parametrize("bias", [0, 2.0**-20, -(2.0**-20)])
def test_a_small_sum_next_to_a_tie_rounds_as_the_runtime(tmp_path, dtype, bias):
    step = float(ml_dtypes.finfo(dtype).smallest_subnormal)
    model = OnnxModel({"x": (1, 2)}, opset=23)
    matrix = model.op("DequantizeLinear", np.int16([[1 << 14], [1]]), np.float32(2.0**-15))
    sums = model.op("MatMul", paired(model, "x", 1, dtype), matrix)
    sums = model.op("Add", sums, np.float32([bias * step])) if bias else sums
    path = model.save(tmp_path, paired(model, sums, 1, dtype))
    rows = np.float32([(x, y) for x in range(-3, 4) for y in (-1, 0, 1)]) * np.float32(step)
    np.testing.assert_array_equal(run_hwgen(path, rows), by_reference(path, rows))
    if bias > 0:
        hwgen.emit_rtl(path, tmp_path / "design")
        [outputs] = hwgen.simulate(
            tmp_path / "design", data=rows, simulator="icarus"
        ).outputs.values()
        np.testing.assert_array_equal(outputs, by_reference(path, rows))


def test_a_bias_that_dwarfs_its_sums_rounds_to_a_wide_format(tmp_path):
    model = OnnxModel({"x": (1, 40)}, opset=21)
    matrix = model.op("DequantizeLinear", np.ones((40, 2), np.int8), np.float32([1e-20, 0.01]))
    sums = model.op("MatMul", paired(model, "x", 0.03, np.int8), matrix)
    y = paired(model, model.op("Add", sums, np.float32([1.3, 0.1])), 2.0**-14, E5M2)
    path = model.save(tmp_path, y)
    np.testing.assert_array_equal(run_hwgen(path, ROWS), by_reference(path, ROWS))


@pytest.mark.parametrize(("dtype", "value"), [(E4M3, np.nan), (E5M2, np.inf)])
def test_a_weight_that_is_no_number_is_refused(tmp_path, dtype, value):
    model = OnnxModel({"x": (1, 2)}, opset=21)
    matrix = model.op("DequantizeLinear", np.array([[1, value]] * 2, dtype), 1.0, name="odd")
    with pytest.raises(InputError, match=r"'odd'.*NaN or infinity"):
        hwgen.quantize(model.save(tmp_path, model.op("MatMul", "x", matrix)), calibrate=ROWS[:, :2])


def test_an_activation_that_does_not_saturate_is_refused(tmp_path):
    model = OnnxModel({"x": (1, 2)}, opset=21)
    path = model.save(tmp_path, paired(model, "x", 0.1, E4M3, saturate=0, name="open"))
    with pytest.raises(InputError, match=r"'open'.*saturate to 1"):
        hwgen.quantize(path)


@pytest.mark.parametrize(
    ("weights", "activations"),
    [
        ("e4m3", "e4m3"),
        ("mxint4", "e2m3"),
        ("mxfp4", "e2m1"),
        ("log", "log"),
        ("mxint8", "int"),
        ("e5m2", "int"),
    ],
)
def test_the_export_runs_in_onnx_runtime_as_the_golden_model(tmp_path, weights, activations):
    formats = {"weight_format": weights, "activation_format": activations, "accept_loss": True}
    stored, path = tmp_path / "model.hwg", tmp_path / "exported.onnx"
    hwgen.quantize(residual_net(tmp_path), stored, calibrate=SAMPLES, repairs="none", **formats)
    hwgen.export(stored, "onnx", path)
    onnx.checker.check_model(path, full_check=True)
    session, golden = onnxruntime.InferenceSession(path), run_hwgen(stored, SAMPLES)
    optimized = np.concatenate([session.run(None, {"x": x[None]})[0] for x in SAMPLES])
    # A near tie can round the other way, as for integers, and all later layers then differ.
    read_back = [run_hwgen(path, SAMPLES)] if activations in ("int", "e4m3") else []
    for outputs in runtime(path, SAMPLES), optimized, *read_back:
        assert np.mean(np.abs(outputs - golden) < 1.1 * np.ptp(golden) / 200) > 0.8


def test_an_export_that_rounds_after_a_transposed_convolution_reads_back(tmp_path):
    model, x = OnnxModel({"x": (1, 10, 2, 2)}), ROWS.reshape(-1, 10, 2, 2)
    spread = model.op("ConvTranspose", "x", model.weights(10, 2, 2, 2), strides=(2, 2))
    pooled = model.op("MaxPool", spread, kernel_shape=(3, 3))
    path = model.save(tmp_path, model.op("Conv", pooled, model.weights(3, 2, 1, 1)))
    quantized = hwgen.quantize(path, calibrate=x, activation_format="e3m4")
    written = hwgen.export(quantized, "onnx", tmp_path / "written.onnx")
    [wanted], [found] = (hwgen.run(each, x).outputs.values() for each in (quantized, written))
    np.testing.assert_allclose(found, wanted, atol=0.03 * np.ptp(wanted))
