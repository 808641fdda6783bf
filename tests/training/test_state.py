"""Fine-tuning where the answer depends on an earlier step, so gradients must pass the state."""

import numpy as np
import pytest
import torch

import hwgen
from hwgen.training import TrainableModel, finetune
from tests.models import OnnxModel
from tests.system.state.models import recurrent, samples


def remembering(tmp_path, steps):
    model = OnnxModel({"x": (steps, 1, 1)})
    _, last = recurrent(model, "GRU", "x", 1, 6)
    return model.save(tmp_path, model.dense(model.op("Reshape", last, [1, 6]), 6, 2))


@pytest.mark.parametrize(("steps", "state"), [(3, "reset"), (1, "carry")])
def test_it_learns_the_sign_of_the_step_before_the_last(tmp_path, steps, state):
    path, x = remembering(tmp_path, steps), samples(128, steps, 1, 1)
    y = (np.roll(x.ravel(), 1)[steps - 1 :: steps] > 0).astype(int)
    options = {"epochs": 4, "batch_size": 8, "learning_rate": 0.05, "activation_bits": 8}
    tuned = finetune(path, (x, y), state=state, **options)
    assert hwgen.run(path, (x, y), state=state).accuracy < 0.75
    assert hwgen.run(tuned, (x, y)).accuracy > 0.85


def test_values_are_the_golden_models_and_gradients_those_of_the_unrolled_cell(tmp_path):
    torch.manual_seed(0)
    cell, x = torch.nn.RNN(2, 3, batch_first=True), torch.tensor(samples(8, 5, 2))

    class Last(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.cell = cell

        def forward(self, x):
            return self.cell(x)[0][:, -1]

    widths = {"weight_bits": 16, "activation_bits": 16}
    graph = hwgen.quantize(Last(), example_input=x[:1], calibrate=2 * samples(64, 5, 2), **widths)
    trainable = TrainableModel(graph)
    result = trainable(x)
    (golden,) = hwgen.run(graph, x.numpy()).outputs.values()
    np.testing.assert_allclose(result.detach(), golden, atol=1e-6)

    values = trainable.tensors(x)
    (ahead,) = (node for node in graph.nodes if node.name.endswith("new_input"))
    (exact,) = torch.autograd.grad(Last()(x).sum(), cell.bias_ih_l0)
    (traced,) = torch.autograd.grad(values[graph.outputs[0]].sum(), values[ahead.inputs[2]])
    np.testing.assert_allclose(traced.ravel(), exact, atol=0.02)


def test_training_keeps_the_scales_that_make_a_loop_short(tmp_path):
    path, x = remembering(tmp_path, 3), samples(32, 3, 1, 1)
    before = hwgen.quantize(path, calibrate=x)
    after = finetune(before, (x, (x[:, 0].ravel() > 0).astype(int)), epochs=1, batch_size=16)

    def moved(layer):
        (node,) = (node for node in before.nodes if node.name.endswith(layer))
        names = node.inputs[1], node.outputs[0]
        return [
            not before.tensors[n].quantization.matches(after.tensors[n].quantization) for n in names
        ]

    assert moved("new_state") == [False, False] and moved("new_input") == [True, False]
