"""For each rewrite, a small model in ONNX's text form, and what the pass makes of it."""

import numpy as np
import onnx
import onnx.parser
import pytest

from hwgen import run_pass
from hwgen.frontends.tflite import import_tflite
from hwgen.graph import Graph, Node, Tensor
from hwgen.ops.evaluate import evaluate
from hwgen.passes import STANDARD_PIPELINE, run_passes
from tests.system.moves.test_tflite import MAP, Net, convolved, dilated

IMAGE = "float[1,2,4,4] x"
CONV = "w = Constant<value = float[2,2,1,1] {1,-2,3,4}>()"


@pytest.fixture
def rewritten(tmp_path):
    """The graph after the pass, which must have changed it and kept its results."""

    def run(name, inputs, body):
        text = f'<ir_version: 9, opset_import: ["": 17]> g ({inputs}) => (y) {{ {body} }}'
        onnx.save(onnx.parser.parse_model(text), path := tmp_path / "model.onnx")
        earlier = STANDARD_PIPELINE[STANDARD_PIPELINE.index(name) - 1]
        before, after = run_pass(earlier, path).graph, run_pass(name, path).graph
        assert operators(before) != operators(after)
        random, feeds = np.random.default_rng(0), {}
        for tensor in (before.tensors[name] for name in before.inputs):
            values = random.normal(size=(3, *tensor.shape))
            if tensor.dtype != "float32":
                values = values > 0
                values[..., 0] = True
            feeds[tensor.name] = values.astype(np.float32)
        np.testing.assert_allclose(*(evaluate(g, feeds)["y"] for g in (before, after)), atol=1e-4)
        return after

    return run


def operators(graph):
    return [node.operator for node in graph.nodes]


def number(name, value):
    return f"{name} = Constant<value = float {{{value}}}>()"


def small_graph(*nodes):
    tensors = {name: Tensor(name, (1, 2)) for name in "xay"}
    tensors["c"] = Tensor("c", (1, 2), data=np.array([[1, 2]], np.float32))
    return Graph("g", tensors, tuple(Node(y, "add", x, (y,)) for y, x in nodes), ("x",), ("y",))


def test_remove_dead_nodes():
    result = run_pass("remove_dead_nodes", small_graph(("a", ("x", "x")), ("y", ("x", "c"))))
    assert [node.name for node in result.graph.nodes] == ["y"]
    assert result.facts == {"nodes_before": 2, "nodes_after": 1}


def test_fold_constants():
    graph = run_pass("fold_constants", small_graph(("a", ("c", "c")), ("y", ("x", "a")))).graph
    assert graph.tensors["a"].data.tolist() == [[2, 4]] and len(graph.nodes) == 1


def test_fuse_dilations():
    net = Net()
    model = net.finish(dilated(net, *MAP, lambda x: convolved(net, x, (3, 3))))
    before = run_passes(import_tflite(model, "model"), ["remove_dead_nodes", "fold_constants"])
    assert "space_to_batch" in operators(before)
    assert "space_to_batch" not in operators(run_pass("fuse_dilations", before).graph)


def test_hoist_grids(rewritten):
    body = f"{number('s', 0.25)} a = Add(x, x) q = QuantizeLinear(a, s) y = DequantizeLinear(q, s)"
    graph = rewritten("hoist_grids", IMAGE, body)
    assert graph.tensors[graph.nodes[0].outputs[0]].quantization.scale == 0.25


def test_fuse_masks(rewritten):
    body = f"{number('low', -1e9)} s = Where(m, x, low) y = Softmax(s)"
    graph = rewritten("fuse_masks", "float[1,3,4] x, bool[1,1,4] m", body)
    assert "masked_softmax" in operators(graph)


def test_fuse_attention(rewritten):
    body = """h = Transpose<perm = [0,2,1,3]>(x) k = Transpose<perm = [0,2,3,1]>(x)
        s = MatMul(h, k) p = Softmax(s) o = MatMul(p, h) y = Transpose<perm = [0,2,1,3]>(o)"""
    graph = rewritten("fuse_attention", "float[1,5,2,3] x", body)
    assert {"attention_scores", "attention_mix"} <= {*operators(graph)}


