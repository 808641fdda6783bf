"""Recurrent layers and fed-back ports, against ONNX Runtime and PyTorch."""

import numpy as np
import pytest

import hwgen
from hwgen.frontends import load_model
from hwgen.graph.file import load_graph
from hwgen.graph.state import looped_tensors
from tests.models import OnnxModel
from tests.system.state.models import assert_near, causal_conv, onnx_stream, recurrent, samples


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("RNN", {}),
        ("RNN", {"direction": "reverse", "activations": ["Relu"]}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1, "direction": "bidirectional"}),
        ("LSTM", {"direction": "bidirectional"}),
    ],
)
def test_a_layer_starts_afresh_for_each_sample(tmp_path, caplog, kind, attributes):
    model, x = OnnxModel({"x": (5, 1, 3)}), samples(40, 5, 1, 3)
    first = model.constant(model.weights(1 + ("bidirectional" in attributes.values()), 1, 4) / 3)
    path = model.save(tmp_path, *recurrent(model, kind, "x", 3, 4, first, **attributes))
    expected = onnx_stream(path, x)
    assert_near(hwgen.run_float(path, x).outputs, expected, 1e-5)
    assert "starts afresh for each sample" in caplog.text
    hwgen.quantize(path, stored := tmp_path / "stored.hwg", calibrate=x)
    assert_near(hwgen.run(stored, x).outputs, expected, 0.08)


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_a_loop_keeps_its_order_between_layers_that_work_along_time(tmp_path, kind):
    model, x = OnnxModel({"x": (1, 3, 5)}), samples(40, 3, 5)
    steps = model.op("Transpose", model.op("Relu", model.conv("x", 3, 3, (1,))), perm=[2, 0, 1])
    y = model.op("Transpose", recurrent(model, kind, steps, 3, 4)[0], perm=[1, 2, 3, 0])
    y = model.op("Reshape", y, model.constant(np.int64([1, 4, 5])))
    path = model.save(tmp_path, model.op("MatMul", y, model.weights(5, 3)))
    expected = onnx_stream(path, x[:, np.newaxis])
    assert_near(hwgen.run(path, x, calibrate=x).outputs, expected, 0.08)


def test_recurrent_weights_that_are_one_number(tmp_path):
    model = OnnxModel({"x": (5, 1, 3)})
    path = model.save(tmp_path, model.op("RNN", "x", model.weights(1, 4, 3), 1.0, hidden_size=4))
    with pytest.raises(hwgen.InputError, match="do not fit each other"):
        load_model(path)


@pytest.mark.parametrize("steps", [1, 3])
def test_fed_back_ports_vanish_and_share_a_grid(tmp_path, steps):
    model = OnnxModel({"x": (steps, 1, 3), "h": (1, 1, 4), "c": (1, 1, 4)})
    path = model.save(tmp_path, *recurrent(model, "LSTM", "x", 3, 4, "h", "c"))
    pairs = hwgen.inspect(path).likely_feed_back
    assert pairs == ("cell_h=h", "cell_c=c")
    x, states = samples(70, steps, 1, 3), {f"cell_{n}": (n, (1, 1, 4)) for n in "hc"}
    expected = onnx_stream(path, x, states)
    assert_near(hwgen.run_float(path, x, feed_back=pairs).outputs, expected, 1e-5)

    hwgen.quantize(path, stored := tmp_path / "tied.hwg", feed_back=pairs, calibrate=x)
    assert_near(hwgen.run(stored, x).outputs, expected, 0.05)
    tensors = load_graph(stored).tensors
    assert tensors["h"].quantization.matches(tensors["cell_h"].quantization)
    assert tensors["c"].quantization.high >= 2**15 - 1
    assert hwgen.compare(path, x, feed_back=pairs).sqnr > 25
    afresh = hwgen.run(stored, x[[0, 0]], state="reset").outputs["cell_y"]
    assert (afresh[0] == afresh[1]).all()


def test_carried_state_joins_the_samples_into_one_sequence(tmp_path):
    def gru(steps):
        model = OnnxModel({"x": (steps, 1, 3)})
        return model.save(tmp_path, recurrent(model, "GRU", "x", 3, 4)[0])

    x = samples(6, 2, 1, 3)
    expected = onnx_stream(gru(12), x.reshape(1, 12, 1, 3))
    assert_near(hwgen.run_float(gru(2), x, state="carry").outputs, expected, 1e-5)


def test_pytorch_layers_have_one_cell_each():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)

    class Stack(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn = torch.nn.RNN(3, 2, num_layers=2, bidirectional=True, batch_first=True)
            self.gru = torch.nn.GRU(4, 3, batch_first=True)
            self.lstm = torch.nn.LSTM(3, 4, batch_first=True)

        def forward(self, x):
            return self.lstm(self.gru(self.rnn(x)[0])[0])[0][:, -1]

    module, x = Stack().eval(), samples(4, 3, 3)
    graph = load_model(module, x[:1])
    (actual,) = hwgen.run_float(graph, x).outputs.values()
    np.testing.assert_allclose(actual, module(torch.from_numpy(x)).detach(), atol=1e-5)
    assert sum(node.operator == "dense" for node in graph.nodes) == 2 * (4 + 3 + 4)


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [({"clip": 1.0}, "clips"), ({"activations": ["Softsign"]}, "Softsign is unsupported")],
)
def test_other_forms_are_refused_by_name(tmp_path, attributes, cause):
    model = OnnxModel({"x": (5, 1, 3)})
    path = model.save(tmp_path, *recurrent(model, "RNN", "x", 3, 4, **attributes))
    with pytest.raises(hwgen.InputError, match=f"RNN 'cell'.*{cause}"):
        hwgen.inspect(path)


