"""As `seeds`, for Keras."""

import os
import tempfile
from functools import cache
from pathlib import Path


@cache
def _models():
    os.environ.setdefault("KERAS_BACKEND", "torch")
    import keras
    from hgq import layers as Q
    from keras import layers as L

    from tests.frontends.keras.models import chain, randomized

    def branched(shape, function):
        x = keras.Input(shape)
        return randomized(keras.Model(x, function(x)))

    keras.utils.set_random_seed(0)
    picture, steps = (4, 5, 2), (3, 2)
    return {
        "cnn": chain(picture, L.Conv2D(2, 2, activation="relu"), L.MaxPooling2D(), L.Flatten()),
        "norms": chain(steps, L.BatchNormalization(), L.LayerNormalization(), L.Dense(2)),
        "separable": chain(picture, L.ZeroPadding2D(), L.SeparableConv2D(2, 2), L.ReLU(6)),
        "upwards": chain(picture, L.Cropping2D(1), L.UpSampling2D(), L.Conv2DTranspose(1, 2)),
        "moves": chain(steps, L.Permute((2, 1)), L.Reshape((6,)), L.RepeatVector(2), L.Softmax()),
        "scaled": chain(steps, L.Rescaling(0.5, 1), L.LeakyReLU(), L.AveragePooling1D(2)),
        "lstm": chain((2, 2), L.LSTM(2)),
        "gru": chain((2, 2), L.Bidirectional(L.GRU(1, return_sequences=True))),
        "merged": branched(steps, lambda x: L.Concatenate()([L.Add()([x, L.PReLU()(x)]), x])),
        "sliced": branched(steps, lambda x: keras.ops.mean(x[:, 1:] * 2.0, 1)),
        "attention": branched(steps, lambda x: L.MultiHeadAttention(1, 2)(x, x)),
        "hgq": keras.Sequential([keras.Input((3,)), Q.QDense(2, "relu")]),
    }


def _saved(suffix, *left_out):
    with tempfile.TemporaryDirectory() as folder:
        path, seeds = Path(folder, f"model{suffix}"), {}
        for name, model in _models().items():
            if name not in left_out:
                model.save(path)
                seeds[name] = path.read_bytes()
    return seeds


def archives():
    return _saved(".keras")


def hdf5():
    return _saved(".h5", "sliced", "hgq")  # Keras cannot load these from such a file
