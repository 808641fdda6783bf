import itertools

import numpy as np
import pytest

from tests.frontends.checks import check, operators
from tests.models import OnnxModel


@pytest.mark.parametrize(
    ("size", "kernel", "options"),
    [
        ((9, 7), (3, 2), {"strides": [2, 1], "pads": [0, 1, 2, 0]}),
        ((9, 7), (3, 3), {"dilations": [2, 3], "pads": [1, 1, 1, 1], "bias": False}),
        ((9, 7), (3, 3), {"group": 2}),
        ((9, 7), (2, 3), {"group": 4}),
        ((9, 6), (1, 1), {"strides": [2, 3], "auto_pad": "SAME_UPPER"}),
        ((8, 7), (3, 4), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((8, 7), (3, 4), {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
        ((8, 7), (3, 4), {"auto_pad": "VALID"}),
        ((11,), (3,), {"strides": [2], "dilations": [2], "pads": [3, 0]}),
    ],
)
def test_convolution(tmp_path, size, kernel, options):
    model = OnnxModel({"x": ("batch", 4, *size)})
    graph = check(model, tmp_path, model.conv("x", 4, 8, kernel, **options))
    assert operators(graph) == ["transpose", "conv", "transpose"]


@pytest.mark.parametrize(
    ("operator", "options"),
    [
        ("MaxPool", {}),
        ("AveragePool", {"count_include_pad": 0}),
        ("AveragePool", {"count_include_pad": 1}),
    ],
)
@pytest.mark.parametrize("ceil_mode", [0, 1])
def test_pooling(tmp_path, operator, options, ceil_mode):
    model = OnnxModel({"x": (1, 2, 8, 7)}, opset=22)
    windows = itertools.product(
        [[2, 2], [3, 2]], [[1, 2], [2, 2], [4, 3]], [[0, 0, 0, 0], [1, 1, 1, 1], [0, 1, 1, 0]]
    )
    options = {**options, "ceil_mode": ceil_mode}
    outputs = [
        model.op(operator, "x", kernel_shape=kernel, strides=strides, pads=pads, **options)
        for kernel, strides, pads in windows
    ]
    outputs.append(model.op(operator, "x", kernel_shape=[2, 2], dilations=[2, 3], **options))
    outputs.append(model.op(operator, "x", kernel_shape=[2, 3], auto_pad="SAME_LOWER", **options))
    check(model, tmp_path, *outputs)


def test_average_of_one_value_needs_no_node(tmp_path):
    model = OnnxModel({"x": (1, 2, 3, 3)})
    result = model.op("Relu", model.op("AveragePool", "x", kernel_shape=[1, 1]))
    assert operators(check(model, tmp_path, result)) == ["clip"]


@pytest.mark.parametrize("opset", [7, 13, 18])
@pytest.mark.parametrize("operator", ["ReduceMean", "ReduceMax"])
@pytest.mark.parametrize(("axes", "keepdims"), [([2, 3], 1), ([-1, -2], 0), ([2], 0), ([1], 1)])
def test_reduction(tmp_path, opset, operator, axes, keepdims):
    model = OnnxModel({"x": ("batch", 3, 5, 4)}, opset=opset)
    hidden = model.conv("x", 3, 2, (1, 1))
    if opset < 18:
        result = model.op(operator, hidden, axes=axes, keepdims=keepdims)
    else:
        result = model.op(operator, hidden, axes, keepdims=keepdims)
    reduction = "mean" if operator == "ReduceMean" else "reduce_max"
    assert operators(check(model, tmp_path, result))[:3] == ["transpose", "conv", reduction]


@pytest.mark.parametrize("operator", ["GlobalAveragePool", "GlobalMaxPool"])
@pytest.mark.parametrize("shape", [(2, 3, 5), (2, 3, 5, 4)])
def test_global_pool_runs_channels_last(tmp_path, operator, shape):
    model = OnnxModel({"x": shape})
    graph = check(model, tmp_path, model.op(operator, "x"))
    assert graph.nodes[1].attributes["axes"] == tuple(range(1, len(shape) - 1))


@pytest.mark.parametrize(("trans_a", "trans_b"), [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("bias", [(), (4,), (1, 4), (2, 1), (2, 4)])
@pytest.mark.parametrize("weights_first", [False, True])
def test_gemm(tmp_path, trans_a, trans_b, bias, weights_first):
    a, b = (3, 2) if trans_a else (2, 3), (4, 3) if trans_b else (3, 4)
    model = OnnxModel({"x": b if weights_first else a})
    operands = (model.weights(*a), "x") if weights_first else ("x", model.weights(*b))
    options = {"alpha": 0.5, "beta": -2.0, "transA": trans_a, "transB": trans_b}
    check(model, tmp_path, model.op("Gemm", *operands, model.weights(*bias), **options))


@pytest.mark.parametrize("shape", [(1, 6), (4, 6), ("batch", 3, 6), (6,)])
def test_matmul_and_add_become_one_layer(tmp_path, shape):
    model = OnnxModel({"x": shape})
    product = model.op("MatMul", "x", model.weights(6, 5))
    graph = check(model, tmp_path, model.op("Add", model.weights(5), product))
    assert operators(graph) == ["dense"]


@pytest.mark.parametrize("shape", [(), (1,), (5,), (3, 1, 1), (1, 3, 4, 5)])
def test_arithmetic_with_a_constant_on_either_side(tmp_path, shape):
    model = OnnxModel({"x": ("batch", 3, 4, 5)})
    hidden, constant = model.conv("x", 3, 3, (1, 1)), model.weights(*shape)
    outputs = [model.op(name, hidden, constant) for name in ("Add", "Sub", "Mul", "Div")]
    outputs += [model.op(name, constant, hidden) for name in ("Add", "Sub", "Mul")]
    check(model, tmp_path, *outputs, model.op("Neg", hidden), model.op("Sub", hidden, "x"))


@pytest.mark.parametrize(
    ("opset", "build", "limits"),
    [
        (7, lambda m: m.op("Clip", "x", min=-0.5, max=0.25), (-0.5, 0.25)),
        (7, lambda m: m.op("Clip", "x", min=0.0, max=np.finfo("f4").max.item()), (0, None)),
        (13, lambda m: m.op("Clip", "x", "", 0.5), (None, 0.5)),
        (13, lambda m: m.op("Clip", "x", 1.0, 0.5), (0.5, 0.5)),
        (13, lambda m: m.op("Min", 6.0, m.op("Max", "x", [0.0])), (0, 6)),
        (13, lambda m: m.op("Min", m.op("Relu", "x"), -1.0), (-1, -1)),
    ],
)
def test_forms_of_clip(tmp_path, opset, build, limits):
    model = OnnxModel({"x": (1, 30)}, opset=opset)
    (node,) = check(model, tmp_path, build(model)).nodes
    assert (node.attributes["low"], node.attributes["high"]) == limits


@pytest.mark.parametrize("opset", [7, 11, 13, 21])
@pytest.mark.parametrize("batch", [1, 4, "batch"])
def test_shape_operators_in_old_and_new_forms(tmp_path, opset, batch):
    model = OnnxModel({"x": (batch, 3, 6)}, opset=opset)

    def on_axes(operator, x, axes):
        return model.op(operator, x, axes=axes) if opset < 13 else model.op(operator, x, axes)

    hidden = model.conv(on_axes("Unsqueeze", "x", [2]), 3, 4, (1, 3))
    hidden = model.op("Dropout", on_axes("Squeeze", model.op("Identity", hidden), [2]))
    hidden = model.op("Flatten", model.op("Reshape", hidden, [0, 2, -1]))
    graph = check(model, tmp_path, model.dense(hidden, 16, 2))
    assert graph.tensors["x"].shape == (1, 3, 6)
    assert operators(graph).count("transpose") == 1


@pytest.mark.parametrize("batch", [4, "batch"])
def test_shape_arithmetic(tmp_path, batch):
    model = OnnxModel({"x": (batch, 3, 2, 2)})
    samples = model.op("Unsqueeze", model.op("Gather", model.op("Shape", "x"), 0), [0])
    features = model.op("ReduceProd", model.op("Shape", "x", start=1))
    flat = model.op("Reshape", "x", model.op("Concat", samples, features, axis=0))
    assert operators(check(model, tmp_path, model.dense(flat, 12, 2))) == ["reshape", "dense"]


def test_first_axis_that_is_no_batch_is_kept(tmp_path):
    model = OnnxModel({"x": (3, 5, 5)})
    graph = check(model, tmp_path, model.conv(model.op("Unsqueeze", "x", [0]), 3, 2, (3, 3)))
    assert graph.tensors["x"].shape == (3, 5, 5)


def test_old_batch_norm_per_position(tmp_path):
    model = OnnxModel({"x": (1, 2, 3)}, opset=7)
    parameters = np.abs(model.weights(4, 2, 3))
    check(model, tmp_path, model.op("BatchNormalization", "x", *parameters, spatial=0))
