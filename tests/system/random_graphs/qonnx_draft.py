"""A QONNX model: the layers of a `Draft`, with a quantizer wherever Brevitas would put one."""

import math
from contextlib import nullcontext

import numpy as np
from onnx import helper

from tests.frontends.quantized.models import QONNX
from tests.system.random_graphs.draft import Draft
from tests.system.random_graphs.layers import moves, weighted

_MODES = "ROUND", "ROUND", "ROUND", "FLOOR", "CEIL", "UP", "DOWN", "HALF_UP", "HALF_DOWN"
# Bits of the exponent and of the mantissa, the exponent's bias, and the largest value.
_MINIFLOATS = (2, 1, 1, 6.0), (2, 3, 1, 7.5), (3, 2, 3, 28.0), (4, 3, 7, 448.0)
_CURVES = "Abs", "LeakyRelu", "Sigmoid", "Tanh"
_WEIGHTED = "Conv", "ConvTranspose", "Gemm", "MatMul"


class QonnxDraft(Draft):
    """Its values are only clipped, which is enough to choose scales by.

    Half of the models have `binary` scales and constants, which make ties common.
    """

    opset = 18

    def __init__(self, draw):
        super().__init__(draw)
        self.binary, self._rounded = self.one_in(2), set()

    def weights(self, *shape, scale=1.0):
        values = super().weights(*shape, scale=scale)
        return np.rint(values * 16) / 16 if self.binary else values

    def float_input(self, shape):
        return self.rounded(super().float_input(shape))

    def add_result(self, *names):
        super().add_result(*map(self.rounded, names))

    def op(self, kind, *inputs, **attributes):
        if kind in _CURVES:  # without a quantizer, what follows would need calibration
            return self.rounded(super().op(kind, *inputs, **attributes))
        if kind not in _WEIGHTED:
            return super().op(kind, *inputs, **attributes)
        x, second, *bias = self.rounded(inputs[0]), *inputs[1:]
        block = nullcontext()
        if isinstance(second, str):
            second = self.rounded(second)
        else:
            axis = {"ConvTranspose": None, "MatMul": 1}.get(kind, 0) if self.one_in(2) else None
            self.nodes.append(node := self._quantizer(self._constant(second), second, axis))
            block = self.spelled_out(kind, x, node.output[0], *bias, **attributes)
        with block:
            return super().op(kind, x, second, *bias, **attributes)

    def rounded(self, x):
        if x in self._rounded:
            return x
        axis = 1 if x not in self.inputs and self.one_in(8) else None
        node = self._quantizer(x, np.abs(self.values[x]).max(axis=0) * 0.8, axis)
        self.nodes.append(node)
        self.values[result := node.output[0]] = self.values[x]
        self._rounded.add(result)
        return result

    def _quantizer(self, source, values, axis):
        """A node whose grid spans `values`, with a scale for each place along any `axis`."""
        others = tuple(n for n in range(values.ndim) if n != axis)
        reach = np.abs(values).max(others, keepdims=axis is not None).clip(1 / 64)
        kind = self.choice(*["Quant"] * 6, "BipolarQuant", "FloatQuant")
        mode, is_weights = self.choice(*_MODES), source in self.constants
        largest, settings, attributes = 2, [], {}
        if kind == "Quant":
            bits, signed = self.choice(4, 8, 2, 3, 5, 6, 1), int(is_weights or not self.one_in(3))
            largest = 2 ** (bits - signed)
            settings = [float(self.number(0, min(3, largest - 1)) * self.one_in(4)), float(bits)]
            attributes = {"signed": signed, "narrow": int(bits > 1 and self.one_in(2))}
            attributes["rounding_mode"] = mode
        elif kind == "FloatQuant":
            *_, largest = settings = [*map(float, self.choice(*_MINIFLOATS))]
            attributes = {"has_inf": 0, "has_nan": 0, "has_subnormal": 1, "saturation": 1}
            attributes["rounding_mode"] = "ROUND"
        scale = reach / largest
        scale = np.exp2(np.rint(np.log2(scale))) if self.binary else scale
        inputs = [source, *map(self._constant, (np.float32(scale), *settings))]
        name = f"{kind.lower()}{len(self.nodes)}"
        return helper.make_node(kind, inputs, [f"{name}_0"], name, domain=QONNX, **attributes)

    def model(self, nodes, inputs, outputs):
        model = super().model(nodes, inputs, outputs)
        model.opset_import.append(helper.make_opsetid(QONNX, 1))
        return model


def function(d):
    return d.op(d.choice("Relu", "Neg", "Abs", "Sigmoid", "Tanh"), d.within(d.take(), 8))


def binary(d):
    x = d.take()
    return d.op(d.choice("Add", "Sub", "Mul"), x, d.rounded(d.partner(x)))


def pool(d):
    x = d.take(4)
    kernel = [min(size, d.choice(2, 2, 1, 3, 4)) for size in d.shape(x)[2:]]
    if math.prod(kernel) == 1:
        return d.op("GlobalAveragePool", x)
    strides = d.choice(kernel, [1, 1])
    return d.op(d.choice("MaxPool", "AveragePool"), x, kernel_shape=kernel, strides=strides)


LAYERS = [
    *[weighted.dense, weighted.conv, weighted.conv] * 3,
    *[pool, binary, function] * 2,
    *(weighted.perceptron, weighted.residual, weighted.batch_norm),
    *(weighted.conv_transpose, weighted.matmul),
    *(moves.transpose, moves.cut, moves.concat, moves.pad, moves.blocks),
]
