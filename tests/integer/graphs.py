"""Small float graphs in canonical operators, and ways to run them."""

import numpy as np

from hwgen.data import load_dataset
from hwgen.graph import GraphEditor, Tensor
from hwgen.integer import host
from hwgen.integer.lowering import lower
from hwgen.ops.builder import add_node
from hwgen.ops.evaluate import evaluate
from hwgen.quant import quantize


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def window(rank=2, **changes):
    ones, zeros = (1,) * rank, (0,) * rank
    return {"strides": ones, "dilations": ones, "pads_before": zeros, "pads_after": zeros} | changes


def layer(operator, *constants, **attributes):
    return operator, constants, attributes


def conv(*shape, groups=1, **changes):
    attributes = window(len(shape) - 2, groups=groups, **changes)
    return layer("conv", normal(*shape), normal(shape[0]), **attributes)


def dense(outputs, inputs):
    return layer("dense", normal(outputs, inputs), normal(outputs))


def pool(operator, *kernel, **changes):
    return layer(operator, kernel=kernel, **window(len(kernel), **changes))


RELU = layer("clip", low=0.0, high=None)


def sequence(shape, *layers, dtype="float32"):
    """Input `x`, then the layers, which are named by operator and position."""
    editor = GraphEditor()
    last = editor.tensor_names.claim("x")
    editor.tensors[last] = Tensor(last, shape, dtype)
    editor.inputs.append(last)
    for index, (operator, constants, attributes) in enumerate(layers):
        names = [editor.add_constant("c", np.asarray(data, np.float32)) for data in constants]
        last = add_node(editor, operator, [last, *names], name=f"{operator}{index}", **attributes)
        editor.update_tensor(last, dtype="float32")
    editor.outputs.append(last)
    return editor.finish()


def samples(graph, count=24):
    """Data that is off centre, so that zero points are not zero."""
    tensor = graph.tensors["x"]
    return load_dataset(normal(count, *tensor.shape) + 1.5, [tensor])


def compiled(graph):
    quantized = quantize(graph, samples(graph))
    return quantized, lower(quantized)


def largest_error(reference, program, data):
    """The greatest distance between the program's output and the graph's, in real units."""
    (actual,) = host.run(program, data).values()
    (expected,) = evaluate(reference, data.inputs).values()
    return np.abs(actual.reshape(expected.shape) - expected).max()


def output_step(graph):
    return float(graph.tensors[graph.outputs[0]].quantization.scale)
