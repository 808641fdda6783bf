"""Programs of pointwise and depthwise convolutions in turn."""

import numpy as np

from hwgen.graph.rounding import Rounding
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.range import Range

SAME = {"padding": (1, 1)}


def mobile(shape, channels, windows, kernel=(3, 3), tapped=None):
    """Its layers have other clamps, zero points and padding values than their neighbours."""
    builder, random = ProgramBuilder(), np.random.default_rng(2)
    values = [builder.input("x", shape, Range(-128, 127))]

    def add(name, weights, low, **window):
        bias = random.integers(-3000, 3000, len(weights))
        sums = builder.conv(values[-1], weights, bias, name=name, **window)
        multiplier = random.integers(1 << 30, 1 << 31, len(weights))
        ends = {"zero_point": low + 120, "low": low, "high": low + 255}
        rule = {"multiplier": multiplier, "shift": 38, "rounding": Rounding.TWICE}
        values.append(builder.rescale(sums, name=name, **rule, **ends))

    for n, size in enumerate(channels):
        weights = random.integers(-127, 128, (size, 1, 1, values[-1].shape[2]))
        add(f"pw{n}", weights, -128 if n == len(windows) else (0, -100)[n % 2])
        for window in windows[n : n + 1]:
            weights = random.integers(-127, 128, (size, *kernel, 1))
            add(f"dw{n}", weights, (-90, -128)[n % 2], groups=size, fill=7 + n, **window)
    return builder.finish(*values[tapped : tapped + 1] if tapped else (), values[-1])
