"""`hwgen ops`, the page that it writes, and an operator from a user's file."""

import subprocess
import sys

import numpy as np
import pytest

import hwgen
from hwgen.cli import main
from hwgen.ops import OPERATORS
from tests import CHECKOUT

ROOT = CHECKOUT
EXAMPLE = ROOT / "examples" / "custom_operator.py"


def python(*arguments, cwd=None):
    """A process of its own, whose registries hold nothing from other tests."""
    done = subprocess.run(
        [sys.executable, "-X", "utf8", *arguments], cwd=cwd, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def ops(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["ops", *arguments])
    return stop.value.code, "".join(capsys.readouterr())


def test_the_page_is_up_to_date():
    page = (ROOT / "docs" / "operators.md").read_text(encoding="utf-8")
    assert page == python("-m", "hwgen", "ops", "--markdown"), "run: make pages"


def test_the_list_has_every_operator_and_both_formats(capsys):
    status, text = ops(capsys)
    assert status == 0
    assert {*OPERATORS, "MaxPool", "CONV_2D"} <= set(text.replace(",", " ").split())


@pytest.mark.parametrize("typed", ["hard_swish", "HardSwish", "HARD_SWISH", "hard-swish"])
def test_any_spelling_finds_an_operator(capsys, typed):
    status, text = ops(capsys, typed)
    assert status == 0
    assert OPERATORS["hard_swish"].summary in text
    assert "HardSwish is read from ONNX" in text
    assert "HARD_SWISH is read from TFLite" in text


def test_fixed_grids_are_shown(capsys):
    assert "u8-layer: 1/255, 0" in ops(capsys, "softmax")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sigmiod"], "nearest: sigmoid"),
        ([""], "lists them all"),
        (["add", "--markdown"], "either"),
    ],
)
def test_bad_requests_are_refused(capsys, arguments, message):
    status, text = ops(capsys, *arguments)
    assert status == 2
    assert message in text


def test_the_example_takes_an_operator_to_rtl(tmp_path):
    assert len(EXAMPLE.read_text(encoding="utf-8").splitlines()) < 40
    assert python(EXAMPLE, cwd=tmp_path) == "0 mismatches in 64 samples\n"
    # This process does not know the operator, and the emitted folder does not need it to.
    x = np.linspace(-2, 2, 64, dtype=np.float32).reshape(4, 16)
    result = hwgen.simulate(tmp_path / "build" / "snake", data=x, stalls=0.3)
    np.testing.assert_allclose(result.outputs["y"], x + np.sin(2 * x) ** 2 / 2, atol=0.06)


def test_the_example_is_a_plug_in():
    text = python("-m", "hwgen", "ops", "snake", "--plugin", EXAMPLE)
    assert "snake: Snake." in text
    assert "audio.Snake is read from ONNX" in text
