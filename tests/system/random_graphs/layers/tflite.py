"""The layers of a `TfliteDraft`."""

import math

import numpy as np

from tests.frontends.tflite.writer import NONE, RELU, RELU6, RELU_N1_TO_1, SAME, VALID
from tests.system.random_graphs.draft import MOST_VALUES

_UNIT_GRIDS = {"int8": (2**-8, -128), "uint8": (2**-8, 0), "int16": (2**-15, 0), "float32": None}
_SIGNED_GRIDS = {"int8": (2**-7, 0), "uint8": (2**-7, 128), "int16": (2**-15, 0), "float32": None}
_FUNCTIONS = {
    "int8": ("ABS", "ELU", "HARD_SWISH"),
    "uint8": ("HARD_SWISH", "RELU_N1_TO_1"),
    "int16": ("ABS",),
    "float32": ("ABS", "ELU", "HARD_SWISH", "NEG"),
}


def _activation(d):
    return d.choice(NONE, NONE, RELU, RELU, RELU6, RELU_N1_TO_1)


def _window(d, x, dilation=(1, 1)):
    """The kernel, the strides and the padding."""
    kernel, padding = [d.choice(1, 2, 3, 3, 4) for _ in range(2)], d.choice(SAME, VALID)
    if padding == VALID:
        kernel = np.minimum(kernel, (np.array(d.shape(x)[1:3]) - 1) // dilation + 1).tolist()
    return kernel, [d.choice(1, 1, 2, 3) for _ in range(2)], padding


def conv(d):
    x, dilation = d.take(4), [d.choice(1, 1, 1, 2) for _ in range(2)]
    _, rows, columns, depth = d.shape(x)
    window = _window(d, x, dilation)
    options = {"dilation": dilation, "activation": _activation(d), "per_channel": not d.one_in(4)}
    if d.one_in(3):
        return d.net.conv(x, depth * d.choice(1, 1, 2), *window, depthwise=True, **options)
    groups = 2 if depth % 2 == 0 and d.dtype != "uint8" and d.one_in(4) else 1
    room = min(MOST_VALUES // (rows * columns), 300 // (depth * math.prod(window[0])))
    options["bias"] = "int32" if d.one_in(3) else "usual"
    return d.net.conv(x, groups * d.size(room // groups), *window, groups=groups, **options)


def conv_transpose(d):
    x, padding, outputs = d.take(4, 24), d.choice(SAME, VALID), d.size(3)
    kernel, strides = ([d.number(1, most) for _ in range(2)] for most in (4, 2))
    extra = np.subtract(kernel, strides).clip(0) * (padding == VALID)
    shape = (1, *(np.multiply(d.shape(x)[1:3], strides) + extra), outputs)
    weights, bias = d.net.parameters(x, (outputs, *kernel, d.shape(x)[3]), 0)
    inputs = [d.net.constant(shape), weights, x, *[bias][: d.number(0, 1)]]
    options = {"strideH": strides[0], "strideW": strides[1], "padding": padding, "dtype": d.dtype}
    options["fusedActivationFunction"] = _activation(d)
    return d.net.op(
        "TRANSPOSE_CONV", inputs, shape, d.net.grid(), "TransposeConvOptions", **options
    )


def dense(d):
    x, keep_axes = d.take(), d.one_in(3)
    size = math.prod(d.shape(x))
    depth = d.shape(x)[-1] if keep_axes else size
    outputs = d.size(min(MOST_VALUES * depth // size, 300 // depth))
    options = {"per_channel": d.one_in(2), "bias": d.choice("usual", "usual", None)}
    return d.net.dense(x, outputs, activation=_activation(d), keep_axes=keep_axes, **options)


def pool(d):
    x = d.take(4)
    return d.net.pool(d.choice("MAX", "AVERAGE"), x, *_window(d, x), _activation(d))


def reduction(d):
    x, kind, keep = d.take(), d.choice("MEAN", "MEAN", "SUM", "REDUCE_MAX"), d.one_in(2)
    axes, keep = sorted({d.inner_axis(x), d.inner_axis(x)}), keep or len(d.shape(x)) < 4
    shape = np.zeros(d.shape(x)).sum(tuple(axes), keepdims=keep).shape
    keeps_grid = kind == "REDUCE_MAX" or d.one_in(3)
    kind = "MEAN" if kind == "REDUCE_MAX" and d.dtype == "int16" else kind
    grid, inputs = d.net.grids[x] if keeps_grid else d.net.grid(), [x, d.net.constant(axes)]
    return d.net.op(kind, inputs, shape, grid, "ReducerOptions", keepDims=keep)


def binary(d):
    x = d.take(d.choice(4, 3, 2))
    pair = (x, d.partner(x))[:: d.choice(1, -1)]
    kind = d.choice("ADD", "ADD", "SUB", "MUL", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")
    if kind in ("MAXIMUM", "MINIMUM"):
        return d.net.op(kind, pair, d.shape(x), d.net.grids[x])
    if kind == "SQUARED_DIFFERENCE" and d.dtype != "uint8":
        return d.net.op(kind, pair, d.shape(x), d.net.grid(40))
    return d.net.binary(kind[:3].replace("SQU", "SUB"), *pair, _activation(d))


def matmul(d):
    x = d.take(3, 24)
    if d.dtype == "uint8":
        return d.net.binary("MUL", x, x)
    rows = d.shape(x)[1]
    x = x if rows < 12 else d.net.reshape(x, 1, 1, math.prod(d.shape(x)))
    shape = (1, d.shape(x)[1], d.shape(x)[1])
    return d.net.op("BATCH_MATMUL", [x, x], shape, d.net.grid(20), "BatchMatMulOptions", adjY=True)


def function(d):
    x, net = d.take(d.choice(4, 2)), d.net
    kind = d.choice("RELU", "RELU6", "LOGISTIC", "TANH", "LEAKY_RELU", *_FUNCTIONS[d.dtype])
    grid = {"LOGISTIC": _UNIT_GRIDS, "TANH": _SIGNED_GRIDS}.get(kind, {d.dtype: net.grid()})[
        d.dtype
    ]
    if kind == "LEAKY_RELU":
        return net.op(kind, [x], d.shape(x), grid, "LeakyReluOptions", alpha=d.choice(0.2, -0.5))
    return net.op(kind, [x], d.shape(x), net.grids[x] if kind == "HARD_SWISH" else grid)


def softmax(d):
    x, beta = d.take(), d.choice(1.0, 1.0, 0.5)
    return d.net.op("SOFTMAX", [x], d.shape(x), _UNIT_GRIDS[d.dtype], "SoftmaxOptions", beta=beta)


def requantize(d):
    x = d.take()
    return d.net.binary("ADD", x, x) if d.dtype == "float32" else d.net.requantize(x, d.net.grid())


def pad(d):
    x = d.take(4, 60)
    amounts = [(0, 0), *((d.number(0, 1), d.number(0, 1)) for _ in range(3))]
    return d.net.pad(x, amounts, 3 if d.one_in(3) else None)


def concat(d):
    x = d.take(most=60)
    other = d.choice(x, *(y for y in d.results if d.shape(y) == d.shape(x)))
    other = d.source(d.shape(x)) if d.one_in(3) else other
    other = other if d.dtype == "uint8" else d.on_grid_of(x, other)  # only that kernel rescales
    return d.net.concat([x, other], d.inner_axis(x))


def transpose(d):
    x = d.take()
    order = [0, *d.random.permutation(range(1, len(d.shape(x)))).tolist()]
    return d.moved("TRANSPOSE", x, np.take(d.shape(x), order), order)


def cut(d):
    x = d.take(4)
    starts = [d.number(0, size - 1) for size in d.shape(x)]
    steps = [d.choice(1, 1, 2) for _ in starts]
    shape = -(np.subtract(starts, d.shape(x)) // steps)
    return d.moved("STRIDED_SLICE", x, shape, starts, d.shape(x), steps)


def resize(d):
    x = d.take(4, 30)
    sizes = [d.choice(2 * size, d.number(1, size + 2)) for size in d.shape(x)[1:3]]
    if d.dtype in ("uint8", "int16") or d.one_in(2):
        return d.net.resize(x, *sizes)
    shape, mode = (1, *sizes, d.shape(x)[3]), d.choice("halfPixelCenters", "alignCorners")
    fields = {mode: d.one_in(2), "table": "ResizeBilinearOptions"}
    return d.moved("RESIZE_BILINEAR", x, shape, sizes, **fields)


def variable(d):
    """A delay line before a layer, or a running sum."""
    x, net = d.take(3, 16), d.net
    if d.dtype != "int8":
        return d.net.binary("SUB", x, d.partner(x))
    (_, rows, width), is_line = d.shape(x), d.one_in(2)
    shape = (1, d.number(1, 4) if is_line else rows, width)
    handle = net.variable(f"v{x}-{len(net.shapes)}", d.random.integers(-50, 50, shape))
    past = net.op("READ_VARIABLE", [handle], shape, net.grids[x], dtype=d.dtype)
    if is_line:
        result = net.concat([past, x], 1)
        kept = d.moved("STRIDED_SLICE", result, shape, [0, rows, 0], d.shape(result), [1] * 3)
    else:
        result = net.binary(d.choice("ADD", "SUB"), x, past, _activation(d))
        kept = d.on_grid_of(past, result)
    net.assign(handle, kept)
    return result


def lstm(d):
    x = d.take(3, 8)
    return d.net.lstm(x, d.size(3)) if d.dtype in ("int8", "int16") else d.net.binary("MUL", x, x)


LAYERS = [
    *[dense] * 3,
    *[conv] * 6,
    *[pool, binary, function] * 3,
    *[variable, concat, reduction] * 2,
    *(conv_transpose, matmul, softmax, requantize, pad, transpose, cut, resize, lstm),
]
