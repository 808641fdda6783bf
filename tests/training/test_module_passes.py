import copy

import numpy as np
import pytest
import torch
from torch import nn

import hwgen
from hwgen.training import TrainableModel, average_bits, quantize_module
from tests.training.networks import Residual, labelled

DATA = labelled(64, 2, 6, 6)
X, Y = torch.tensor(DATA["x"]), torch.tensor(DATA["y"])
RULES = {"s*": {"weight_bits": 1}, "stem": {"weight_bits": 4, "input_bits": 8}}


def test_a_trained_copy_builds_with_its_scales_and_the_original_stays(tmp_path, caplog):
    original = Residual()
    state = copy.deepcopy(original.state_dict())
    module = quantize_module(original, X, weight_bits=2, activation_bits=3, layers=RULES)
    first_scale = module.branch.input_quantizer.log_scale.item()
    optimizer = torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(10):
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(X), Y).backward()
        optimizer.step()

    assert type(original.stem) is nn.Conv2d
    torch.testing.assert_close(original.state_dict(), state, rtol=0, atol=0)
    assert module.branch.input_quantizer.log_scale.item() != first_scale
    [simulated] = hwgen.build(
        module, tmp_path / "design", name="net", data=DATA
    ).simulation.outputs.values()
    assert "hwgen quantizes it" not in caplog.text
    np.testing.assert_allclose(simulated, module.eval()(X).detach(), atol=1e-4)

    # What another tool quantized can be trained further too.
    imported = TrainableModel(hwgen.quantize(tmp_path / "design" / "model" / "net.hwg"))
    np.testing.assert_array_equal(imported(X).detach(), simulated)


def test_smooth_activations_import_without_calibration():
    torch.manual_seed(0)
    layers = [nn.Conv1d(2, 4, 3), nn.Hardswish(), nn.Conv1d(4, 4, 1), nn.SiLU(), nn.Flatten()]
    layers += [nn.Linear(16, 8), nn.Tanh(), nn.Linear(8, 3), nn.Sigmoid()]
    rows = X[:, :, 0]
    module = quantize_module(nn.Sequential(*layers), rows, weight_bits=4, activation_bits=4)
    [outputs] = hwgen.run(module, rows).outputs.values()
    # PyTorch sums in float32, so a value next to a rounding boundary may go the other way.
    assert np.isclose(outputs, module.eval()(rows).detach(), atol=1e-5).mean() > 0.95


def test_average_bits_count_each_weight_and_each_input_value():
    module = quantize_module(Residual(), X, weight_bits=2, activation_bits=3, layers=RULES)
    bits = average_bits(module, X[:1])
    assert bits.layers == {"stem": (4, 8), "branch": (2, 3), "scores": (1, 3)}
    assert bits.weights == pytest.approx((72 * 4 + 72 * 2 + 12 * 1) / 156)
    assert bits.activations == pytest.approx((72 * 8 + 144 * 3 + 4 * 3) / 220)
    assert module.training
    assert average_bits(Residual(), X).weights == 32


def test_a_checkpoint_restores_the_scales():
    saved, other = (quantize_module(Residual(), x, weight_bits=3).eval() for x in (X, X.abs() * 5))
    other.load_state_dict(saved.state_dict())
    assert torch.equal(other(X), saved(X))


class Doubled(nn.Linear):
    def forward(self, values):
        return 2 * super().forward(values)


@pytest.mark.parametrize(
    ("module", "samples", "options", "cause"),
    [
        (Residual(), X, {"weight_bits": 17}, "from 1 to 16"),
        (Residual(), X, {"layers": {"head": {"weight_bits": 2}}}, "No layer matches 'head'"),
        (Residual(), X, {"layers": {"stem": {"bits": 2}}}, "the key 'bits'"),
        (Residual(), X[:, :1], {}, "does not run"),
        (Residual(), X[:0], {}, "empty"),
        (Residual(), X * torch.nan, {}, "NaN"),
        (nn.Sequential(Doubled(6, 2)), X, {}, "is a Doubled"),
        (nn.ReLU(), X, {}, "has no Conv1d"),
    ],
)
def test_refusals_name_the_cause(module, samples, options, cause):
    with pytest.raises(hwgen.InputError, match=cause):
        quantize_module(module, samples, **options)
