"""Each layer gives what Keras computes."""

import keras
import numpy as np
import pytest
from keras import layers as L
from keras import ops

import hwgen
from hwgen.frontends.keras.arithmetic import ACTIVATIONS
from tests.frontends.keras.models import assert_like_keras, chain, predicted, randomized, samples

FIRST = {"data_format": "channels_first"}
MAP, SEQUENCE = (7, 6, 4), (5, 4)


def branches(shape, *functions):
    x = keras.Input(shape)
    return randomized(keras.Model(x, keras.tree.flatten([function(x) for function in functions])))


CASES = {
    "dots and thresholds": lambda: branches(
        SEQUENCE,
        lambda x: L.Dot((2, 2))([x, L.Dense(4)(x)]),
        lambda x: L.Dot(1, normalize=True)([x, L.Dense(3)(x)]),
        lambda x: L.Dot(-1)([x[:, 0], x[:, 1]]),
        L.ReLU(1.5, threshold=0.3),
        L.TimeDistributed(L.BatchNormalization(1)),
        L.GRU(2, recurrent_activation="hard_sigmoid"),
    ),
    "convolutions": lambda: branches(
        MAP,
        L.Conv2D(3, (3, 2), strides=2, padding="same", activation="relu"),
        L.Conv2D(4, 2, dilation_rate=2, groups=2, padding="same", use_bias=False),
        L.Conv2D(2, 3, **FIRST),
        L.DepthwiseConv2D(3, depth_multiplier=2, padding="same"),
        L.SeparableConv2D(3, 2, strides=2, depth_multiplier=2),
        L.Conv2DTranspose(2, 3, strides=2, padding="same"),
        L.Conv2DTranspose(2, (4, 1), strides=2, padding="same"),
        L.Conv2DTranspose(2, (3, 2), strides=3),
    ),
    "volume": lambda: branches((3, 4, 4, 2), L.Conv3D(2, 2), L.GlobalMaxPooling3D()),
    "pools and moves": lambda: branches(
        MAP,
        L.MaxPooling2D(3, 2, "same"),
        L.AveragePooling2D(2),
        L.AveragePooling2D(3, 1, "same"),
        L.GlobalAveragePooling2D(keepdims=True),
        L.GlobalMaxPooling2D(**FIRST),
        L.Flatten(**FIRST),
        L.Reshape((-1, 8)),
        L.Permute((2, 3, 1)),
        L.ZeroPadding2D(((1, 0), (2, 3))),
        L.Cropping2D(((1, 0), (2, 1)), **FIRST),
        L.UpSampling2D((2, 3)),
        L.UpSampling2D(interpolation="bilinear"),
        L.Dropout(0.5),
    ),
    "sequences": lambda: branches(
        SEQUENCE,
        L.Conv1D(3, 3, padding="causal", dilation_rate=2),
        L.SeparableConv1D(3, 2),
        L.DepthwiseConv1D(2),
        L.Conv1DTranspose(2, 3, strides=2),
        L.MaxPooling1D(),
        L.GlobalAveragePooling1D(),
        L.UpSampling1D(3),
        L.ZeroPadding1D((1, 2)),
        L.Cropping1D((0, 2)),
        L.TimeDistributed(L.Dense(3, "tanh")),
        L.EinsumDense("abc,cd->abd", (5, 3), bias_axes="d"),
        lambda x: L.RepeatVector(3)(L.Flatten()(x)),
        lambda x: L.MultiHeadAttention(2, 3, 2)(x, x[:, 1:]),
        lambda x: L.MultiHeadAttention(2, 2)(query=x, value=x, use_causal_mask=True),
    ),
    "activations": lambda: branches(
        SEQUENCE,
        *(lambda x, name=name: L.Activation(name)(x * 3.0) for name in ACTIVATIONS),
        L.ReLU(0.7, 0.1),
        L.ReLU(0.5),
        L.LeakyReLU(0.1),
        L.ELU(0.5),
        L.PReLU(shared_axes=[1]),
        L.Softmax(1),
        keras.activations.relu,
    ),
    "norms": lambda: branches(
        MAP,
        L.BatchNormalization(),
        L.BatchNormalization(2, center=False, scale=False),
        L.LayerNormalization(),
        L.LayerNormalization((2, 3), center=False, scale=False),
        L.RMSNormalization(),
        L.UnitNormalization(),
        L.Rescaling(0.5, -1),
        L.Normalization(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1]),
    ),
    "merges": lambda: branches(
        SEQUENCE,
        *(
            lambda x, kind=kind: kind()([x, ops.tanh(x), L.Dense(4)(x)])
            for kind in (L.Add, L.Multiply, L.Average, L.Maximum, L.Minimum, L.Concatenate)
        ),
        lambda x: L.Subtract()([x, ops.mean(x, 1)]),
        lambda x: (2 - x) / (ops.absolute(x) + 1),
        lambda x: ops.squeeze(ops.expand_dims(x[..., 1::2], 1), 1)[:, -1],
        lambda x: ops.reshape(ops.transpose(x, (0, 2, 1)), (-1, 20)),
    ),
    "recurrent": lambda: branches(
        SEQUENCE,
        L.SimpleRNN(3, activation="relu", use_bias=False),
        L.GRU(3, return_sequences=True, go_backwards=True),
        L.GRU(3, reset_after=False),
        L.LSTM(3, return_sequences=True, return_state=True),
        L.RNN(L.LSTMCell(2)),
        L.Bidirectional(L.LSTM(2, return_sequences=True)),
        L.Bidirectional(L.GRU(2, return_state=True), "ave"),
        lambda x: L.LSTM(4)(x, initial_state=[x[:, 0], x[:, 1]]),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_layers_from_a_file_give_the_results_of_keras(name, tmp_path):
    model = CASES[name]()
    model.save(tmp_path / "model.keras")
    assert_like_keras(model, tmp_path / "model.keras")


def test_an_embedding_reads_tokens():
    tokens = keras.Input((5,), dtype="int32")
    model = randomized(keras.Model(tokens, L.Embedding(9, 3)(tokens)))
    assert_like_keras(model, x=np.arange(10, dtype=np.int32).reshape(2, 5) % 9)


def test_an_embedding_drops_the_fraction_of_a_computed_index():
    x = keras.Input((4,))
    model = randomized(keras.Model(x, L.Embedding(9, 3)(L.Rescaling(0.35)(x))))
    data = np.arange(1, 17, dtype=np.float32).reshape(4, 4)
    (ours,) = hwgen.run_float(model, data).outputs.values()
    np.testing.assert_allclose(ours, keras.ops.convert_to_numpy(model(data)), atol=1e-6)


def test_moved_tokens_of_a_float_input_keep_every_row():
    x = keras.Input((2, 2))
    model = randomized(keras.Model(x, L.Embedding(9, 3)(L.Flatten()(x))))
    data = np.arange(36, dtype=np.float32).reshape(9, 2, 2) % 9
    (ours,) = hwgen.run(model, data, calibrate=data % 4).outputs.values()
    wanted = keras.ops.convert_to_numpy(model(data))
    np.testing.assert_allclose(ours, wanted, atol=0.02 * np.abs(wanted).max())


def test_a_stateful_layer_carries_its_state_from_sample_to_sample():
    x = keras.Input((2, 3), batch_size=1)
    model = randomized(keras.Model(x, L.LSTM(2, stateful=True)(L.GRU(2, return_sequences=True)(x))))
    data = samples(model)
    (ours,) = hwgen.run_float(model, data).outputs.values()
    wanted = [predicted(model, frame[None])[0][0] for frame in data]
    np.testing.assert_allclose(ours, wanted, atol=1e-5)


def test_names_and_the_order_of_channels_are_kept():
    inner = chain((4, 4, 3), L.Conv2D(2, 1, name="mix"))
    inner.name = "block"
    x, shared = keras.Input((6, 6, 2), name="image"), L.Dense(2, "relu", name="node_a")
    y = L.BatchNormalization()(L.Conv2D(3, 3, name="dense_2")(x))
    y = L.Dense(2, name="dense")(shared(shared(L.GlobalMaxPooling2D(name="pool")(inner(y)))))
    model = randomized(keras.Model(x, {"scores": y}))
    assert list(assert_like_keras(model)) == ["scores"]
    graph = hwgen.load(model)
    assert [(name, graph.tensors[name].shape) for name in graph.inputs] == [("image", (1, 6, 6, 2))]
    weighted = [node.name for node in graph.nodes if node.operator in ("conv", "dense")]
    assert weighted == ["dense_2", "block.mix", "node_a", "node_a_2", "dense"]
    assert "transpose" not in {node.operator for node in graph.nodes}


def test_all_that_is_in_the_way_is_named_and_can_be_cut_off():
    model = chain(
        (4, 4, 2),
        L.Conv2D(2, 1, name="start"),
        L.ReLU(threshold=1, negative_slope=0.1, name="late"),
        L.GroupNormalization(1, name="groups"),
    )
    with pytest.raises(hwgen.InputError, match=r"(?s)GroupNorm.*'groups'.*'late'.*threshold"):
        hwgen.load(model)
    assert hwgen.load(model, outputs=["start"]).outputs == ("start",)


def test_a_setting_past_64_bits_is_refused():
    with pytest.raises(hwgen.InputError, match="passes 64 bits"):
        hwgen.load(branches(SEQUENCE, lambda x: x[:, : 1 << 70]))


def test_masks_and_classes_of_the_user_are_refused():
    class Dense(L.Dense):
        def call(self, x):
            return 2 * super().call(x)

    masked = keras.Sequential([keras.Input((3,)), L.Embedding(5, 2, mask_zero=True), L.LSTM(2)])
    for model, cause in (
        (chain((3,), Dense(2)), r"test_layers\.Dense is an unsupported"),
        (masked, "mask_zero"),
        (keras.Sequential([L.Dense(2)]), r"keras\.Input"),
    ):
        with pytest.raises(hwgen.InputError, match=cause):
            hwgen.load(model)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: L.Softmax()(x, mask=np.tri(5, 4, dtype=bool)[None]), "a mask"),
        (lambda x: L.GRU(2)(x, None, ops.ones((1, 5), "bool")), "a mask"),
        (lambda x: L.MultiHeadAttention(1, 2)(x, x, value_mask=ops.ones((1, 5), "bool")), "a mask"),
        (lambda x: ops.max(x, 1, initial=1.0), "initial value"),
    ],
)
def test_an_argument_that_changes_results_is_never_ignored(function, cause):
    with pytest.raises(hwgen.InputError, match=cause):
        hwgen.load(branches(SEQUENCE, function))


