"""A lowered program against the float meaning of the graph that it came from."""

from dataclasses import replace

import numpy as np
import pytest

from hwgen.data import load_dataset
from hwgen.integer import host
from hwgen.integer.golden import execute
from hwgen.integer.lowering import lower
from hwgen.integer.primitives import Reshape
from hwgen.ops.evaluate import evaluate
from hwgen.quant import Recipe, quantize
from hwgen.support.errors import InputError
from tests.integer.graphs import (
    RELU,
    compiled,
    conv,
    dense,
    largest_error,
    layer,
    normal,
    output_step,
    pool,
    samples,
    sequence,
)

MAP = (1, 7, 6, 4)
PADS = {"pads_before": (1, 0), "pads_after": (1, 2), "strides": (2, 1)}
RELU6 = layer("clip", low=0.0, high=6.0)
ONE_ROUNDING = {
    "conv": (MAP, [conv(5, 3, 2, 4, **PADS), RELU6], "Conv Rescale"),
    "depthwise": (MAP, [conv(8, 2, 3, 1, groups=4, dilations=(2, 1), **PADS)], "Conv Rescale"),
    "1-D": ((1, 9, 4), [conv(6, 3, 2, groups=2, pads_before=(2,), strides=(2,))], "Conv Rescale"),
    "dense rows": ((1, 3, 8), [dense(5, 8), RELU], "Conv Rescale"),
    "flatten": (MAP, [layer("reshape", shape=(1, 168)), dense(3, 168)], "Conv Rescale"),
    "chain": (
        MAP,
        [conv(3, 3, 3, 4), layer("mul", [2, -0.5, 1]), layer("add", [1, -4, 0.3]), RELU6],
        "Conv Rescale",
    ),
    "chain of zero": (
        MAP,
        [conv(3, 1, 1, 4), layer("mul", [0, 1e-20, 1]), layer("add", [1, -4, 0.3])],
        "Conv Rescale",
    ),
    "norm": (MAP, [layer("mul", normal(4)), layer("add", [0.3, 1, -2, 5])], "Rescale Rescale"),
    "per position": (MAP, [layer("mul", normal(7, 6, 1))], "Rescale"),
    "clip": (MAP, [layer("clip", low=-0.5, high=1.0)], "Rescale"),
    "clip above zero": (MAP, [layer("clip", low=20.0, high=30.0)], "Rescale"),
    "max": (MAP, [pool("max_pool", 2, 3, **PADS)], "Pool"),
    "average": (MAP, [pool("average_pool", 3, 3, count_padding=True, **PADS)], "Pool Rescale"),
    "uncounted": (MAP, [pool("average_pool", 3, 3, count_padding=False, **PADS)], "Pool Rescale"),
    "whole max": (MAP, [pool("max_pool", 7, 6)], "Reduce"),
    "whole average": (MAP, [pool("average_pool", 7, 6, count_padding=False)], "Reduce Rescale"),
    "mean": (MAP, [layer("mean", axes=(1, 2)), RELU], "Reduce Rescale"),
    "axes apart": (MAP, [layer("mean", axes=(1, 3))], "Reduce Reduce Rescale"),
    "reduce_max": (MAP, [layer("reduce_max", axes=(2,))], "Reduce"),
}


def kinds(program):
    return " ".join(type(s).__name__ for s in program.steps if not isinstance(s, Reshape))


def without_annotation(graph, *names):
    changed = {name: replace(graph.tensors[name], quantization=None) for name in names}
    return replace(graph, tensors={**graph.tensors, **changed})


@pytest.mark.parametrize(("shape", "layers", "steps"), ONE_ROUNDING.values(), ids=ONE_ROUNDING)
def test_a_layer_gives_the_nearest_code(shape, layers, steps):
    source = sequence(shape, *layers)
    graph = quantize(source, samples(source), Recipe(repairs=("rounding", "bias")))  # one scale
    assert kinds(lower(graph)) == steps
    (name,), data = graph.outputs, samples(graph)
    grid = graph.tensors[name].quantization
    exact = evaluate(without_annotation(graph, name), data.inputs)[name] / grid.scale
    expected = np.clip(exact + grid.zero_point, grid.low, grid.high)
    # TFLite's first rounding can add a quarter of a step to the half of the second.
    for rounding, tolerance in (("half_even", 0.54), ("twice", 0.79)):
        program = lower(replace(graph, metadata={"rounding": rounding}))
        (codes,) = execute(program, host.encode_inputs(program, data.inputs)).values()
        assert np.abs(codes.reshape(expected.shape) - expected).max() <= tolerance


