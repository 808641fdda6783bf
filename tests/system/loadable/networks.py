"""Networks whose weights, scales and zero points all follow from a seed. Each gives its options."""

from functools import partial

import numpy as np

from tests.frontends.quantized.models import quantize_with_runtime
from tests.frontends.tflite.layers import Net
from tests.frontends.tflite.writer import RELU, RELU6
from tests.models import OnnxModel


def tflite(folder, seed, dtype="int8", channels=4):
    net = Net(dtype, seed)
    source = net.input((1, 4, 3, 2), dtype, net.grid(), name=f"picture{seed}")
    x = net.conv(source, channels, activation=RELU6)
    branch = net.conv(x, channels, depthwise=True, per_channel=bool(seed))
    x = net.binary("ADD", x, branch, activation=RELU)
    x = net.binary("MUL", x, net.values((1, 1, 1, channels), 1))
    x = net.pool("MAX", net.pad(x, [[0, 0], [1, 0], [1, 0], [0, 0]]), (2, 2), (2, 2))
    x = net.dense(net.mean(x, [1, 2]), 3)
    grid = {"int8": (1 / 256, -128), "uint8": (1 / 256, 0), "int16": (2**-15, 0)}[dtype]
    scores = net.op("SOFTMAX", [x], (1, 3), grid, "SoftmaxOptions", beta=1.0)
    path = folder / f"model{seed}.tflite"
    path.write_bytes(net.finish(scores, x))
    return path, {}


def floating(folder, seed, **options):
    model = OnnxModel({"x": (1, 2, 4, 4)}, seed=seed)
    x = model.op("Relu", model.conv("x", 2, 3, (3, 3), pads=[1] * 4))
    x = model.op("Add", x, model.conv(x, 3, 3, (1, 1)))
    x = model.op("Sigmoid", x)
    x = model.op("AveragePool", x, kernel_shape=[3, 3], pads=[1, 0, 0, 1], count_include_pad=1)
    path = model.save(folder, model.dense(model.op("Flatten", x), 27, 4))
    samples = model.weights(16, 2, 4, 4) * (1 + seed) + seed
    options |= {"calibrate": samples, "repairs": "rounding,bias", "accept_loss": True}
    return path.rename(folder / f"model{seed}.onnx"), options


def onnx_runtime(folder, seed):
    path, options = floating(folder, seed)
    samples = options["calibrate"].astype(np.float32)
    return quantize_with_runtime(path, folder / f"quantized{seed}.onnx", samples), {}


NETWORKS = {
    **{dtype: partial(tflite, dtype=dtype) for dtype in ("int8", "uint8", "int16")},
    "float": floating,
    "fixed": partial(floating, target="fixed"),
    "narrow": partial(floating, weight_bits=3, activation_bits=3),
    "onnx_runtime": onnx_runtime,
}
