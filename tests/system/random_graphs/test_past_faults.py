"""The smallest model of each kind of fault that the hunt has found."""

import re
from dataclasses import replace

import numpy as np
import pytest

import hwgen
from hwgen.backend.emit.names import ModuleNames
from hwgen.data import Dataset
from hwgen.integer import host
from hwgen.integer.lowering import lower
from hwgen.mapping.goal import Goal
from hwgen.mapping.mapper import map_program
from hwgen.mapping.ports import PortStyle
from hwgen.ops.evaluate import evaluate
from hwgen.quant import Recipe, Widths, quantize
from hwgen.quant.probe import Probe
from hwgen.quant.recipe import Bits
from hwgen.support.errors import InputError
from tests.exports.onnx_checks import checked, run_runtime
from tests.frontends.quantized.models import QonnxModel, run_hwgen, run_qonnx
from tests.frontends.tflite.checks import check_exact
from tests.frontends.tflite.layers import Net
from tests.models import OnnxModel, run_onnx
from tests.system.formats.test_onnx import float_quant
from tests.system.operators.case import Case, Input
from tests.system.operators.cases import CASES
from tests.system.operators.checks import prepared, quantized, steps_apart, unrounded
from tests.system.random_graphs import hunt, meaning
from tests.system.random_graphs.specimen import plain_specimen


def worst_steps(graph, feeds):
    actual = host.run(lower(graph), Dataset(feeds))
    exact = unrounded(graph, feeds)
    return max(steps_apart(graph.tensors[name], actual[name], exact[name]) for name in exact)


@pytest.mark.parametrize("target", ["s16-channel", "fixed"])
@pytest.mark.parametrize("faint", [0.0, 1e-9])
def test_a_channel_without_gain_keeps_its_bias(target, faint):
    def build(m, x):
        return m.op("Add", m.op("Mul", x, [1.5, faint, -0.4]), [0.5, -1.0, 2.0])

    case = Case("mul", build, [Input((1, 4, 3))])
    recipe = Recipe(target=target, widths=Widths(Bits(activation_bits=16)))
    graph = quantize(prepared(case), Dataset(case.feeds()), recipe)
    graph = replace(graph, metadata={**graph.metadata, "rounding": "half_even"})
    assert worst_steps(graph, case.feeds()) <= 1


def test_a_rounded_tensor_that_the_host_puts_in_order_can_be_probed():
    def build(m, x):
        spread = m.op("ConvTranspose", x, m.weights(3, 6, 3, 2), strides=[3, 1])
        return m.op("Mul", spread, np.float32([1, 1e3, 1, 1, 1e-2, 1]).reshape(6, 1, 1))

    case = Case("conv_transpose", build, [Input((1, 3, 1, 7))])
    graph = quantize(prepared(case), Dataset(case.feeds()), Recipe())
    [name] = (node.outputs[0] for node in graph.nodes if node.operator == "conv_transpose")
    assert name in lower(graph).epilogue.producers and name not in graph.outputs
    actual, wanted = Probe(graph).read(case.feeds(), [name]), evaluate(graph, case.feeds(), [name])
    step = graph.tensors[name].quantization.scale
    np.testing.assert_allclose(actual[name], wanted[name], atol=1.01 * step)


def test_the_square_of_an_unrounded_difference():
    def build(m, x, y):
        difference = m.op("Sub", x, y)
        return m.op("Mul", difference, difference)

    case = Case("mul", build, [Input(), Input(low=-1.7, high=0.9)])
    graph = quantized(case, "int8")
    tensors = {
        name: t if name in (*graph.inputs, *graph.outputs) else replace(t, quantization=None)
        for name, t in graph.tensors.items()
    }
    assert worst_steps(replace(graph, tensors=tensors, metadata={}), case.feeds()) <= 1


@pytest.mark.parametrize("name", ["resize_cubic", "yuv_to_rgb-native"])
def test_a_result_that_is_finer_than_its_input(name):
    (case,) = (case for case in CASES if case.name == name)
    widths = Widths(Bits(activation_bits=16), layers={"x0": Bits(activation_bits=4)})
    graph = quantize(prepared(case), Dataset(case.feeds()), Recipe(widths=widths))
    assert worst_steps(graph, case.feeds()) <= 1


def test_the_advised_interval_holds_without_frames_being_spread_out():
    case = Case("conv", lambda m, x: m.conv(x, 1, 1, (1, 1)), [Input((1, 1, 2, 3))])
    program, goal = lower(quantized(case, "int8")), Goal(ports=PortStyle(input_width=16))
    with pytest.raises(InputError, match="Give --interval 6 "):
        map_program(program, replace(goal, interval=1))
    assert map_program(program, replace(goal, interval=6)).interval == 6


