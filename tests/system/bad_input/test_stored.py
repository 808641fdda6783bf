""".hwg files with a right checksum and wrong content."""

from dataclasses import replace

import numpy as np
import pytest

import hwgen
from hwgen.frontends import load_model
from hwgen.frontends.soundness import check_graph
from hwgen.frontends.tflite import import_tflite
from hwgen.graph import Quantization, Tensor
from hwgen.graph.container import FORMAT_VERSION, pack
from hwgen.graph.state import states_of
from hwgen.integer.file import load_program, program_bytes
from hwgen.integer.lowering import lower
from hwgen.ops import OPERATORS
from hwgen.support.errors import InputError
from tests.models import OnnxModel
from tests.system.bad_input.mutators import rewritten_hwg
from tests.system.operators.cases import CASES
from tests.system.operators.checks import prepared
from tests.system.state.test_tflite import fused_lstm

BUILT_IN = set(OPERATORS)  # before other tests add their own


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    model = OnnxModel({"x": (1, 2, 4)})
    result = model.op("Tanh", model.conv("x", 2, 3, (2,), name="conv"), name="tanh")
    graph = hwgen.quantize(
        model.save(tmp_path_factory.mktemp("stored"), result), default_range=(-1, 1)
    )
    return program_bytes(graph, lower(graph))


@pytest.fixture
def refusal(content, tmp_path):
    def attempt(change, load=load_model):
        (tmp_path / "net.hwg").write_bytes(rewritten_hwg(content, change))
        with pytest.raises(InputError) as caught:
            load(tmp_path / "net.hwg")
        return str(caught.value).replace(str(tmp_path), "")

    return attempt


def result(graph, node):
    return graph["tensors"]["items"][node["outputs"][0]]


def test_a_newer_version_is_named_before_its_content_is_read(refusal):
    message = refusal(lambda header, _: header.update(version=FORMAT_VERSION + 1, sections=[]))
    assert f"version {FORMAT_VERSION + 1}" in message and "Upgrade hwgen" in message


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda graph, conv, x: graph["nodes"].reverse(), "before anything makes it"),
        (lambda graph, conv, x: graph.update(inputs=["other"]), "not among the tensors"),
        (lambda graph, conv, x: graph.update(nodes=[1]), "as its nodes"),
        (lambda graph, conv, x: graph.update({"$": "Popen"}), "record named 'Popen'"),
        (lambda graph, conv, x: graph["metadata"]["items"].update(rounding="up"), "'rounding'"),
        (lambda graph, conv, x: graph["metadata"]["items"].update(foldings=[1]), "'foldings'"),
        (lambda graph, conv, x: graph["metadata"]["items"].update(yuv_options=1), "'yuv_options'"),
        (lambda graph, conv, x: conv.update(operator="warp"), "no such operator"),
        (lambda graph, conv, x: conv.update(inputs=conv["inputs"][:1]), "has 1 inputs"),
        (lambda graph, conv, x: conv["attributes"]["items"].pop("groups"), "lacks the attribute"),
        (lambda graph, conv, x: conv["attributes"]["items"].update(strides="x"), "its 'strides'"),
        (lambda graph, conv, x: conv["attributes"]["items"].update(strides=[2]), "gives the shape"),
        (lambda graph, conv, x: conv["attributes"]["items"].update(moments=[[1.0], []]), "means"),
        (lambda graph, conv, x: result(graph, conv).update(dtype="bool"), "holds booleans"),
        (lambda graph, conv, x: x.update(dtype="object"), "type object"),
        (lambda graph, conv, x: x["quantization"].update(low=500), "codes from 500"),
        (lambda graph, conv, x: x["quantization"].update(axis=1), "scales of shape ()"),
    ],
)
def test_an_inconsistent_graph(refusal, change, words):
    def edit(header, arrays):
        graph = header["sections"]["graph"]
        [conv] = [node for node in graph["nodes"] if node["operator"] == "conv"]
        change(graph, conv, graph["tensors"]["items"]["x"])

    message = refusal(edit)
    assert "is not consistent" in message and words in message


