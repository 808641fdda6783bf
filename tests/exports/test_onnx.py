"""The ONNX export: the checker accepts it, ONNX Runtime runs it and hwgen reads it back."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import hwgen
from hwgen.exports.onnx import WRITERS, onnx_model
from hwgen.frontends.zoo import zoo_models
from hwgen.ops import OPERATORS
from hwgen.ops.evaluate import evaluate
from hwgen.passes import prepare
from hwgen.steps.preparing import dataset_for
from hwgen.support.errors import InputError
from tests.exports.onnx_checks import (
    checked,
    golden,
    read_back,
    run_runtime,
    steps,
    steps_per_node,
    worst,
)
from tests.frontends.quantized.models import QonnxModel
from tests.models import OnnxModel
from tests.system.operators.case import Case, Input
from tests.system.operators.cases import ALWAYS_SIMULATED, CASES
from tests.system.operators.checks import TARGETS, prepared, quantized

# Other tests register operators of their own as they run, which is after this file is read.
BUILT_IN = set(OPERATORS)
EVERY_TARGET = (*TARGETS, "fixed")
# At 16 bits, hwgen needs calibration data to read back what ONNX leaves unrounded within these.
EIGHT_BITS_ONLY = ("pow",)
IMAGES = np.random.default_rng(0).standard_normal((8, 1, 3, 6, 4)).astype(np.float32)
MAP = [Input((1, 4, 4, 5))]


def deconvolution(outputs, **attributes):
    def build(m, x):
        weights = m.weights(4, outputs // attributes.get("group", 1), 2, 3)
        return m.op("ConvTranspose", x, weights, m.weights(outputs), **attributes)

    return build


def after_conv(build):
    return lambda m, x: build(m, m.conv(x, 4, 3, (1, 2)))


def wide_pool(kind):
    return lambda m, x: m.op(kind, x, kernel_shape=[2, 2], dilations=[3, 1], pads=[2, 0, 0, 1])


# What takes a path of its own in a writer, or reads a tensor that is held with channels first.
FORMS = [
    Case("conv_transpose", deconvolution(6, group=2, strides=[2, 1]), MAP, "groups"),
    Case("conv_transpose", deconvolution(4, group=4), MAP, "depthwise"),
    Case("conv_transpose", deconvolution(2, dilations=[3, 1], output_padding=[2, 0]), MAP, "long"),
    Case("max_pool", wide_pool("MaxPool"), MAP, "wide"),
    Case("average_pool", wide_pool("AveragePool"), MAP, "wide"),
    Case("softmax", after_conv(lambda m, y: m.op("Softmax", y, axis=1)), MAP, "held"),
    Case("argmax", after_conv(lambda m, y: m.op("ArgMax", y, axis=2)), MAP, "held"),
    Case("prelu", after_conv(lambda m, y: m.op("PRelu", y, m.weights(3, 1, 1))), MAP, "held"),
    Case("slice", after_conv(lambda m, y: m.op("Slice", y, [3], [-9], [3], [-2])), MAP, "held"),
    Case("concat", after_conv(lambda m, y: [y, m.op("Concat", y, y, axis=2)]), MAP, "held"),
    Case(
        "resize_linear",
        after_conv(lambda m, y: m.op("Resize", y, "", [1.0, 1.0, 1.4, 1.7], mode="linear")),
        MAP,
        "uneven",
    ),
]


def assert_follows_golden(graph, feeds, *, back=1, **options):
    """`back` is how far the outputs may be after a round trip, as differences add up."""
    model, expected = checked(graph), golden(graph, feeds)
    assert worst(steps_per_node(graph, feeds, optimized=True)) <= 1
    for name, actual in golden(hwgen.quantize(read_back(model), **options), feeds).items():
        assert steps(graph.tensors[name], actual, expected[name]).max() <= back


def test_every_operator_has_a_writer():
    assert not BUILT_IN - set(WRITERS)


@pytest.mark.parametrize("case", [*CASES, *FORMS], ids=lambda case: case.name)
def test_float_operator(case):
    graph, feeds = prepared(case), {name: values[:1] for name, values in case.feeds().items()}
    model = checked(graph)
    assert "QuantizeLinear" not in {node.op_type for node in model.graph.node}
    actual, again = run_runtime(model, feeds), evaluate(read_back(model), feeds)
    for name, expected in evaluate(graph, feeds).items():
        known = np.isfinite(actual[name])
        np.testing.assert_allclose(actual[name][known], expected[known], 1e-4, 1e-4)
        np.testing.assert_allclose(again[name].reshape(expected.shape), expected, 1e-4, 1e-4)


@pytest.mark.parametrize("case", [*ALWAYS_SIMULATED, *FORMS], ids=lambda case: case.name)
def test_quantized_operator(case):
    """The targets take turns."""
    targets = [target for target in EVERY_TARGET if target not in case.refused]
    takes_turn = case in CASES and case.operator not in EIGHT_BITS_ONLY
    target = targets[CASES.index(case) % len(targets)] if takes_turn else "int8"
    feeds = {name: values[:3] for name, values in case.feeds().items()}
    if case.operator == "squared_difference":  # the difference gets a grid of its own
        assert_follows_golden(quantized(case, "int8"), feeds, back=3, calibrate=case.feeds())
    elif case.operator == "fixed_point":  # read back, its parts would each be rounded
        assert worst(steps_per_node(quantized(case, target), feeds, optimized=True)) <= 1
    else:
        assert_follows_golden(quantized(case, target), feeds)


@pytest.mark.parametrize("name", ["resize_linear-twice", "resize_cubic", "instance_norm"])
def test_wide_unrounded_values_are_read_back(name):
    """Their factors lie below 2**-32."""
    (case,) = (case for case in CASES if case.name == name)
    feeds = {name: values[:3] for name, values in case.feeds().items()}
    assert_follows_golden(quantized(case, "s16-channel"), feeds)


def small_net():
    model = OnnxModel({"x": IMAGES.shape[1:]})
    x = model.op("MaxPool", model.conv("x", 3, 4, (3, 3), name="first"), kernel_shape=[2, 1])
    x = model.op("Relu", model.conv(x, 4, 4, (1, 1), name="second"))
    return prepare(read_back(model.proto(model.dense(model.op("Flatten", x), 24, 5, name="last"))))


def first_width(graph):
    [grid] = (graph.tensors[n.outputs[0]].quantization for n in graph.nodes if n.name == "first")
    return grid and (grid.low, grid.high)


@pytest.mark.parametrize("bits", range(1, 17))
def test_any_width(bits):
    target = EVERY_TARGET[bits % len(EVERY_TARGET)]
    widths = {"weight_bits": bits, "activation_bits": bits}
    graph = hwgen.quantize(
        small_net(), calibrate=IMAGES[:, 0], target=target, accept_loss=True, **widths
    )
    model, feeds = checked(graph), {"x": IMAGES}
    distances = steps_per_node(graph, feeds)
    assert worst(distances) <= 1
    assert np.concatenate([each.ravel() for each in distances.values()]).mean() < 0.1
    [(name, expected)] = run_runtime(model, feeds).items()
    actual = golden(read_back(model), feeds)[name]
    assert np.abs(actual - expected).max() <= np.ptp(expected) / 200
    assert first_width(read_back(model)) == first_width(graph) or bits == 1


def test_layers_keep_their_names_and_need_no_transposes():
    model = checked(hwgen.quantize(small_net(), calibrate=IMAGES[:, 0]))
    kinds = {node.name: node.op_type for node in model.graph.node}
    assert [kinds[name] for name in ("first", "second", "last")] == ["Conv", "Conv", "Gemm"]
    assert Counter(kinds.values())["Transpose"] == 1  # the last layer's weights expect it


def test_pixels_stay_the_input():
    pixels = np.random.default_rng(0).integers(0, 256, IMAGES.shape, np.uint8)
    options = {"pixel_scale": 1 / 255, "pixel_mean": [0.5, 0.4, 0.3], "pixel_std": 0.25}
    graph = hwgen.quantize(small_net(), calibrate=pixels[:, 0], **options)
    [(name, expected)] = golden(graph, {"x": pixels}).items()
    actual = run_runtime(checked(graph), {"x": pixels})[name]
    assert steps(graph.tensors[name], actual, expected).max() <= 2


@pytest.mark.parametrize("mode", ["ROUND", "FLOOR", "CEIL", "UP", "DOWN", "HALF_UP", "bipolar"])
def test_qonnx_rounding(mode):
    """But for ties, every rounding is kept exactly."""
    ramp = np.arange(-63, 64, 2, dtype=np.float32).reshape(1, 1, 1, 8, 8) / 8
    model = QonnxModel({"x": ramp.shape[1:]})
    x = model.quant("x", 1 / 8, 7)
    x = model.quant(x, 1.5, 1) if mode == "bipolar" else model.quant(x, 1.5, 3, 1, mode=mode)
    graph = read_back(model.proto(model.op("MaxPool", x, kernel_shape=[2, 1])))
    [(name, expected)] = golden(graph, {"x": ramp}).items()
    np.testing.assert_array_equal(run_runtime(checked(graph), {"x": ramp})[name], expected)
    np.testing.assert_array_equal(golden(read_back(checked(graph)), {"x": ramp})[name], expected)


def first_samples(graph, data, count):
    inputs = dataset_for(data, graph).inputs
    return {name: x[:count].reshape(-1, *graph.tensors[name].shape) for name, x in inputs.items()}


@pytest.mark.parametrize("name", zoo_models())
def test_zoo(name):
    graph = hwgen.quantize(f"zoo:{name}")
    assert_follows_golden(graph, first_samples(graph, "zoo:digits", 4), back=16)


@pytest.mark.parametrize("name", ["mnist_cnn_float", "mlperf_resnet8_int8", "tfc_w1a1"])
def test_public_model(name, shared_model):
    folder = shared_model(name)
    options = (
        {"calibrate": np.load(folder / "calibration.npz")["x"][:16]} if "float" in name else {}
    )
    graph = hwgen.quantize(next(folder.glob("model.*")), **options)
    model, feeds = checked(graph), first_samples(graph, folder / "data.npz", 3)
    assert worst(steps_per_node(graph, feeds)) <= 1
    [(output, expected)] = run_runtime(model, feeds).items()
    actual = golden(read_back(model), feeds)[output]
    assert steps(graph.tensors[output], actual, expected).max() <= 1


def test_codes_of_more_than_16_bits_are_refused():
    model = QonnxModel({"x": (1, 4)})
    x = model.op("Sigmoid", model.quant("x", 0.1, 8), name="wide")
    graph = read_back(model.proto(model.quant(x, 1e-5, 20)))
    with pytest.raises(InputError, match=r"Layer .* cannot be written as ONNX.*16 bits or fewer"):
        onnx_model(graph)


def test_an_operator_without_a_writer_is_refused():
    graph = small_net()
    nodes = tuple(replace(n, operator="mine") if n.name == "second" else n for n in graph.nodes)
    with pytest.raises(InputError, match=r"'second' \(mine\).*WRITERS.*--outputs"):
        onnx_model(replace(graph, nodes=nodes))
