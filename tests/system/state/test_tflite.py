"""TFLite's variables and its fused LSTM, against tflite-micro."""

import numpy as np
import pytest

import hwgen
from hwgen.integer.primitives import History, Recall
from tests.frontends.tflite.checks import check_exact, micro, program_of, random_feeds
from tests.frontends.tflite.layers import Net


def with_variables(starts=True):
    """A delay line of two rows, and a running sum that starts at different values."""
    net = Net()
    x = net.source(1, 1, 1, 3)
    grid, total_grid = net.grids[x], net.grid(12)
    line = net.variable("line", np.full((1, 2, 1, 3), 7))
    total = net.variable("total", [[[[-30, 50]]]])
    if not starts:
        del net.graph.operators[0]
    past = net.op("READ_VARIABLE", [line], (1, 2, 1, 3), grid, dtype="int8")
    window = net.op("CONCATENATION", [past, x], (1, 3, 1, 3), grid, "ConcatenationOptions", axis=1)
    limits = [net.constant(values) for values in ([0, 1, 0, 0], [1, 2, 1, 3])]
    net.assign(line, net.op("SLICE", [window, *limits], (1, 2, 1, 3), grid))
    before = net.op("READ_VARIABLE", [total], (1, 1, 1, 2), total_grid, dtype="int8")
    step = net.conv(window, 2, (3, 1), padding=1)
    after = net.op("SUB", [step, before], (1, 1, 1, 2), total_grid, "SubOptions")
    net.assign(total, after)
    return net, net.op("READ_VARIABLE", [total], (1, 1, 1, 2), total_grid, dtype="int8")


def fused_lstm(dtype, steps, units=3, inputs=2):
    net = Net(dtype)
    return net, net.lstm(net.source(1, steps, inputs), units)


def test_variables_keep_every_bit():
    net, output = with_variables()
    check_exact(net, output)
    kinds = [type(step) for step in program_of(net.finish(output)).steps]
    assert kinds.count(History) == kinds.count(Recall) == 1


def test_a_variable_without_a_start_is_refused(tmp_path):
    net, output = with_variables(starts=False)
    (path := tmp_path / "model.tflite").write_bytes(net.finish(output))
    with pytest.raises(hwgen.InputError, match="Variable 'line': no constant"):
        hwgen.inspect(path)


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32"])
@pytest.mark.parametrize("steps", [1, 4])
def test_a_fused_lstm_carries_on_only_if_a_frame_is_one_step(tmp_path, dtype, steps):
    net, output = fused_lstm(dtype, steps)
    (path := tmp_path / "model.tflite").write_bytes(content := net.finish(output))
    (x,) = random_feeds(net, 30)
    carried = micro(content, [x])[0]
    afresh = np.concatenate([micro(content, [frame[np.newaxis]])[0] for frame in x])
    run, tolerance = (hwgen.run_float, 1e-5) if dtype == "float32" else (hwgen.run, 0)
    for state, expected in [(None, carried if steps == 1 else afresh), ("carry", carried)]:
        (actual,) = run(path, x[:, 0], state=state).outputs.values()
        np.testing.assert_allclose(actual, expected[:, 0], rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ["wakeword_stream_int8", "mnist_lstm_int8"])
def test_public_models_keep_every_bit(shared_model, name):
    folder = shared_model(name)
    (actual,) = hwgen.run(folder / "model.tflite", folder / "data.npz").outputs.values()
    np.testing.assert_array_equal(actual.ravel(), np.load(folder / "expected.npy").ravel())