def test_a_network_stays_near_its_float_model():
    graph = sequence(
        (1, 10, 10, 2),
        *(conv(4, 3, 3, 2), RELU, layer("mul", normal(4)), layer("add", normal(4))),
        *(pool("max_pool", 3, 3, strides=(3, 3)), layer("reshape", shape=(1, 16)), dense(5, 16)),
    )
    quantized, program = compiled(graph)
    assert largest_error(graph, program, samples(graph)) < 4 * output_step(quantized)
    assert [(step.name, step.output, step.sources) for step in program.steps[:2]] == [
        ("conv0", "conv0.sums", ("conv0",)),
        ("conv0", "clip1", ("conv0", "clip1")),
    ]
    assert program.values["clip1"].shape == (6, 6, 4)


def test_an_average_rounds_ties_away_from_zero():
    graph = sequence((1, 2, 1), pool("average_pool", 2, count_padding=True), dtype="int8")
    x = np.array([[1, 2], [2, 3], [-1, -2], [-128, -127]], np.int8).reshape(4, 2, 1)
    data = load_dataset(x, [graph.tensors["x"]])
    (result,) = host.run(lower(quantize(graph, data)), data).values()
    assert result.ravel().tolist() == [2, 3, -2, -128]


def test_edge_transposes_become_the_order_of_the_ports():
    first, last = layer("transpose", perm=(0, 2, 3, 1)), layer("transpose", perm=(0, 3, 1, 2))
    graph, program = compiled(sequence((1, 3, 5, 4), first, conv(2, 2, 2, 3), last))
    (entry,), (exit_,), data = program.inputs, program.outputs, samples(graph)
    assert (entry.shape, entry.axes) == ((1, 3, 5, 4), (0, 2, 3, 1))
    assert (exit_.shape, exit_.axes) == ((1, 2, 4, 3), (0, 2, 3, 1))
    described = entry.quantization.quantize(data.inputs["x"][:, 0].transpose(entry.axes), 4)
    assert np.array_equal(host.encode_inputs(program, data.inputs)[entry.value], described)
    assert largest_error(graph, program, data) <= 1.01 * output_step(graph)


def test_an_order_that_no_transpose_describes_has_no_axes():
    last = layer("transpose", perm=(0, 3, 1, 2)), layer("reshape", shape=(1, 84))
    graph, program = compiled(sequence(MAP, conv(2, 1, 1, 4), *last))
    assert program.outputs[0].axes is None
    assert largest_error(graph, program, samples(graph)) <= 1.01 * output_step(graph)


def test_what_lies_outside_the_annotations_runs_on_the_host():
    graph, _ = compiled(
        sequence((1, 8), layer("mul", 3), dense(4, 8), layer("add", normal(4)), RELU)
    )
    graph = without_annotation(graph, "x", *graph.outputs)
    program, data = lower(graph), samples(graph)
    assert kinds(program) == "Conv"
    assert program.inputs[0].quantization is program.outputs[0].quantization is None
    assert largest_error(graph, program, data) < 1e-5 * evaluate(graph, data.inputs)["clip3"].max()


def test_a_constant_can_be_the_larger_input():
    graph = sequence((1, 4), layer("add", normal(3, 4)))
    quantized, program = compiled(graph)
    assert largest_error(graph, program, samples(graph)) < 2 * output_step(quantized)


def test_what_has_no_hardware_is_refused_by_name():
    with pytest.raises(InputError, match=r"'conv0'.*1-D or 2-D maps"):
        compiled(sequence((1, 3, 5, 5, 1), conv(1, 2, 2, 2, 1)))


def test_clip_limits_that_differ_between_channels_are_refused():
    graph, _ = compiled(sequence((1, 4), dense(2, 4), RELU, layer("add", [1, 3])))
    with pytest.raises(InputError, match="differ between channels"):
        lower(without_annotation(graph, "clip1"))


def test_a_float_graph_is_refused():
    with pytest.raises(InputError, match="not quantized"):
        lower(sequence((1, 4), dense(2, 4)))