def test_the_export_of_an_input_that_is_also_an_output():
    case = Case("tanh", lambda m, x: [m.op("Tanh", x), x])
    outputs = run_runtime(checked(quantized(case, "int8")), case.feeds())
    np.testing.assert_array_equal(outputs["x0"], case.feeds()["x0"])


def test_the_advised_latency_holds_for_products_in_logic():
    case = Case("dense", lambda m, x: m.dense(m.dense(x, 7, 5), 5, 3), [Input((1, 7))])
    program, goal = lower(quantized(case, "s16-channel")), Goal(max_dsp=0, unroll=False)
    with pytest.raises(InputError, match="out of reach") as refusal:
        map_program(program, replace(goal, latency=1e-7))
    cycles = int(re.findall(r"takes (\d+) cycles", str(refusal.value))[0])
    assert map_program(program, replace(goal, latency=cycles * 1e-8)).latency <= cycles


@pytest.mark.parametrize("shape", [(1, 1, 4, 3), (1, 1, 6)])
def test_pools_and_transposed_convolutions_over_several_maps(shape):
    m, rank = OnnxModel({"x": shape}), len(shape) - 2
    maps = m.op("Concat", "x", m.op("Neg", "x"), m.op("Abs", "x"), axis=0)
    window = {"kernel_shape": [3] * rank, "strides": [2] * rank, "pads": [1] * 2 * rank}
    results = [
        m.op("MaxPool", maps, **window),
        m.op("AveragePool", maps, **window),
        m.op("AveragePool", maps, count_include_pad=1, **window),
        m.op("ConvTranspose", maps, m.weights(1, 1, *[3] * rank), **window),
    ]
    (outcome,) = hunt.check([plain_specimen(m, *results)], "icarus" if rank == 2 else None)
    assert not outcome.refusal and not outcome.failure, outcome.refusal or outcome.report


@pytest.mark.parametrize("mode", ["FLOOR", "CEIL", "UP", "DOWN"])
def test_a_move_does_not_round_codes_again(tmp_path, mode):
    model = QonnxModel({"x": (1, 2, 4, 4)})
    x = model.quant(model.quant_conv(model.quant("x", 0.031, 8), 2, 2, 1), 0.0173, 6, mode=mode)
    x = model.op("MaxPool", model.op("Transpose", x, perm=[0, 2, 1, 3]), kernel_shape=[1, 2])
    path, samples = model.save(tmp_path, x), model.weights(8, 2, 4, 4)
    np.testing.assert_allclose(run_hwgen(path, samples), run_qonnx(path, samples), atol=1e-6)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_a_tensor_that_is_also_dequantized_keeps_its_tflite_kernels(dtype):
    net = Net(dtype)
    x = net.source(1, 60)
    bent = net.op("LEAKY_RELU", [x], (1, 60), net.grid(9), "LeakyReluOptions", alpha=0.2)
    real = net.op("DEQUANTIZE", [bent], (1, 60), dtype="float32")
    check_exact(net, real, net.dense(bent, 60))


def test_a_minifloat_after_a_channel_without_gain(tmp_path):
    model, e4m3 = QonnxModel({"x": (1, 4)}), (4, 3, 7, 448)
    weights = float_quant(model, model.weights(4, 2), 0.007, *e4m3)
    x = model.op("MatMul", model.bipolar("x", 0.9), weights)
    x = model.op("BatchNormalization", x, [1.3, 0.0], [0.3, 0.7], [0.1, 0.2], [1.0, 1.0])
    path = model.save(tmp_path, float_quant(model, x, 0.06, 3, 2, 3, 28))
    samples = model.weights(16, 4)
    np.testing.assert_allclose(run_hwgen(path, samples), run_qonnx(path, samples), rtol=1e-6)


def test_a_leaky_relu_after_bipolar_sums_too_wide_for_a_table(tmp_path):
    model, e4m3 = QonnxModel({"x": (1, 4)}), (4, 3, 7, 448)
    weights = float_quant(model, model.weights(4, 2), 0.007, *e4m3)
    x = model.op("LeakyRelu", model.op("MatMul", model.bipolar("x", 0.9), weights), alpha=0.3)
    path, samples = model.save(tmp_path, model.quant(x, 0.02, 8)), model.weights(16, 4)
    np.testing.assert_allclose(run_hwgen(path, samples), run_qonnx(path, samples), rtol=1e-6)


def test_a_probe_sees_a_minifloat_input_next_to_a_tie(tmp_path):
    model = QonnxModel({"x": (1, 2)})
    x = model.op("Relu", float_quant(model, "x", 1, 2, 3, 1, 7.5))
    graph = hwgen.quantize(model.save(tmp_path, model.quant(x, 0.5, 8)))
    near_ties = {"x": np.nextafter(np.float32([[6.75, 6.25]]), np.float32([0, 9]))}
    seen = Probe(graph).read(near_ties, ["x", *graph.outputs])
    assert [values.ravel().tolist() for values in seen.values()] == [[6.5, 6.5], [6.5, 6.5]]


