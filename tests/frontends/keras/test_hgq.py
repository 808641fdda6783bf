"""HGQ2 models give the very numbers that Keras does."""

import runpy
import shutil
import subprocess

import keras
import numpy as np
import pytest
from hgq import layers as Q
from hgq.config import QuantizerConfig, QuantizerConfigScope

import hwgen
from tests.frontends.keras.models import predicted, samples

ROUNDINGS = ("TRN", "TRN_ZERO", "RND", "RND_CONV", "RND_INF", "RND_MIN_INF", "RND_ZERO")


def with_widths(model, most=3):
    """Widths of all kinds, also of no bits at all, and so narrow that values overflow."""
    random = np.random.default_rng(0)
    limits = {"k": (0, 1), "i": (-1, 2), "f": (0, most), "b": (0, most + 1)}
    for weight in model.weights:
        if weight.name in limits:
            weight.assign(random.integers(*limits[weight.name], weight.shape, endpoint=True))
        elif weight.name in ("kernel", "bias", "moving_mean"):
            weight.assign(random.normal(0, 0.7, weight.shape))
    return model


def chain(shape, *layers, most=3):
    return with_widths(keras.Sequential([keras.Input(shape, name="x"), *layers]), most)


def assert_exact(model):
    x = 2 * samples(model, 64)
    for ours, wanted in zip(hwgen.run(model, x).outputs.values(), predicted(model, x), strict=True):
        np.testing.assert_array_equal(ours, wanted)
        assert len(np.unique(wanted)) > 3


@pytest.mark.parametrize("overflow", ["WRAP", "SAT", "SAT_SYM"])
def test_each_rounding_and_overflow(overflow):
    x, results = keras.Input((6,)), []
    hidden = Q.QDense(12)(x)
    for mode in ROUNDINGS:
        settings = QuantizerConfig("kif", "datalane", round_mode=mode, overflow_mode=overflow)
        results += [Q.Quantizer(settings)(y) for y in (hidden, keras.layers.ReLU(1.3)(hidden))]
    assert_exact(with_widths(keras.Model(x, results)))


def test_convolutions_norms_and_merges():
    x = keras.Input((6, 5, 2))
    y = Q.QMaxPooling2D(2)(Q.QConv2D(3, 3, padding="same", activation="relu")(x))
    y = keras.layers.Flatten()(Q.QAdd()([y, Q.QBatchNormalization()(y)]))
    y = Q.QEinsumDenseBatchnorm("bc,cd->bd", 9, bias_axes="d")(Q.QBatchNormDense(9, "relu")(y))
    assert_exact(with_widths(keras.Model(x, Q.QDense(6, enable_oq=True)(y))))


@pytest.mark.parametrize("goal", [{"interval": 1}, {"multipliers": 2}])
def test_a_file_becomes_rtl_that_equals_keras(goal, tmp_path):
    with QuantizerConfigScope(place="datalane", overflow_mode="SAT"):
        last = Q.QDense(4, name="y")
    model = chain((5,), Q.QDense(6, "relu"), Q.QDense(6, "relu"), last)
    model.save(tmp_path / "m.keras")
    x = 2 * samples(model, 64)
    result = hwgen.build(tmp_path / "m.keras", tmp_path / "design", data=x, **goal)
    np.testing.assert_array_equal(result.simulation.outputs["y"], predicted(model, x)[0])


def test_each_narrow_input_saves_cells(tmp_path):
    model, cells = chain((6,), Q.QDense(6), most=6), []
    widths = model.layers[0].iq.quantizer
    for fractions in ([8] * 6, [8, 8, 8, 1, 1, 1], [8, 1, 1, 1, 1, 1]):
        widths._f.assign([fractions])
        stages = hwgen.emit_rtl(model, tmp_path, interval=1)["design"]["stages"]
        cells.append(sum(stage["estimate"]["logic_cells"] for stage in stages))
    assert cells[0] > cells[1] > cells[2]


def test_other_formats_are_refused_by_name():
    layer = Q.QDense(
        2, iq_conf=QuantizerConfig("kif", "datalane", overflow_mode="WRAP_SM"), name="first"
    )
    with pytest.raises(hwgen.InputError, match=r"QDense 'first'.*WRAP_SM"):
        hwgen.load(keras.Sequential([keras.Input((3,)), layer]))


PACKING = """
#include <stdio.h>
#include "include/d.h"
int main(void) {
    float tensor[D_INPUT_VALUES];
    uint8_t frame[D_INPUT_BYTES];
    while (fread(tensor, sizeof tensor, 1, stdin)) {
        d_pack_input(tensor, frame);
        fwrite(frame, sizeof frame, 1, stdout);
    }
}
"""


@pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not on PATH")
@pytest.mark.parametrize(("rounding", "overflow"), [("RND", "WRAP"), ("RND_INF", "SAT")])
def test_the_c_header_and_the_driver_pack_each_value_at_its_own_width(rounding, overflow, tmp_path):
    settings = QuantizerConfig("kif", "datalane", round_mode=rounding, overflow_mode=overflow)
    model = chain((3, 2), keras.layers.Permute((2, 1)), Q.QDense(2, iq_conf=settings))
    x = np.round(64 * samples(model, 64)) / 32  # with many ties
    hwgen.emit_rtl(model, tmp_path, name="d", multipliers=1, bus="axi")
    (tmp_path / "main.c").write_text(PACKING)
    flags = "-std=c99 -Wall -Wextra -pedantic -Werror main.c -lm -o main"
    subprocess.run(["gcc", *flags.split()], cwd=tmp_path, check=True)
    codes = np.frombuffer(subprocess.check_output([tmp_path / "main"], input=x.tobytes()), np.int8)
    wanted = keras.ops.convert_to_numpy(model.layers[1].iq(x.swapaxes(1, 2))).ravel()
    step = np.gcd.reduce(np.abs(wanted * 1024).astype(int)) / 1024
    assert len(np.unique(codes)) > 8
    np.testing.assert_array_equal(codes * step, wanted)
    [port] = runpy.run_path(tmp_path / "bus/d_driver.py")["INPUTS"]
    np.testing.assert_array_equal(port.encode(x).ravel() * step, wanted)


@pytest.mark.parametrize("mode", ["TRN", "RND", "RND_CONV"])
def test_a_mean_of_three_keeps_its_ties(mode):
    settings = QuantizerConfig("kif", "datalane", round_mode=mode, overflow_mode="SAT")
    assert_exact(chain((9, 6), Q.QAveragePooling1D(3), Q.Quantizer(settings)))