@pytest.mark.parametrize("scale", [np.nan, np.inf, 0.0, -1.0])
def test_a_scale_that_is_not_positive(refusal, scale):
    def edit(header, arrays):
        grid = header["sections"]["graph"]["tensors"]["items"]["x"]["quantization"]
        arrays[grid["scale"]["key"]] = np.array(scale)

    assert f"'x' has the scale {scale}" in refusal(edit)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda program: program["steps"].reverse(), "before it is made"),
        (lambda program: program["values"]["items"].popitem(), "lacks the value"),
        (lambda program: program["outputs"].clear(), "numbers of ports"),
        (lambda program: program["steps"][0].update(inputs=3), "as its inputs"),
    ],
)
def test_an_inconsistent_program(refusal, change, words):
    assert words in refusal(lambda header, _: change(header["sections"]["program"]), load_program)


def stored_again(graph, tmp_path):
    (tmp_path / "net.hwg").write_bytes(pack({"graph": graph}))
    return load_model(tmp_path / "net.hwg")


@pytest.mark.parametrize("steps", [(4, 2), (2, 4), (4, 4)])
def test_states_whose_steps_do_not_divide_their_loop(steps, tmp_path):
    net, result = fused_lstm("int8", 2)
    graph = import_tflite(net.finish(result), "model")
    stored_again(graph, tmp_path)
    shape = graph.tensors[states_of(graph)[0].read].shape
    counts = {2: 2, 4: int(np.prod(shape))}
    pairs = zip(graph.metadata["state"], steps, strict=True)
    records = tuple(record | {"steps": counts[count]} for record, count in pairs)
    with pytest.raises(InputError, match=r"does not have the \d+ steps"):
        stored_again(replace(graph, metadata={**graph.metadata, "state": records}), tmp_path)


def test_a_loop_whose_steps_would_cut_a_row(tmp_path):
    net, result = fused_lstm("int8", 1)
    graph = import_tflite(net.finish(result), "model")
    cell, hidden = graph.metadata["state"]
    records = cell, hidden | {"steps": graph.tensors[hidden["read"]].shape[-1]}
    with pytest.raises(InputError, match=r"\(dense\).* mixes the \d+ steps"):
        stored_again(replace(graph, metadata={**graph.metadata, "state": records}), tmp_path)


def test_booleans_that_are_joined_with_numbers(tmp_path):
    model = OnnxModel({"x": (1, 4)})
    places, flags = model.constant(np.int64([[0, 1, 2]])), model.op("Greater", "x", 0.0)
    updates = model.op("Slice", flags, *(model.constant(np.int64([n])) for n in (0, 3, 1)))
    with pytest.raises(InputError, match="joins bool and float32"):
        hwgen.load(model.save(tmp_path, model.op("ScatterElements", "x", places, updates, axis=1)))


def test_booleans_that_are_padded_with_a_fraction(tmp_path):
    model = OnnxModel({"x": (1, 4)})
    padded = model.op("Pad", model.op("Greater", "x", 0.0), model.constant(np.int64([0, 1, 0, 1])))
    graph = hwgen.load(model.save(tmp_path, model.op("Where", padded, 1.0, 2.0)))
    nodes = tuple(
        replace(node, attributes={**node.attributes, "value": 0.5})
        if node.operator == "pad"
        else node
        for node in graph.nodes
    )
    with pytest.raises(InputError, match=r"fills booleans with 0\.5"):
        stored_again(replace(graph, nodes=nodes), tmp_path)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"scale": np.array(1e-45, np.float32)}, "too small to round to its format"),
        ({"high": 255}, "255, is no number of its format"),
    ],
)
def test_a_minifloat_that_cannot_be_rounded_to(fields, words, tmp_path):
    model = OnnxModel({"x": (1, 4)})
    path, x = (
        model.save(tmp_path, model.dense(model.op("Relu", model.dense("x", 4, 3)), 3, 2)),
        model.weights(32, 4),
    )
    graph = hwgen.quantize(path, calibrate=x, activation_format="e4m3", accept_loss=True)
    hidden = graph.tensors[graph.nodes[-1].inputs[0]]
    grid = replace(hidden.quantization, **fields)
    tensors = {**graph.tensors, hidden.name: replace(hidden, quantization=grid)}
    with pytest.raises(InputError, match=words):
        hwgen.run(replace(graph, tensors=tensors), x)