def test_a_quantized_layer_inside_another_is_refused():
    attention = L.MultiHeadAttention(1, 2)
    model = branches(SEQUENCE, lambda x: attention(x, x))
    attention.query_dense.quantize("int8")
    with pytest.raises(hwgen.InputError, match="quantized it to int8"):
        hwgen.load(model)


def test_named_arguments_may_come_in_any_order():
    model = branches(
        SEQUENCE,
        lambda x: L.GRU(4)(initial_state=[x[:, 0]], sequences=x),
        lambda x: L.MultiHeadAttention(1, 2)(value=x[:, :2], query=x),
    )
    assert_like_keras(model)


def test_augmentations_do_nothing_as_in_a_prediction():
    model = chain(MAP, L.RandomFlip(), L.RandomZoom(0.2), L.Dense(2))
    (ours,) = hwgen.run_float(model, x := samples(model)).outputs.values()
    np.testing.assert_allclose(ours, model.predict(x, verbose=0), atol=1e-5)
    with pytest.raises(hwgen.InputError, match="training=True"):
        hwgen.load(branches(MAP, lambda x: L.Dropout(0.5)(x, training=True)))


def test_two_calls_cannot_share_the_state_of_a_layer():
    x, layer = keras.Input((2, 3), batch_size=1), L.GRU(3, stateful=True, return_sequences=True)
    with pytest.raises(hwgen.InputError, match="stateful and is called twice"):
        hwgen.load(keras.Model(x, layer(layer(x))))


