"""A small residual network, whose layers have whole blocks of weights and short ones."""

import numpy as np

from tests.models import OnnxModel

SAMPLES = np.random.default_rng(1).standard_normal((48, 3, 5, 5)).astype(np.float32)


def residual_net(folder):
    model = OnnxModel({"x": (1, 3, 5, 5)})
    first = model.op("Relu", model.conv("x", 3, 6, (3, 3), name="first", pads=[1] * 4))
    apart = model.conv(first, 6, 6, (3, 3), name="apart", group=6, pads=[1] * 4)
    mixed = model.conv(apart, 6, 6, (3, 3), name="mixed", pads=[1] * 4)
    joined = model.op("Relu", model.op("Add", first, mixed))
    pooled = model.op("MaxPool", joined, kernel_shape=[2, 2], strides=[2, 2])
    hidden = model.op("Relu", model.dense(model.op("Flatten", pooled), 24, 40, name="hidden"))
    return model.save(folder, model.dense(hidden, 40, 5, name="last"))