def test_fuse_masked_means(rewritten):
    body = """one = Constant<value = int64[1] {1}>() two = Constant<value = int64[1] {2}>()
        f = Cast<to = 1>(m) u = Unsqueeze(f, two) p = Mul(x, u)
        s = ReduceSum<keepdims = 0>(p, one) n = ReduceSum<keepdims = 0>(u, one) y = Div(s, n)"""
    graph = rewritten("fuse_masked_means", "float[1,4,3] x, bool[1,4] m", body)
    assert "masked_mean" in operators(graph)


def test_fuse_norms(rewritten):
    body = f"""{number("e", 1e-5)} m = ReduceMean<axes = [2,3]>(x) d = Sub(x, m) q = Mul(d, d)
        v = ReduceMean<axes = [2,3]>(q) w = Add(v, e) r = Sqrt(w) y = Div(d, r)"""
    assert "instance_norm" in operators(rewritten("fuse_norms", IMAGE, body))


def test_fuse_local_norms(rewritten):
    body = f"""{number("a", 0.5)} {number("b", 2)} {number("c", 0.75)} q = Mul(x, x)
        p = AveragePool<kernel_shape = [3,1], pads = [1,0,1,0], count_include_pad = 1>(q)
        s = Mul(p, a) t = Add(s, b) u = Pow(t, c) y = Div(x, u)"""
    assert "local_response_norm" in operators(rewritten("fuse_local_norms", IMAGE, body))


def test_avoid_squares(rewritten):
    body = f"""{number("two", 2)} a = Relu(x) b = Relu(z) p = Pow(a, two) q = Mul(b, b)
        s = Add(p, q) y = Sqrt(s)"""
    assert "div" in operators(rewritten("avoid_squares", f"{IMAGE}, float[1,2,1,4] z", body))


def test_fuse_functions(rewritten):
    assert len(rewritten("fuse_functions", IMAGE, "s = Sigmoid(x) y = Mul(x, s)").nodes) == 1


def test_channels_last(rewritten):
    graph = rewritten("channels_last", IMAGE, f"{CONV} a = Conv(x, w) b = Relu(a) y = Conv(b, w)")
    assert operators(graph) == ["transpose", "conv", "clip", "conv", "transpose"]


def test_fuse_pads(rewritten):
    body = (
        f"{CONV} p = Constant<value = int64[8] {{0,0,1,1,0,0,1,1}}>() a = Pad(x, p) y = Conv(a, w)"
    )
    assert "pad" not in operators(rewritten("fuse_pads", IMAGE, body))


def test_fuse_affine(rewritten):
    body = f"{CONV} {number('g', 3)} a = Conv(x, w) y = Mul(a, g)"
    assert operators(rewritten("fuse_affine", IMAGE, body)) == ["transpose", "conv", "transpose"]


def test_advance_clips(rewritten):
    body = f"{CONV} a = Conv(x, w) b = MaxPool<kernel_shape = [2,2]>(a) y = Relu(b)"
    assert operators(rewritten("advance_clips", IMAGE, body))[1:4] == ["conv", "clip", "max_pool"]


def test_split_gates(rewritten):
    body = """r = Constant<value = float[1,2,2] {1,-2,3,4}>() all, h = RNN<hidden_size = 2>(x, r, r)
        w = Constant<value = float[2,4] {1,-2,3,4,0,1,2,-1}>() t = Tanh(h) a = MatMul(t, w)
        b = MatMul(h, w) s = Add(a, b) g, n = Split<axis = 2>(s) y = Mul(g, n)"""
    graph = rewritten("split_gates", "float[2,1,2] x", body)
    gates = [node for node in graph.nodes if ".from_" in node.name]
    assert sorted(node.operator for node in gates) == ["add", "add", *["dense"] * 4]


def test_merge_clips(rewritten):
    (clip,) = rewritten("merge_clips", IMAGE, f"{number('c', 1)} a = Relu(x) y = Min(a, c)").nodes
    assert (clip.attributes["low"], clip.attributes["high"]) == (0, 1)
