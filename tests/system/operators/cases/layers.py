"""Weighted layers, pooling windows, clipping and changes of grid."""

from tests.system.operators.case import Case, Input

WINDOW = {"kernel_shape": [2, 3], "strides": [2, 1], "pads": [1, 1, 0, 1]}
FORMATS = [0.5, 0.25, 1.0, 0.5, 0.25], [-4.0, 0.0, 0.0, -8.0, -2.0], [3.0, 7.0, 0.0, 7.0, 1.0]
WRAPS = {"rounding": "half_away", "wraps": True}

CASES = [
    Case("conv", lambda m, x: m.conv(x, 3, 4, (3, 2), pads=[1, 0, 1, 1])),
    Case("conv", lambda m, x: m.conv(x, 3, 3, (2, 2), group=3), label="depthwise"),
    Case("dense", lambda m, x: m.dense(x, 7, 5), [Input((1, 7))]),
    Case("clip", lambda m, x: m.op("Clip", x, -1.0, 2.5)),
    Case(
        "requantize",
        lambda m, x: m.op("Concat", m.op("Sigmoid", x), m.op("Tanh", x), axis=1),
        steps=2,
    ),
    Case("fixed_point", lambda m, x: m.op("fixed_point", x, *FORMATS, **WRAPS), native=True),
    Case("round_to_step", lambda m, x: m.op("round_to_step", x, step=0.25), native=True),
    Case("max_pool", lambda m, x: m.op("MaxPool", x, **WINDOW)),
    Case("average_pool", lambda m, x: m.op("AveragePool", x, **WINDOW)),
]
