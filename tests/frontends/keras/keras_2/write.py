"""Wrote the files beside it. It runs in this folder, with tensorflow-cpu 2.15.1 and its Keras 2."""

import numpy as np
import tensorflow as tf

keras, L, random = tf.keras, tf.keras.layers, np.random.default_rng(0)
tracks = keras.Input((4, 2), name="tracks")
hits = keras.Input((3,), dtype="uint8", name="hits")
inner = keras.Sequential([L.Dense(2, input_shape=(3,)), L.BatchNormalization()])
start = L.ThresholdedReLU(0.1)(inner(tf.cast(hits, tf.float32) / 255.0))
x = L.SeparableConv1D(2, 2, activation="swish")(tracks)
x = L.LayerNormalization()(L.MultiHeadAttention(1, 2)(x, x) + x)
x = L.GRU(2, recurrent_activation="hard_sigmoid")(x, initial_state=start)
model = keras.Model([tracks, hits], L.Dense(2)(tf.concat([1.0 - x[:, :1], start], axis=1)))
model.set_weights([random.uniform(0.1, 1, each.shape) for each in model.weights])
data = {
    "tracks": random.normal(size=(4, 4, 2)).astype(np.float32),
    "hits": random.integers(256, size=(4, 3), dtype=np.uint8),
}
np.savez("tagger.npz", y=model(data), **data)
for name in "tagger.h5", "tagger.keras":
    model.save(name)
