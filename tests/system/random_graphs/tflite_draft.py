"""A TFLite model that grows by Hypothesis's choices, from the kernels that its runtime has."""

import math

import numpy as np

from tests.frontends.tflite.layers import Net
from tests.system.random_graphs.draft import MOST_VALUES, Choices

SAMPLES = 12


class _Net(Net):
    """Now and then with a grid that is far too fine or coarse, or is a power of two."""

    def grid(self, reach=4.0):
        if self.dtype == "float32":
            return None
        scale, zero_point = super().grid(reach * self.random.choice([1, 1, 1, 1, 0.3, 5]))
        if self.random.random() < 0.2:
            scale = 2.0 ** round(math.log2(scale))
        if self.dtype != "int16" and self.random.random() < 0.3:
            zero_point = np.iinfo(self.dtype).min + int(self.random.choice([0, 0, 128, 255]))
        return scale, zero_point


class TfliteDraft(Choices):
    """Values are the numbers of the tensors in `net`."""

    def __init__(self, draw):
        super().__init__(draw)
        self.dtype = self.choice("int8", "int8", "int8", "uint8", "int16", "float32")
        self.net = _Net(self.dtype, self.number(0, 2**16 - 1))

    def shape(self, x):
        return self.net.shapes[x]

    def inner_axis(self, x):
        return self.number(1, len(self.shape(x)) - 1)

    def take(self, rank=None, most=MOST_VALUES):
        """An earlier result, cut down to `most` values and brought to `rank`."""
        if not self.results:
            self.results.append(self.source(self.new_shape(rank or self.number(2, 4), most)))
        x = self.earlier(self.results)
        while math.prod(shape := self.shape(x)) > most:
            kept = [*shape]
            kept[shape.index(max(shape))] = (max(shape) + 1) // 2
            x = self.moved("STRIDED_SLICE", x, kept, [0] * len(kept), kept, [1] * len(kept))
        if rank and len(shape) != rank:
            x = self.net.reshape(x, 1, *self.factors(math.prod(shape), rank - 1))
        return x

    def source(self, shape):
        """An input, which converters often leave in float."""
        if self.dtype != "float32" and self.one_in(8):
            return self.net.requantize(self.net.input(shape, "float32"), self.net.grid())
        return self.net.source(*shape)

    def moved(self, kind, x, shape, *constants, table=None, **fields):
        """An operator that keeps the grid of `x`."""
        table = table or ("StridedSliceOptions" if kind == "STRIDED_SLICE" else None)
        inputs = [x, *map(self.net.constant, constants)]
        return self.net.op(kind, inputs, shape, self.net.grids[x], table, **fields)

    def on_grid_of(self, x, other):
        same = self.net.grids[x] == self.net.grids[other]
        return other if same else self.net.requantize(other, self.net.grids[x])

    def partner(self, x):
        """What broadcasts against `x`: another branch, a new input or a constant."""
        shape = self.shape(x)
        if (fitting := [y for y in self.results if self.shape(y) == shape]) and self.one_in(2):
            return self.earlier(fitting)
        if self.one_in(2):
            return self.source(self.narrower(shape))
        return self.net.values(self.narrower(shape)[self.number(0, len(shape) - 1) :], 2)

    def finish(self, outputs):
        """The file's bytes, and samples for each input."""
        net, feeds = self.net, {}
        if net.dtypes[outputs[0]] == self.dtype != "float32" and self.one_in(8):
            outputs[0] = net.op("DEQUANTIZE", outputs[:1], self.shape(outputs[0]), dtype="float32")
        for index in net.graph.inputs:
            shape, dtype = (SAMPLES, *self.shape(index)), net.dtypes[index]
            samples = self.random.uniform(-4, 4, shape)
            if dtype != "float32":
                limits = np.iinfo(dtype)
                samples = self.random.integers(limits.min, limits.max + 1, shape)
                samples[-2:] = self.random.choice([limits.min, limits.max], samples[-2:].shape)
            feeds[net.graph.tensors[index].name] = samples.astype(dtype)
        return net.finish(*outputs), feeds
