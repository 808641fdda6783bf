"""What the Python API takes beyond the command line."""

import numpy as np
import pytest
import torch

import hwgen
from examples.digits import DigitNet


def test_every_public_name_loads_and_survives_the_import_of_subpackages():
    loaded = [getattr(hwgen, name) for name in hwgen.__all__ for _ in range(2)]
    assert all(callable(entry) for entry in loaded)


def test_a_module_runs_on_tensors_and_keeps_its_layer_names():
    module, images = DigitNet().eval(), torch.rand(70, 1, 8, 8)
    with torch.no_grad():
        scores = module(images)

    result = hwgen.run_float(module, {"x": images, "y": scores.argmax(1)})

    np.testing.assert_allclose(*result.outputs.values(), scores, atol=1e-5)
    assert (result.samples, result.accuracy) == (70, 1)
    quantized = hwgen.quantize(module, calibrate=images)
    layers = hwgen.inspect(quantized).layers
    assert [layer.name for layer in layers if layer.macs] == ["conv1", "conv2", "scores"]
    with pytest.raises(hwgen.InputError, match="quantized"):
        hwgen.run_float(quantized, images)


def test_a_file_of_arrays_shows_a_modules_input_shape(tmp_path):
    module, images = DigitNet().eval(), torch.rand(4, 1, 8, 8)
    np.savez(tmp_path / "images.npz", y=np.arange(4), X=images.numpy())

    quantized = hwgen.quantize(module, calibrate=tmp_path / "images.npz")

    assert tuple(hwgen.inspect(quantized).inputs[0].shape) == (1, 1, 8, 8)
    with pytest.raises(hwgen.InputError, match=r"Cannot read .*missing\.npz"):
        hwgen.quantize(module, calibrate=tmp_path / "missing.npz")


def test_a_module_without_samples_asks_for_an_example():
    with pytest.raises(hwgen.InputError, match="example_input"):
        hwgen.inspect(DigitNet())
