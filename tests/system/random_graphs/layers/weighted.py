"""Layers with weights, windows, and products of two tensors."""

import math

import numpy as np

from tests.system.random_graphs.draft import MOST_VALUES, SAMPLES


def _window(d, sizes, *, pools=False):
    """A pool's every window holds a value that is not padding."""
    axes = []
    for size in sizes:
        kernel, dilation = d.choice(1, 2, 3, 3, 4, 5), d.choice(1, 1, 1, 2, 3)
        dilation = min(dilation, size) if pools else dilation
        span = (kernel - 1) * dilation + 1
        most = kernel - 1 if pools else min(span, 3)
        pads = [d.number(0, most) for _ in range(2)] if d.one_in(2) else [0, 0]
        while (kernel - 1) * dilation + 1 > size + sum(pads):
            kernel -= 1
            pads = [min(pad, kernel - 1) for pad in pads] if pools else pads
        axes.append((kernel, dilation, d.choice(1, 1, 2, 3), *pads))
    kernel, dilations, strides, before, after = map(list, zip(*axes, strict=True))
    pads = before + after
    return {"kernel_shape": kernel, "dilations": dilations, "strides": strides, "pads": pads}


def _groups(d, channels):
    return d.choice(1, 1, *(n for n in range(1, channels + 1) if channels % n == 0), channels)


def _bias(d, outputs):
    return [d.weights(outputs, scale=d.choice(0.3, 0.3, 5.0))] if d.number(0, 3) else []


def _finished(d, x):
    """With what usually follows a layer, and is merged into it."""
    if d.one_in(5):
        x = _normalized(d, x)
    ending = d.choice(None, None, "Relu", "Relu", "Clip", "LeakyRelu")
    return d.op(ending, x, *[0.0, 1.5] * (ending == "Clip")) if ending else x


def _normalized(d, x):
    channels = d.shape(x)[1]
    scale, shift, mean = (d.weights(channels) for _ in range(3))
    return d.op("BatchNormalization", x, scale, shift, mean, d.random.uniform(0.5, 2, channels))


def batch_norm(d):
    return _normalized(d, d.take())