def test_what_cannot_have_state_says_so(tmp_path):
    model = OnnxModel({"x": (1, 3), "h": (1, 4)})
    after = model.op("Tanh", model.op("Add", model.dense("x", 3, 4), "h"), name="next")
    path, x = model.save(tmp_path, model.dense(after, 4, 2, name="y"), after), samples(8, 3)
    for options, cause in [
        ({"state": "carry"}, "no state to carry"),
        ({"feed_back": "h=next_out"}, "takes OUTPUT=INPUT"),
        ({"feed_back": "y_out=h"}, "same shape"),
        ({"feed_back": "next_out=h", "inputs": "next_out"}, "--inputs does not support state"),
    ]:
        with pytest.raises(hwgen.InputError, match=cause):
            hwgen.run(path, x, **options)
    for kind in ("onnx", "mlir", "hls"):
        with pytest.raises(hwgen.InputError, match="does not support state"):
            hwgen.export(path, kind, tmp_path / f"out.{kind}", feed_back="next_out=h", calibrate=x)


def test_steps_of_uneven_size_share_the_loops_scales(tmp_path):
    """A scale per channel of the output must not become one per step inside the cell."""
    model = OnnxModel({"x": (6, 1, 2)})
    rows, _ = recurrent(model, "GRU", "x", 2, 3)
    path = model.save(tmp_path, model.op("Transpose", rows, perm=[1, 2, 3, 0]))
    x = samples(64, 6, 1, 2) * np.geomspace(1e-3, 1, 6, dtype=np.float32)[:, None, None]
    graph = hwgen.quantize(path, calibrate=x, accept_loss=True)
    looped = [node for node in graph.nodes if node.outputs[0] in looped_tensors(graph)]
    assert looped and not [node.name for node in looped if ".scaled" in node.name]


def test_a_stream_gets_wide_operands_where_a_result_is_sensitive(tmp_path):
    """The spectrum's faint bins count as much as its loud ones."""
    model = OnnxModel({"x": (1, 16), "h": (1, 4)})
    bins = model.op(
        "Log", model.op("Add", model.op("Abs", model.dense("x", 16, 8, name="bins")), 0.01)
    )
    after = model.op("Tanh", model.op("Add", model.dense(bins, 8, 4), "h"), name="next")
    path, x = model.save(tmp_path, model.dense(after, 4, 2), after), samples(200, 16)
    options = {"feed_back": "next_out=h", "calibrate": x}
    usual = hwgen.quantize(path, repairs="channels,widen,rounding,bias", **options)
    steadied = hwgen.quantize(path, **options)
    (layer,) = (node for node in steadied.nodes if node.name == "bins")
    assert all(steadied.tensors[name].quantization.high == 32767 for name in layer.inputs[:2])
    before, after = (graph.metadata["quantization"]["sqnr_db"] for graph in (usual, steadied))
    assert after > before + 2


@pytest.mark.parametrize(
    "options", [{"state": "carry"}, {"feed_back": ["cell_h=h"]}, {"streaming": True}]
)
def test_the_source_of_a_comparison_follows_the_stored_choices(tmp_path, options):
    ports = {"h": (1, 1, 4)} if "feed_back" in options else {}
    model, x = OnnxModel({"x": (1, 1, 3), **ports}), samples(40, 1, 1, 3)
    results = recurrent(model, "GRU", "x", 3, 4, *ports)
    if "streaming" in options:
        model, x = OnnxModel({"x": (1, 3, 6)}), samples(40, 3, 1)
        results = [causal_conv(model, "x", 3, 2, 3)]
    path = model.save(tmp_path, *results)
    hwgen.quantize(path, stored := tmp_path / "stored.hwg", calibrate=x, **options)
    found = hwgen.compare(stored, x, source=path).sqnr
    assert found == hwgen.compare(path, x, **options).sqnr > 25


def test_a_noisy_loop_gets_wide_activations(tmp_path):
    model = OnnxModel({"x": (1, 8), "h": (1, 4)})
    total = model.op("Add", model.dense("x", 8, 4), model.op("Mul", model.dense("h", 4, 4), 0.1))
    after = model.op("Tanh", total, name="next")
    path, x = model.save(tmp_path, model.dense(after, 4, 2), after), samples(200, 8)
    x = x * np.geomspace(0.01, 30, 200, dtype=np.float32)[:, None]
    options = {"feed_back": "next_out=h", "calibrate": x, "accept_loss": True}
    usual = hwgen.quantize(path, repairs="channels,widen,rounding,bias", **options)
    before, after = (
        each.metadata["quantization"] for each in (usual, hwgen.quantize(path, **options))
    )
    assert before["sqnr_db"] < 40 and after["sqnr_db"] > before["sqnr_db"] + 2
    assert after["repairs"] == ("16 bits for the activations",)


def test_a_magnitude_keeps_its_quiet_values(tmp_path):
    model = OnnxModel({"a": (1, 4), "b": (1, 4)})
    power = model.op("Add", model.op("Pow", "a", 2.0), model.op("Mul", "b", "b"))
    levels = np.geomspace(1e-3, 1, 64, dtype=np.float32)[:, None]
    data = {"a": samples(64, 4) * levels, "b": samples(64, 4, seed=2) * levels}
    data["a"][0] = data["b"][0] = 0
    path = model.save(tmp_path, model.op("Sqrt", power))
    options = {"calibrate": data, "activation_bits": 16, "calibrator": "minmax"}
    (actual,) = hwgen.run(path, data, **options).outputs.values()
    expected = np.hypot(data["a"], data["b"])
    np.testing.assert_allclose(actual, expected, atol=1e-4 * expected.max())
