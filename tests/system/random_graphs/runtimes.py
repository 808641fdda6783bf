"""Compares a TFLite or QONNX specimen with the runtime of its format."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from qonnx.custom_op.registry import getCustomOp

from hwgen.data import Dataset
from hwgen.frontends.tflite.file import read_model
from hwgen.graph.state import user_outputs
from hwgen.integer import host
from hwgen.ops.evaluate import evaluate
from tests.frontends.quantized.models import QONNX
from tests.frontends.tflite.checks import litert, micro
from tests.system.random_graphs.draft import run_runtime

_FLOAT_ERROR = 1e-4
_NEAR_A_TIE = 1e-5
_INEXACT = "BatchNormalization", "GlobalAveragePool", "LeakyRelu", "ReduceMean", "Sigmoid", "Tanh"


def _tflite_results(specimen, count):
    """tflite-micro is the reference for signed codes, and LiteRT's plain kernels for the rest."""
    types = {str(tensor.dtype) for tensor in read_model(specimen.model, "model").tensors}
    runtime = micro if types & {"int8", "int16"} else litert
    return runtime(specimen.model, list(specimen.feeds.values()), count)


def check_float_tflite(graph, specimen):
    ours = evaluate(graph, specimen.feeds, user_outputs(graph))
    for name, wanted in zip(ours, _tflite_results(specimen, len(ours)), strict=True):
        error = np.abs(ours[name] - wanted).max() / max(np.abs(wanted).max(), 1)
        assert error <= _FLOAT_ERROR, f"the float meaning of {name} is off by {error:g}"


def check_integer_tflite(program, specimen):
    ours = host.run(program, Dataset(specimen.feeds))
    for name, wanted in zip(ours, _tflite_results(specimen, len(ours)), strict=True):
        wrong = np.count_nonzero(ours[name].reshape(wanted.shape) != wanted)
        assert ours[name].dtype == wanted.dtype, f"the type of {name} changed"
        assert not wrong, f"{wrong} of the {wanted.size} values of {name} differ from TFLite's"


def check_qonnx(program, specimen):
    """Returns whether every sample gives qonnx's results.

    qonnx computes in float32. Unless that is exact, a value next to a tie can round either way,
    so its sample may differ.
    """
    model, values, agrees = specimen.model, _qonnx_values(specimen), True
    for name, actual in host.run(program, Dataset(specimen.feeds)).items():
        wanted = values[name].reshape(len(actual), -1)
        errors = np.abs(actual.reshape(wanted.shape) - wanted).max(axis=1)
        if (wrong := errors > _FLOAT_ERROR * max(np.abs(wanted).max(), 0.01)).any():
            excused = not _is_exact_in_float32(model) and _near_a_tie(model, values)[wrong].all()
            assert excused, f"{name} is {errors.max():g} from qonnx's"
            agrees = False
    return agrees


def _qonnx_values(specimen):
    """As qonnx's own executor does it, but with one session of ONNX Runtime for all samples."""
    model, computed = specimen.model, dict(specimen.feeds)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.domain == QONNX:
            known = computed if node.input[0] in computed else constants
            known[node.output[0]] = _quantized(node, constants | computed)
            continue
        feeds = {name: computed[name] for name in node.input if name in computed}
        graph = helper.make_graph(
            [node],
            "node",
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in feeds],
            [helper.make_empty_tensor_value_info(name) for name in node.output],
            [numpy_helper.from_array(constants[x], x) for x in {*node.input} & constants.keys()],
        )
        part = helper.make_model(graph, opset_imports=model.opset_import, ir_version=10)
        computed |= run_runtime(part, feeds)
    return constants | computed


def _quantized(node, values):
    getCustomOp(node).execute_node(values := dict(values), None)
    return values[node.output[0]].astype(np.float32)


def _is_exact_in_float32(model):
    """Whether all is sums and products of short binary fractions."""
    for node in model.graph.node:
        sizes = [np.prod(a.ints) for a in node.attribute if a.name == "kernel_shape"]
        divides = node.op_type == "AveragePool" and sizes[0] not in (1, 2, 4, 8, 16)
        if divides or node.op_type in (*_INEXACT, "FloatQuant"):
            return False
    constants = (numpy_helper.to_array(tensor) for tensor in model.graph.initializer)
    return not any((np.frexp(x)[0] * 2**10 % 1).any() for x in constants if x.dtype.kind == "f")


def _near_a_tie(model, values):
    """By sample, whether the last bits of a computed value decide what a quantizer makes of it."""
    near = False
    constants = {tensor.name for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.domain == QONNX and node.input[0] not in constants:
            x = values[node.input[0]]
            margin = _NEAR_A_TIE * np.abs(x).max() * (x != 0)
            low, high = (
                _quantized(node, values | {node.input[0]: x + n}) for n in (-margin, margin)
            )
            near |= (low != high).reshape(len(x), -1).any(axis=1)
    return near
