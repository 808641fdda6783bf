"""Programs of pointwise and depthwise convolutions in turn."""

import numpy as np

from hwgen.graph.rounding import Rounding
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.range import Range

INT8 = Range(-128, 127)
SAME = {"padding": (1, 1)}


def add_layer(builder, source, name, weights, low, **window):
    """Its results are the 256 values from `low` up."""
    random = np.random.default_rng(list(name.encode()))
    bias = random.integers(-3000, 3000, len(weights))
    sums = builder.conv(source, weights, bias, name=name, **window)
    multiplier = random.integers(1 << 30, 1 << 31, len(weights))
    ends = {"zero_point": low + 120, "low": low, "high": low + 255}
    rule = {"multiplier": multiplier, "shift": 38, "rounding": Rounding.TWICE}
    return builder.rescale(sums, name=name, **rule, **ends)


def mobile(shape, channels, windows, kernel=(3, 3), tapped=None):
    """Its layers have other clamps, zero points and padding values than their neighbours."""
    builder, random = ProgramBuilder(), np.random.default_rng(2)
    values = [builder.input("x", shape, INT8)]
    for n, size in enumerate(channels):
        weights = random.integers(-127, 128, (size, 1, 1, values[-1].shape[2]))
        low = -128 if n == len(windows) else (0, -100)[n % 2]
        values.append(add_layer(builder, values[-1], f"pw{n}", weights, low))
        for window in windows[n : n + 1]:
            weights, low = random.integers(-127, 128, (size, *kernel, 1)), (-90, -128)[n % 2]
            own = {"groups": size, "fill": 7 + n, **window}
            values.append(add_layer(builder, values[-1], f"dw{n}", weights, low, **own))
    return builder.finish(*values[tapped : tapped + 1] if tapped else (), values[-1])
