"""Compare an imported graph with its source's own runtime."""

import numpy as np

from hwgen.frontends import load_model
from hwgen.ops.evaluate import evaluate
from hwgen.passes import prepare
from tests.models import run_onnx


def operators(graph):
    return [node.operator for node in graph.nodes]


def outline(graph):
    return [(n.name, n.operator, dict(n.attributes), n.sources) for n in graph.nodes]


def assert_computes(graph, feeds, expected):
    """`feeds` and `expected` hold whole batches, in the source model's shapes."""
    assert graph.outputs == tuple(expected)
    samples = {name: x.reshape(-1, *graph.tensors[name].shape) for name, x in feeds.items()}
    for name, actual in evaluate(graph, samples).items():
        assert actual.shape[1:] == graph.tensors[name].shape
        assert actual.shape[2:] == expected[name].shape[1:]
        assert actual.size == expected[name].size
        np.testing.assert_allclose(actual.ravel(), expected[name].ravel(), rtol=1e-4, atol=1e-4)


def check(model, directory, *outputs):
    """Check `model` against ONNX Runtime before and after the passes; return the prepared graph."""
    path = model.save(directory, *outputs)
    feeds = {
        name: model.weights(*(3 if isinstance(size, str) else size for size in shape))
        for name, shape in model.inputs.items()
    }
    expected = run_onnx(path, feeds)
    imported = load_model(path)
    prepared = prepare(imported)
    again = prepare(prepared)
    for graph in (imported, prepared, again):
        assert_computes(graph, feeds, expected)
    assert outline(again) == outline(prepared)
    return prepared
