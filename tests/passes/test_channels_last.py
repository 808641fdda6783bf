import numpy as np
import pytest

from tests.frontends.checks import check, operators
from tests.models import OnnxModel

SAME = {"pads": [1, 1, 1, 1]}


def inner_transposes(graph):
    """The transposes that more than rearrangements part from both edges of the graph."""

    def rearranges(node):
        return node.operator in ("reshape", "transpose")

    def from_input(name):
        node = graph.producers.get(name)
        return node is None or (rearranges(node) and from_input(node.inputs[0]))

    def to_output(name):
        return all(rearranges(n) and to_output(n.outputs[0]) for n in graph.consumers[name])

    return [
        node.name
        for node in graph.nodes
        if node.operator == "transpose"
        and not (from_input(node.inputs[0]) or to_output(node.outputs[0]))
    ]


def test_flatten_folds_into_dense_weights_through_elementwise_nodes(tmp_path):
    model = OnnxModel({"x": (1, 2, 5, 4)})
    flat = model.op("Flatten", model.conv("x", 2, 3, (2, 2)))
    hidden = model.batch_norm(model.op("Relu", flat), 36)
    graph = check(model, tmp_path, model.dense(hidden, 36, 4), model.dense(flat, 36, 2))
    assert operators(graph).count("transpose") == 1
    assert not inner_transposes(graph)


def test_unflatten_folds_into_the_dense_layer_before_it(tmp_path):
    model = OnnxModel({"x": (1, 5)})
    image = model.op("Reshape", model.dense("x", 5, 24), [1, 2, 3, 4])
    hidden = model.op("Relu", model.batch_norm(image, 2))
    graph = check(model, tmp_path, model.conv(hidden, 2, 3, (2, 2)))
    assert operators(graph) == ["dense", "clip", "reshape", "conv", "transpose"]


def test_preprocessing_moves_behind_the_input_transpose(tmp_path):
    model = OnnxModel({"x": (1, 3, 4, 5)})
    hidden = model.op("Mul", "x", model.weights(3, 1, 1))
    graph = check(model, tmp_path, model.conv(hidden, 3, 2, (1, 1)))
    assert operators(graph) == ["transpose", "mul", "conv", "transpose"]
    assert graph.tensors[graph.nodes[1].inputs[1]].shape == (1, 1, 1, 3)


def test_channels_last_model_needs_no_transpose(tmp_path):
    model = OnnxModel({"x": (1, 4, 5, 3)})
    hidden = model.conv(model.op("Transpose", "x", perm=[0, 3, 1, 2]), 3, 2, (2, 2))
    result = model.op("Transpose", model.op("Relu", hidden), perm=[0, 2, 3, 1])
    assert operators(check(model, tmp_path, result)) == ["conv", "clip"]


def test_merging_spatial_axes_is_a_reshape(tmp_path):
    model = OnnxModel({"x": (1, 2, 3, 4)})
    line = model.op("Reshape", model.conv("x", 2, 3, (1, 1)), [1, 3, 12])
    graph = check(model, tmp_path, model.conv(line, 3, 2, (3,)))
    assert operators(graph) == ["transpose", "conv", "reshape", "conv", "transpose"]


def test_forks_gates_and_outputs_that_are_read_again(tmp_path):
    model = OnnxModel({"x": (1, 3, 4, 5), "side": (1, 3, 4, 5), "unused": (1, 2)})
    block = model.op("Add", "x", model.conv("x", 3, 3, (3, 3), **SAME))
    gate = model.dense(model.op("Flatten", model.op("GlobalAveragePool", block)), 3, 3)
    gated = model.op("Mul", model.op("Reshape", gate, [1, 3, 1, 1]), block)
    mixed = model.op("Add", model.op("Relu", "side"), gated)
    outputs = block, model.op("Identity", block), model.op("Flatten", mixed), gate
    graph = check(model, tmp_path, *outputs, model.op("Identity", "x"))
    assert graph.inputs == ("x", "side", "unused")
    assert not inner_transposes(graph)


def test_a_real_shuffle_stays(tmp_path):
    model = OnnxModel({"x": (1, 2, 3, 4)})
    swapped = model.op("Transpose", model.conv("x", 2, 3, (1, 1)), perm=[0, 2, 1, 3])
    assert len(inner_transposes(check(model, tmp_path, model.conv(swapped, 3, 2, (1, 1))))) == 1


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_keep_their_meaning(tmp_path, seed):
    model = OnnxModel({"x": (1, 2, 3, 4)}, seed=seed)
    random, shapes = model.random, {"x": (1, 2, 3, 4)}

    def pick(items):
        return items[random.integers(len(items))]

    for _ in range(14):
        x = pick(list(shapes)[-3:])
        shape = shapes[x]
        match random.integers(8):
            case 0 if len(shape) > 2:
                result = model.conv(x, shape[1], shape[1], (1,) * (len(shape) - 2))
            case 1:
                perm = [0, *random.permutation(range(1, len(shape))).tolist()]
                result, shape = model.op("Transpose", x, perm=perm), tuple(shape[i] for i in perm)
            case 2:
                shape = pick([(1, 24), (1, 2, 12), (1, 6, 4), (1, 2, 3, 4), (1, 4, 1, 6)])
                result = model.op("Reshape", x, shape)
            case 3:
                result = model.op("MatMul", x, model.weights(shape[-1], shape[-1], scale=0.3))
            case 4:
                operand = model.weights(*(pick([1, size]) for size in shape[1:]))
                result = model.op(pick(["Add", "Mul"]), x, operand)
            case 5:
                result = model.op("Add", x, pick([t for t in shapes if shapes[t] == shape]))
            case 6:
                mean = model.op("ReduceMean", x, axes=[pick(range(1, len(shape)))])
                result = model.op("Sub", x, mean)
            case _:
                result = model.op("Clip", x, -0.5, 2.0)
        shapes[result] = shape
    check(model, tmp_path, *np.take(list(shapes), [5, 13, 14]).tolist())
