"""Small Keras models with random weights, and the comparison with Keras's own results."""

import keras
import numpy as np

import hwgen


def randomized(model):
    """Keras starts biases and statistics at 0 or 1, which would hide a mistake in them."""
    random = np.random.default_rng(0)
    for weight in model.weights:
        if "float" in weight.dtype:
            values = random.normal(0, 0.4, weight.shape)
            weight.assign(abs(values) + 0.5 if "variance" in weight.name else values)
    return model


def chain(shape, *layers):
    return randomized(keras.Sequential([keras.Input(shape, name="x"), *layers]))


def samples(model, count=4):
    shape = (count, *model.inputs[0].shape[1:])
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def predicted(model, x):
    return [keras.ops.convert_to_numpy(y) for y in keras.tree.flatten(model(x))]


def assert_like_keras(model, source=None, x=None):
    x = samples(model) if x is None else x
    ours = hwgen.run_float(source or model, x).outputs
    for got, wanted in zip(ours.values(), predicted(model, x), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=2e-5, strict=True)
    return ours