@pytest.mark.parametrize(("operator", "step"), [("Tanh", 8), ("Sigmoid", 4), ("Sigmoid", 20)])
def test_a_curve_of_a_coarse_input_is_within_a_step(tmp_path, operator, step):
    model, x = OnnxModel({"x": (1, 256)}), np.float32([step * np.arange(-128, 128)])
    path = model.save(tmp_path, model.op(operator, "x"))
    actual = run_hwgen(path, x, calibrate=x, calibrator="minmax", repairs="none")
    [exact] = run_onnx(path, {"x": x}).values()
    np.testing.assert_allclose(actual, exact, atol=np.ptp(exact) / 255)


def test_an_image_shorter_than_a_burst_is_refused(tmp_path):
    model = OnnxModel({"x": (1, 6)})
    path = model.save(tmp_path, model.op("Tile", "x", np.array([1, 3])))
    options = {"calibrate": model.weights(8, 6), "board": "icebreaker", "architecture": "engine"}
    with pytest.raises(hwgen.CheckError, match="too small for an engine"):
        hwgen.emit_rtl(path, tmp_path / "design", **options)


def test_a_negative_constant_gives_a_module_a_valid_name():
    name = ModuleNames("net").shared("spread", {"constants": (0, 83, -15)})
    assert name == "net_spread_constants0x83xm15"


@pytest.mark.parametrize("loadable", [False, True])
def test_a_wide_difference_from_a_tensor_of_one_bit(loadable):
    def build(m, x):
        size = m.op("Relu", x)
        return m.op("Sub", m.op("Relu", m.op("Mul", size, 0.97), name="bit"), size)

    case = Case("sub", build, [Input((1, 64))])
    widths = Widths(layers={"bit": Bits(activation_bits=1)})
    graph = quantize(
        prepared(case), Dataset(case.feeds()), Recipe(target="s16-channel", widths=widths)
    )
    [(name, actual)] = host.run(lower(graph, loadable=loadable), Dataset(case.feeds())).items()
    bare = {**graph.tensors, name: replace(graph.tensors[name], quantization=None)}
    exact = evaluate(replace(graph, tensors=bare), case.feeds())[name]
    assert steps_apart(graph.tensors[name], actual, exact) <= 1


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_a_negative_slope_rounds_its_ties_as_tflite_does(dtype):
    net, zero = Net(dtype), 128 * (dtype == "uint8")
    x = net.input((1, 200), dtype, (2**-7, zero))
    grid = 2**-5, zero
    check_exact(net, net.op("LEAKY_RELU", [x], (1, 200), grid, "LeakyReluOptions", alpha=-0.5))


def test_a_difference_of_two_zeros_is_not_rounded_up(tmp_path):
    model = QonnxModel({"x": (1, 4)})
    fine, coarse = model.quant("x", 0.00012418, 8, 1), model.quant("x", 0.07492422, 5, signed=0)
    y = model.quant(model.op("Sub", fine, coarse), 0.29990533, 3, signed=0, mode="CEIL")
    assert not run_hwgen(model.save(tmp_path, y), np.zeros((1, 4), np.float32)).any()


def test_a_narrow_input_reaches_the_largest_numbers_of_a_wide_minifloat():
    case = Case(
        "mul", lambda m, x: m.op("MatMul", m.op("Mul", x, 3.0), m.weights(8, 2)), [Input((1, 8))]
    )
    widths = Widths(Bits(activation_format="e5m2"), layers={"x0": Bits(activation_bits=2)})
    graph = quantize(prepared(case), Dataset(case.feeds()), Recipe(widths=widths, repairs=()))
    meaning.check_each_node(graph, lower(graph), case.feeds())


@pytest.mark.parametrize("function", ["Tanh", "Sigmoid"])
def test_a_curve_of_16_bits_stays_within_a_step_where_tflites_does_not(function):
    case = Case(function.lower(), lambda m, x: m.op(function, x), [Input((1, 999), -15.9, 15.9)])
    recipe = Recipe(target="tensorrt", widths=Widths(Bits(activation_bits=16)))
    graph = quantize(prepared(case), Dataset(case.feeds()), recipe)
    graph = replace(graph, metadata={**graph.metadata, "rounding": "twice"})
    meaning.check_each_node(graph, lower(graph), case.feeds())


def test_padding_that_is_made_bipolar_is_no_longer_zero(tmp_path):
    model = QonnxModel({"x": (1, 2, 4, 4)})
    padded = model.op("Pad", model.bipolar("x"), model.constant(np.int64([0, 0, 1, 1] * 2)))
    y = model.quant(model.quant_conv(model.bipolar(padded), 2, 2, scale=0.125), 0.125, 8)
    path, samples = model.save(tmp_path, y), model.weights(8, 2, 4, 4)
    np.testing.assert_array_equal(run_hwgen(path, samples), run_qonnx(path, samples))
