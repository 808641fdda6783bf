"""QONNX models in RTL against the qonnx package."""

import numpy as np
import pytest

import hwgen
from tests.quantized.models import run_qonnx
from tests.quantized.test_qonnx import IMAGES, binary_net, residual_net


@pytest.mark.parametrize("build", [lambda: binary_net([1, 0, 1, 1]), lambda: residual_net("Add")])
def test_small_models(tmp_path, build):
    model, result = build()
    path = model.save(tmp_path, result)
    simulation = hwgen.build(path, tmp_path / "design", data=IMAGES, stalls=0.3).simulation
    assert simulation.mismatches == 0
    np.testing.assert_allclose(simulation.outputs[result], run_qonnx(path, IMAGES), atol=1e-5)
