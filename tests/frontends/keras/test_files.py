"""Keras files as users save them, all the way to RTL."""

import json
import warnings
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
from keras import layers as L

import hwgen
from tests.cli.conftest import cli  # noqa: F401
from tests.frontends.keras.models import assert_like_keras, chain, predicted, samples

STORED = Path(__file__).parent / "keras_2"


def cnn(size=6):
    layers = L.Conv2D(3, 3, activation="relu"), L.BatchNormalization(), L.MaxPooling2D()
    return chain((size, size, 2), *layers, L.GlobalAveragePooling2D(), L.Dense(3, name="y"))


def lstm():
    return chain((3, 2), L.LSTM(2), L.Dense(3, name="y"))


@pytest.mark.parametrize(("make", "name"), [(cnn, "cnn.keras"), (lstm, "lstm.h5")])
def test_a_file_becomes_exact_rtl_in_one_command(make, name, tmp_path, cli):  # noqa: F811
    model = make()
    x, out, saved = samples(model, 32), tmp_path / "design", tmp_path / "y.npz"
    model.save(tmp_path / name)
    np.save(tmp_path / "x.npy", x)
    assert cli(f"build {name} --data x.npy -o design --save y.npz").status == 0
    assert json.loads((out / "report.json").read_text())["sim"]["mismatches"] == 0
    (wanted,) = predicted(model, x)
    assert abs(np.load(saved)["y"] - wanted).max() < 0.03 * np.ptp(wanted)


def test_open_axes_and_a_suffix_in_capitals(tmp_path):
    model = cnn(None)
    model.save(tmp_path / "a.keras")
    x = np.random.default_rng(0).normal(size=(2, 8, 6, 2)).astype(np.float32)
    assert_like_keras(model, (tmp_path / "a.keras").rename(tmp_path / "A.KERAS"), x)


def test_a_file_of_keras_2_keeps_its_meaning(tmp_path):
    layers = L.DepthwiseConv1D(2), L.GRU(2)
    model, path = chain((4, 2), *layers), tmp_path / "old.hdf5"
    keras.Sequential([keras.Input((4, 2)), *layers, L.Activation("hard_sigmoid")]).save(path)
    with h5py.File(path, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        config["config"]["layers"][1]["config"]["groups"] = 1
        config["config"]["layers"][2]["config"]["time_major"] = False
        file.attrs.update(model_config=json.dumps(config), keras_version="2.12.0")
    x, before = samples(model), path.read_bytes()
    (ours,) = hwgen.run_float(path, x).outputs.values()
    np.testing.assert_allclose(ours, 0.2 * predicted(model, x)[0] + 0.5, atol=1e-5)
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["code.keras", "code.h5"])
def test_stored_code_is_refused_even_where_keras_would_run_it(name, tmp_path, monkeypatch):
    chain((3,), L.Lambda(lambda x: x + 1, name="mine")).save(tmp_path / name)
    monkeypatch.setattr(keras.saving, "load_model", lambda *_, **__: pytest.fail("loaded"))
    with pytest.raises(hwgen.InputError, match=r"'mine', a Lambda.*runs no code"):
        hwgen.load(tmp_path / name)


@pytest.mark.parametrize("module", ["keras.layers", "keras.src.ops.numpy", "hgq.layers"])
def test_a_layer_that_opens_files_is_refused_under_any_module(module, tmp_path):
    chain((3,), L.Dense(2)).save(path := tmp_path / "a.h5")
    with h5py.File(path, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        disguise = {"registered_name": "hgq>QDense"} if "hgq" in module else {}
        config["config"]["layers"][1] |= {"class_name": "TFSMLayer", "module": module, **disguise}
        file.attrs["model_config"] = json.dumps(config)
    with pytest.raises(hwgen.InputError, match=r"a TFSMLayer.*runs no code"):
        hwgen.load(path)


def test_weights_alone_and_damage_are_named(tmp_path):
    model = lstm()
    model.save_weights(tmp_path / "a.weights.h5")
    with pytest.raises(hwgen.InputError, match="weights, but no layers"):
        hwgen.load(tmp_path / "a.weights.h5")
    model.save(path := tmp_path / "a.h5")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(hwgen.InputError, match="is damaged"):
        hwgen.load(path)


def test_no_axis_is_lost_in_an_h5_file(tmp_path):
    limit = keras.constraints.MaxNorm(axis=[0, 1])
    model = chain((3, 4), L.Conv1D(2, 1, kernel_constraint=limit), L.Softmax((1,)))
    model.save(path := tmp_path / "a.h5")
    assert_like_keras(model, path)
    chain((3, 4), L.UnitNormalization([1, 2], name="norm")).save(path)
    with pytest.raises(hwgen.InputError, match="'norm' runs over several axes"):
        hwgen.load(path)


def test_weights_that_the_file_cannot_hold_are_never_made(tmp_path):
    lstm().save(path := tmp_path / "model.h5")
    with h5py.File(path, "r+") as file:
        file.attrs["model_config"] = file.attrs["model_config"].replace(
            '"units": 2', '"units": 999'
        )
    with pytest.raises(hwgen.InputError, match=r"shape \(999, 3996\), more than it holds"):
        hwgen.load(path)


def test_a_nested_model_may_have_a_loss_of_the_user(tmp_path):
    inner, x = chain((3,), L.Dense(4)), keras.Input((3,))
    inner.compile("adam", lambda wanted, got: wanted - got)
    model = keras.Model(x, L.Dense(2)(inner(x)))
    with warnings.catch_warnings(action="ignore"):
        model.save(tmp_path / "a.keras")
    assert_like_keras(model, tmp_path / "a.keras")


@pytest.mark.parametrize("first", [L.Rescaling(1 / 255), L.Flatten()])
def test_an_integer_input_becomes_float_where_keras_computes(first):
    model = keras.Sequential([keras.Input((3, 2), dtype="uint8"), first, L.Dense(2)])
    x = np.random.default_rng(0).integers(256, size=(16, 3, 2), dtype=np.uint8)
    (wanted,) = assert_like_keras(model, x=x).values()
    (ours,) = hwgen.run(model, x, calibrate=x).outputs.values()
    assert abs(ours - wanted).max() < 0.02 * np.ptp(wanted)


@pytest.mark.parametrize("name", ["tagger.h5", "tagger.keras"])
def test_files_that_keras_2_wrote_give_its_results(name):
    with np.load(STORED / "tagger.npz") as arrays:
        data = {key: arrays[key] for key in ("tracks", "hits")}
        (ours,) = hwgen.run_float(STORED / name, data).outputs.values()
        np.testing.assert_allclose(ours, arrays["y"], rtol=1e-4, atol=1e-5)
