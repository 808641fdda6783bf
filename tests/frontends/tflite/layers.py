"""Layers with random constants, on grids that keep most results away from the limits."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.frontends.tflite.writer import NONE, SAME, Writer

TYPES = ("int8", "uint8", "int16")


class Net(Writer):
    """A model whose activations have one type, and real values from about -4 to 4."""

    def __init__(self, dtype="int8", seed=0):
        super().__init__()
        self.dtype, self.random = dtype, np.random.default_rng(seed)

    def grid(self, reach=4.0):
        if self.dtype == "float32":
            return None
        scale = float(np.float32(self.random.uniform(0.7, 1.4) * reach / 128))
        if self.dtype == "int16":
            return scale / 256, 0
        return scale, int(self.random.integers(5, 30)) + (100 if self.dtype == "uint8" else 0)

    def source(self, *shape):
        return self.input(shape, self.dtype, self.grid())

    def values(self, shape, reach=4.0):
        if self.dtype == "float32":
            return self.constant(self.random.normal(size=shape), "float32")
        limits = np.iinfo(self.dtype)
        codes = self.random.integers(limits.min, limits.max + 1, shape)
        return self.constant(codes, self.dtype, self.grid(reach))

    def parameters(self, x, shape, axis, per_channel=True, bias="usual"):
        """Weights, and a bias of the given type."""
        channels, random = shape[axis], self.random
        gain = np.sqrt(channels / np.prod(shape))
        if self.dtype == "float32":
            arrays = random.normal(size=shape) * gain, random.normal(size=channels)
            return [self.constant(array, "float32") for array in arrays]
        count = channels if per_channel and self.dtype != "uint8" else 1
        scale = (random.uniform(0.5, 1.5, count) * gain / 100).astype(np.float32)
        codes = random.integers(-127, 128, shape)
        if self.dtype == "uint8":
            weights = self.constant(codes + 128, "uint8", (scale, 121))
        else:
            weights = self.constant(codes, "int8", (scale, 0), axis)
        if bias is None:
            return [weights, -1]
        if bias == "usual":
            bias = "int64" if self.dtype == "int16" else "int32"
        scale = scale * self.grids[x][0]
        return [weights, self.constant(random.normal(size=channels) / scale, bias, (scale, 0))]

    def _window(self, x, kernel, stride, padding, dilation=(1, 1)):
        sizes = np.array(self.shapes[x][1:3])
        if padding != SAME:
            sizes -= (np.array(kernel) - 1) * dilation
        options = {"padding": padding, "strideH": stride[0], "strideW": stride[1]}
        return (1, *-(-sizes // stride)), options

    def conv(
        self, x, channels, kernel=(3, 3), stride=(1, 1), padding=SAME, *, dilation=(1, 1),
        activation=NONE, depthwise=False, groups=1, reach=4.0, name=None, **constants,
    ):  # fmt: skip
        shape, options = self._window(x, kernel, stride, padding, dilation)
        options |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
        options |= {"fusedActivationFunction": activation, "name": name}
        kind, table, depth = "CONV_2D", "Conv2DOptions", self.shapes[x][3]
        if depthwise:
            kind, table = "DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions"
            options["depthMultiplier"] = channels // depth
            inputs = self.parameters(x, (1, *kernel, channels), 3, **constants)
        else:
            inputs = self.parameters(x, (channels, *kernel, depth // groups), 0, **constants)
        return self.op(kind, [x, *inputs], (*shape, channels), self.grid(reach), table, **options)

    def dense(self, x, channels, *, activation=NONE, keep_axes=False, **constants):
        *rows, depth = self.shapes[x] if keep_axes else (1, int(np.prod(self.shapes[x])))
        inputs = [x, *self.parameters(x, (channels, depth), 0, **constants)]
        options = {"fusedActivationFunction": activation, "keepNumDims": keep_axes}
        shape, table = (*rows, channels), "FullyConnectedOptions"
        return self.op("FULLY_CONNECTED", inputs, shape, self.grid(), table, **options)

    def lstm(self, x, units):
        (_, steps, inputs), grid, is_float = self.shapes[x], self.grid(1), self.dtype == "float32"
        hidden = self.tensor((1, units), self.dtype, grid)
        cell = self.tensor((1, units), *(["float32"] if is_float else ["int16", (2.0**-11, 0)]))
        for index in hidden, cell:
            self.graph.tensors[index].isVariable = True
        ahead = [self.parameters(x, (units, inputs), 0, per_channel=False) for _ in range(4)]
        behind = [
            self.parameters(hidden, (units, units), 0, per_channel=False)[0] for _ in range(4)
        ]
        weights, biases = zip(*ahead, strict=True)
        operands = [x, *weights, *behind, -1, -1, -1, *biases, -1, -1, hidden, cell, -1, -1, -1, -1]
        options = {"fusedActivationFunction": schema.ActivationFunctionType.TANH, "cellClip": 0.7}
        kind, table = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTMOptions"
        return self.op(kind, operands, (1, steps, units), grid, table, **options)

    def pool(self, kind, x, kernel, stride, padding=SAME, activation=NONE, grid=None):
        shape, options = self._window(x, kernel, stride, padding)
        options |= {"filterHeight": kernel[0], "filterWidth": kernel[1]}
        options["fusedActivationFunction"] = activation
        shape, grid = (*shape, self.shapes[x][3]), grid or self.grids[x]
        return self.op(f"{kind}_POOL_2D", [x], shape, grid, "Pool2DOptions", **options)

    def mean(self, x, axes, keep=False, grid=None):
        shape = np.zeros(self.shapes[x]).sum(tuple(axes), keepdims=keep).shape
        inputs = [x, self.constant(axes)]
        return self.op("MEAN", inputs, shape, grid or self.grid(2), "ReducerOptions", keepDims=keep)

    def binary(self, kind, a, b, activation=NONE):
        shape, table = np.broadcast_shapes(self.shapes[a], self.shapes[b]), f"{kind.title()}Options"
        return self.op(kind, [a, b], shape, self.grid(7), table, fusedActivationFunction=activation)

    def reshape(self, x, *shape):
        return self.op("RESHAPE", [x, self.constant(shape)], shape, self.grids[x])

    def pad(self, x, amounts, code=None):
        shape = np.add(self.shapes[x], np.sum(amounts, axis=1))
        if code is None:
            return self.op("PAD", [x, self.constant(amounts)], shape, self.grids[x])
        inputs = [x, self.constant(amounts), self.constant([code], self.dtype, self.grids[x])]
        return self.op("PADV2", inputs, shape, self.grids[x])

    def resize(self, x, rows, columns, **options):
        inputs, shape = [x, self.constant([rows, columns])], (1, rows, columns, self.shapes[x][3])
        table = "ResizeNearestNeighborOptions"
        return self.op("RESIZE_NEAREST_NEIGHBOR", inputs, shape, self.grids[x], table, **options)

    def requantize(self, x, grid, dtype=None):
        return self.op("QUANTIZE", [x], self.shapes[x], grid, dtype=dtype or self.dtype)

    def concat(self, parts, axis, grid=None):
        shape = np.concatenate([np.zeros(self.shapes[part]) for part in parts], axis).shape
        grid = grid or self.grids[parts[0]]
        return self.op("CONCATENATION", parts, shape, grid, "ConcatenationOptions", axis=axis)