def edited(graph, name, /, **fields):
    """With other fields in the node or the tensor of that name."""
    if "inputs" in fields or "name" in fields or "operator" in fields:
        nodes = (replace(n, **fields) if n.outputs[0] == name else n for n in graph.nodes)
        return replace(graph, nodes=tuple(nodes))
    return replace(graph, tensors={**graph.tensors, name: replace(graph.tensors[name], **fields)})


def test_a_constant_that_is_larger_than_a_step_of_its_loop():
    net, result = fused_lstm("int8", 2)
    graph = import_tflite(net.finish(result), "model")
    product = next(node for node in graph.nodes if node.operator == "mul")
    shape = graph.tensors[product.outputs[0]].shape
    tensors = {**graph.tensors, "all": Tensor("all", shape, "float32", data=np.ones(shape, "f4"))}
    graph = replace(graph, tensors=tensors)
    with pytest.raises(InputError, match="larger than a step"):
        check_graph(edited(graph, product.outputs[0], inputs=(product.inputs[1], "all")))


def test_layers_of_one_name_are_repaired(tmp_path):
    model = OnnxModel({"x": (1, 4)})
    path, x = model.save(tmp_path, model.dense(model.op("Tanh", "x"), 4, 3)), model.weights(32, 4)
    first, *_, last = (graph := hwgen.load(path)).nodes
    [actual], [expected] = (
        hwgen.run(each, x, calibrate=x).outputs.values()
        for each in (edited(graph, first.outputs[0], name=last.name), graph)
    )
    np.testing.assert_array_equal(actual, expected)


def test_a_narrow_zero_point_does_not_overflow():
    grid = Quantization(np.array(1.0), np.array(-128, np.int8), -32767, 32767)
    assert grid.high - grid.zero_point == 32895


def test_every_operator_has_a_signature_that_takes_its_nodes(tmp_path):
    assert all(OPERATORS[name].signature for name in BUILT_IN)
    for case in CASES:
        (tmp_path / "case.hwg").write_bytes(pack({"graph": prepared(case)}))
        assert len(load_model(tmp_path / "case.hwg").nodes) == len(prepared(case).nodes)


@pytest.mark.parametrize(
    ("operator", "function"),
    [("Max", np.maximum), ("Min", np.minimum), ("Add", np.add)],
)
def test_a_constant_of_booleans_counts_as_zeros_and_ones(operator, function, tmp_path):
    ones = np.array([[1, 0, 0, 1]], np.float32)
    model = OnnxModel({"x": (1, 4)})
    graph = hwgen.load(model.save(tmp_path, model.op(operator, "x", ones)))
    flags = {
        name: replace(tensor, dtype="bool", data=tensor.data != 0)
        for name, tensor in graph.tensors.items()
        if tensor.data is not None
    }
    graph = replace(graph, tensors={**graph.tensors, **flags})
    (tmp_path / "net.hwg").write_bytes(pack({"graph": graph}))
    x = np.random.default_rng(0).uniform(-2, 2, (64, 4)).astype(np.float32)
    (result,) = hwgen.run(tmp_path / "net.hwg", x, calibrate=x).outputs.values()
    np.testing.assert_allclose(result, function(x, ones), atol=0.05)