def test_constants_and_layers_may_stand_for_tensors_and_activations():
    x, table = keras.Input(SEQUENCE, batch_size=1), ops.reshape(ops.arange(20.0) / 20, (1, 5, 4))
    results = [
        L.Add()([x, table]),
        L.Dot(1)([x, table]),
        L.GRU(4)(x, initial_state=table[:, 1]),
        L.Dense(3, L.LeakyReLU(0.1))(x),
        L.Activation(L.ReLU(0.5))(x),
    ]
    model = randomized(keras.Model(x, results))
    assert_like_keras(model, x=samples(model, 1))


def test_dictionaries_name_the_ports_and_reach_a_nested_model_by_name():
    z, a, first, second = (keras.Input((3,), name=name) for name in ("z", "a", "i", "j"))
    result = keras.Model([z, a], z - 2 * a)({"z": first, "a": second})
    model = keras.Model({"u": first, "t": second}, {"y": [result, first + 1]})
    u, t = np.eye(3, dtype=np.float32), np.ones((3, 3), np.float32)
    found = hwgen.run_float(model, {"u": u, "t": t}).outputs
    np.testing.assert_equal(found, {"y.0": u - 2 * t, "y.1": u + 1})


def test_text_and_a_mask_for_a_nested_model_are_refused():
    text, inner = keras.Input((1,), dtype="string", name="text"), chain(SEQUENCE, L.GRU(2))
    with pytest.raises(hwgen.InputError, match="'text' holds text"):
        hwgen.load(keras.Model(text, L.Identity()(text)))
    with pytest.raises(hwgen.InputError, match="a mask"):
        hwgen.load(branches(SEQUENCE, lambda x: inner(x, mask=ops.ones((1, 5), "bool"))))