def dense(d):
    x = d.take(d.choice(2, None))
    *rows, depth = d.shape(x)
    outputs = d.size(min(MOST_VALUES // math.prod(rows), 300 // depth))
    weights = d.weights(outputs, depth, scale=depth**-0.5)
    if len(rows) == 1:
        return _finished(d, d.op("Gemm", x, weights, *_bias(d, outputs), transB=1))
    x = d.op("MatMul", x, weights.T)
    return _finished(d, d.op("Add", x, *bias) if (bias := _bias(d, outputs)) else x)


def perceptron(d):
    """Enough dense layers in a row to share an array."""
    x = d.take(2)
    for _ in range(d.number(3, 5)):
        depth = d.shape(x)[1]
        outputs = d.size(min(12, 300 // depth))
        weights = d.weights(outputs, depth, scale=depth**-0.5)
        x = d.op("Gemm", x, weights, *_bias(d, outputs), transB=1)
        x = d.op("Relu", x) if d.one_in(2) else x
    return x


def separable(d):
    """Enough pointwise and depthwise layers in turn to share arrays."""
    x, kernel = d.take(4, 60), [d.choice(3, 2, 1, 4), d.choice(3, 2, 1)]
    for layer in range(d.choice(5, 6, 7)):
        channels = d.shape(x)[1]
        if layer % 2:
            dilations = [d.choice(1, 1, 2) for _ in kernel]
            spans = [(size - 1) * gap for size, gap in zip(kernel, dilations, strict=True)]
            pads = [span // 2 for span in spans] + [span - span // 2 for span in spans]
            strides = [d.choice(1, 1, 1, 2) for _ in kernel]
            window = {"group": channels, "dilations": dilations, "strides": strides, "pads": pads}
            weights = d.weights(channels, 1, *kernel, scale=0.5)
        else:
            window, weights = {}, d.weights(d.size(9), channels, 1, 1, scale=channels**-0.5)
        x = d.op("Relu", d.op("Conv", x, weights, *_bias(d, len(weights)), **window))
    return x


def _convolved(d, x, **window):
    _, channels, *sizes = d.shape(x)
    groups = _groups(d, channels)
    inner = channels // groups, *window["kernel_shape"]
    room = min(MOST_VALUES // math.prod(sizes), 300 // math.prod(inner))
    outputs = groups * d.size(room // groups)
    weights = d.weights(outputs, *inner, scale=math.prod(inner) ** -0.5)
    return d.op("Conv", x, weights, *_bias(d, outputs), group=groups, **window)


def _maps(d, most=MOST_VALUES):
    """Now and then several of them, or padded by a node of its own."""
    x = d.take(d.choice(4, 4, 3), most)
    if d.one_in(12):
        x = d.op("Concat", x, d.op("Neg", x), axis=0)
    if d.one_in(8):
        ends = [[0, 0, *(d.number(0, 2) for _ in d.shape(x)[2:])] for _ in range(2)]
        x = d.op("Pad", x, ends[0] + ends[1])
    return x


def conv(d):
    x = _maps(d)
    return _finished(d, _convolved(d, x, **_window(d, d.shape(x)[2:])))


def residual(d):
    x = d.take(4)
    channels, kernel = d.shape(x)[1], d.choice(1, 3)
    weights = d.weights(channels, 1, kernel, kernel, scale=1 / kernel)
    branch = d.op("Conv", x, weights, group=channels, pads=[kernel // 2] * 4)
    return _finished(d, d.op("Add", x, _finished(d, branch)))


def conv_transpose(d):
    x = _maps(d, 40)
    _, channels, *sizes = d.shape(x)
    groups, axes = _groups(d, channels), []
    for size in sizes:
        kernel, stride, dilation = d.number(1, 4), d.number(1, 3), d.choice(1, 1, 2)
        spare = (size - 1) * stride + (kernel - 1) * dilation
        before = d.number(0, min(spare, 2))
        after = d.number(0, min(spare - before, 2))
        axes.append((kernel, stride, dilation, before, after, d.number(0, stride - 1)))
    kernel, strides, dilations, before, after, extra = map(list, zip(*axes, strict=True))
    outputs = d.number(1, 1 if groups > 3 else 3)
    constants = d.weights(channels, outputs, *kernel, scale=0.4), *_bias(d, outputs * groups)
    window = {"strides": strides, "dilations": dilations, "output_padding": extra}
    y = d.op("ConvTranspose", x, *constants, group=groups, pads=before + after, **window)
    return _finished(d, y)


def pool(d):
    x = _maps(d)
    if d.one_in(6):
        return d.op(d.choice("GlobalMaxPool", "GlobalAveragePool"), x)
    window = _window(d, d.shape(x)[2:], pools=True) | {"ceil_mode": int(d.one_in(6))}
    if d.one_in(2):
        return d.op("AveragePool", x, count_include_pad=d.number(0, 1), **window)
    return d.op("MaxPool", x, **window)


def matmul(d):
    x = d.take(d.choice(3, 4), 60)
    *stack, rows, depth = d.shape(x)
    if d.one_in(2) and math.prod(stack) * rows * rows <= MOST_VALUES:
        rank = len(stack)
        return d.op("MatMul", x, d.op("Transpose", x, perm=[*range(rank), rank + 1, rank]))
    columns = d.size(MOST_VALUES // (math.prod(stack) * max(rows, depth)))
    return _finished(d, d.op("MatMul", x, d.float_input((*d.narrower(stack), depth, columns))))


def attention(d):
    x = d.within(d.take(3, 30), 3)
    _, tokens, width = d.shape(x)
    heads = d.choice(*(n for n in (1, 2, 3) if width % n == 0))

    def split(rows, perm):
        return d.op("Transpose", d.op("Reshape", rows, [1, tokens, heads, -1]), perm=perm)

    other = d.within(d.float_input(d.shape(x)), 3) if d.one_in(2) else x
    scores = d.op("MatMul", split(x, [0, 2, 1, 3]), split(other, [0, 2, 3, 1]))
    scores = d.op("Mul", scores, (width // heads) ** -0.5)
    if d.one_in(3):
        scores = d.op("Where", np.tri(tokens, dtype=bool), scores, -1e9)
    mixed = d.op("MatMul", d.op("Softmax", scores), split(other, [0, 2, 1, 3]))
    return d.op("Reshape", d.op("Transpose", mixed, perm=[0, 2, 1, 3]), [1, tokens, width])


def embedding(d):
    rows = d.size()
    if d.results and d.one_in(2):
        x = d.take(most=40)
        rows, indices = d.shape(x)[-1], d.op("ArgMax", x, axis=-1, keepdims=0)
    else:
        indices = d.add_input(d.random.integers(0, rows, (SAMPLES, 1, d.size(7))))
    return d.op("Gather", d.weights(rows, d.size(7)), indices)


def yuv_to_rgb(d):
    pixels = d.random.uniform(0, 255, (SAMPLES, 1, d.size(5), d.size(5), 3))
    x = d.add_input(pixels.astype(np.float32))
    bt601 = [[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]]
    with d.own("yuv_to_rgb", x, full_range=True, scale=1 / 255):
        return d.op("MatMul", d.op("Sub", x, [0.0, 128, 128]), np.transpose(bt601) / 255)


LAYERS = [
    *[dense] * 3,
    *(perceptron, separable),
    *[conv] * 7,
    *[pool] * 3,
    *[conv_transpose, matmul] * 2,
    *(residual, batch_norm, attention, embedding, yuv_to_rgb),
]
