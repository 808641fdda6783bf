"""The checks that need no simulator: against ONNX Runtime, the proofs and the quantized graph."""

from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto, helper

from hwgen.graph.host_part import nodes_between
from hwgen.graph.state import user_outputs
from hwgen.integer import host
from hwgen.integer.golden import execute
from hwgen.ops.evaluate import evaluate
from hwgen.quant.probe import Probe
from tests.system.random_graphs.draft import run_runtime

_FLOAT_ERROR = 1e-4
_SHAKE = 2e-6
# ONNX Runtime's sigmoid is a quotient of polynomials, whose error does not shrink with its result.
_SIGMOID_ERROR = 1e-7
_SHAKEN_RUNS = 8
# In steps of a result: half a step each for its rounding and its constants, and float32's noise.
MOST_STEPS = 1.05


def check_float_meaning(graph, specimen):
    """More than float32's error is allowed only where such error moves ONNX Runtime's result."""
    expected, shaken = run_runtime(specimen.reference, specimen.feeds), None
    assert list(user_outputs(graph)) == list(expected)
    for name, actual in evaluate(graph, specimen.feeds, expected).items():
        wanted = expected[name].astype(np.float64)
        assert graph.tensors[name].dtype == expected[name].dtype, f"the type of {name} changed"
        assert actual.shape == wanted.shape, f"{name} is {actual.shape}, not {wanted.shape}"
        error = np.abs(actual - wanted).max() - _FLOAT_ERROR * max(np.abs(wanted).max(), 0.01)
        if not error <= 0:
            shaken = shaken or _shaken_outputs(specimen)
            moved = np.abs(shaken[name].reshape(-1, *wanted.shape) - wanted).max()
            assert error <= 2 * moved, f"the float meaning of {name} is off by {error:g}"


def _shaken_outputs(specimen):
    """Several runs, with a random error in the last bits of every computed float."""
    model = onnx.shape_inference.infer_shapes(specimen.reference, data_prop=True)
    kinds = {v.name: v.type.tensor_type.elem_type for v in model.graph.value_info}
    kinds |= {v.name: v.type.tensor_type.elem_type for v in model.graph.output}
    nodes = []
    for node in model.graph.node:
        nodes.append(node)
        for index, name in enumerate(node.output):
            if kinds.get(name) == TensorProto.FLOAT:
                node.output[index], noise, seed = f"{name}.exact", f"{name}.noise", len(nodes) + 0.0
                exact = [node.output[index]]
                how, low, high = "Mul", 1 - _SHAKE, 1 + _SHAKE
                if node.op_type == "Sigmoid":
                    how, low, high = "Add", -_SIGMOID_ERROR, _SIGMOID_ERROR
                size = {"low": low, "high": high}
                nodes += [
                    helper.make_node("RandomUniformLike", exact, [noise], seed=seed, **size),
                    helper.make_node(how, [*exact, noise], [name]),
                ]
    graph = model.graph
    graph.CopyFrom(helper.make_graph(nodes, "shaken", graph.input, graph.output, graph.initializer))
    return run_runtime(
        model, {n: np.concatenate([x] * _SHAKEN_RUNS) for n, x in specimen.feeds.items()}
    )


def checked_values(program, codes):
    """Every value of the golden model, none of which may leave its proven range."""
    values = execute(
        program, codes, program.values.keys() & {*codes, *(s.output for s in program.steps)}
    )
    for name, array in values.items():
        proven = program.values[name].range
        inside = proven.low <= array.min() and array.max() <= proven.high
        assert inside, f"{name} goes from {array.min()} to {array.max()}, outside {proven}"
    return values


def harsher_feeds(graph, feeds, random):
    """`feeds`, and as many frames again in which the floats are at or beyond their grids' ends."""
    harsher = {}
    for name, samples in feeds.items():
        more, grid = random.permutation(samples), graph.tensors[name].quantization
        if samples.dtype == np.float32 and grid:
            codes = random.integers(grid.low, grid.high, samples.shape, endpoint=True)
            codes[:2] = random.choice([grid.low, grid.high], codes[:2].shape)
            codes[2], codes[3] = grid.low, grid.high
            more = grid.dequantize(codes, 0).astype(np.float32)
        harsher[name] = np.concatenate([samples, more])
    return harsher


def check_each_node(graph, program, feeds):
    """Each rounded tensor is near what its float operators make of the golden model's inputs.

    Saving work in the program must change no output.
    """
    probe = Probe(graph)
    golden = probe.read(feeds, probe.visible)
    outputs = host.decode_outputs(program, execute(program, host.encode_inputs(program, feeds)))
    for name, actual in outputs.items():
        same = actual.reshape(golden[name].shape) == golden[name].astype(actual.dtype)
        assert same.all(), f"simplifying the program changed {name}"
    for name in (name for name in graph.producers if name in golden):
        tensor, (least, most) = graph.tensors[name], _exact_span(graph, name, golden)
        actual, step = golden[name], _FLOAT_ERROR * max(np.abs(golden[name]).max(), 0.01)
        allowed = MOST_STEPS + (graph.metadata.get("rounding") == "floor") / 2
        if grid := tensor.quantization:
            ends = grid.dequantize(np.array([grid.low, grid.high]), 0)
            least, most, step = least.clip(*ends), most.clip(*ends), grid.scale
            if grid.format:  # its steps grow with its values
                step = np.maximum(step, np.abs(actual) / 2**grid.format.mantissa_bits)
        apart = np.nan_to_num(np.maximum(least - actual, actual - most) / step).max()
        operator = graph.producers[name].operator
        assert apart <= allowed, f"{operator} {name} is {apart:.3g} steps from its float operator"


def _exact_span(graph, name, golden):
    """The least and greatest unrounded results for inputs within float32's error of `golden`."""
    nodes = tuple(nodes_between(graph, golden.keys() - {name}, [name]))
    inputs = tuple({x: None for node in nodes for x in node.inputs if x in golden})
    bare = {x: replace(graph.tensors[x], quantization=None) for x in (*inputs, name)}
    part = replace(graph, tensors={**graph.tensors, **bare}, nodes=nodes, inputs=inputs)
    results = []
    for first, others in (0, 0), (1, 1), (-1, -1), (1, -1), (-1, 1):
        feeds = {}
        for x, sign in zip(inputs, (first, *[others] * len(inputs)), strict=False):
            is_real = graph.tensors[x].quantization and "float" in graph.tensors[x].dtype
            feeds[x] = golden[x].astype(np.float64) * (1 + sign * 3e-7 * bool(is_real))
        with np.errstate(all="ignore"):
            results.append(evaluate(part, feeds, [name])[name])
    # A step can be finer than the float32 in which the model computes, as that of a cosine near 1.
    with np.errstate(all="ignore"):
        results.append(
            evaluate(part, {x: golden[x].astype(np.float32) for x in inputs}, [name])[name]
        )
    return np.min(results, axis=0), np.max(results, axis=0)
