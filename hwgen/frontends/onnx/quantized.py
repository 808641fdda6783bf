"""Importers for ONNX's quantized operators: each is its float operator between two grids."""

from dataclasses import replace

import numpy as np
import onnx

from hwgen.frontends.onnx.call import Call, element_type, importer
from hwgen.frontends.onnx.formats import (
    blocked_constant,
    from_minifloat,
    holds_minifloats,
    minifloat_of,
    to_minifloat,
)
from hwgen.frontends.onnx.grids import (
    as_operator,
    coded_constant,
    finite,
    mapped,
    narrowed,
    plain_grid,
    read_codes,
    retyped,
    rounded,
    type_limits,
)
from hwgen.graph import Quantization
from hwgen.graph.formats import NumberFormat

DYNAMIC = (
    "DynamicQuantizeLinear",
    "com.microsoft.DynamicQuantizeMatMul",
    "com.microsoft.DynamicQuantizeLSTM",
)
DYNAMIC_ADVICE = (
    "the model is quantized dynamically, with new scales for every input, and hardware needs "
    "fixed ones; give hwgen the float model with --calibrate, or use ONNX Runtime's quantize_static"
)
_ONE, _ZERO = np.array(1, np.float32), np.array(0)


def _spread(call: Call, values: np.ndarray, shape: tuple[int, ...], axis: int) -> np.ndarray:
    """A scale or zero point, shaped to broadcast against the tensor that it belongs to."""
    if values.size == 1:
        return values.reshape(())
    if block := call.attribute("block_size", 0):
        if block < 0 or values.ndim != len(shape) or not -len(shape) <= axis < len(shape):
            raise ValueError(f"its blocks of {block} along axis {axis} do not fit {shape}")
        if values.shape[axis] != -(-shape[axis] // block):
            raise ValueError(f"it has {values.shape[axis]} scales for blocks of {block} in {shape}")
        return values.take(np.arange(shape[axis]) // block, axis)
    if values.ndim != 1 or not -len(shape) <= axis < len(shape) or len(values) != shape[axis]:
        raise ValueError(f"its scale or zero point of shape {values.shape} does not fit {shape}")
    return values.reshape(-1, *[1] * (len(shape) - 1 - axis % len(shape)))


def _parameters(
    call: Call, scale: int | None, zero_point: int, shape: tuple[int, ...], axis: int
) -> tuple[np.ndarray, np.ndarray]:
    scales = _ONE if scale is None else finite(call.constant(scale).astype(np.float32), "scale")
    zeros = call.constant(zero_point) if call.has(zero_point) else _ZERO
    if minifloat_of(zeros.dtype) and zeros.astype(np.float32).any():
        raise ValueError(f"its zero point has the type {zeros.dtype.name}, and must then be 0")
    zeros = zeros.astype(np.int64)
    return _spread(call, scales, shape, axis), _spread(call, zeros, shape, axis)


def _read(call: Call, codes: int, scale: int | None, zero_point: int, axis: int = 1) -> str:
    """The real values of the input `codes`. The other numbers are inputs too."""
    tensor = call.tensor(codes)
    scales, zeros = _parameters(call, scale, zero_point, tensor.shape, axis)
    if tensor.data is None and holds_minifloats(call, tensor.name):
        return from_minifloat(call, tensor.name, scales)
    element, step = minifloat_of(tensor.dtype) or (None, 1.0)
    if element is None:
        type_limits(np.dtype(tensor.dtype))
    if tensor.data is None:
        return read_codes(call, tensor.name, scales, zeros)
    steps = tensor.data.astype(np.float64) / step - zeros
    if (block := call.attribute("block_size", 0)) and scales.ndim:
        return blocked_constant(call, steps, scales * step, axis, block, element)
    return coded_constant(call, steps, scales * step, 0, element)


def _write(call: Call, source: str, scale: int, default: np.dtype, role: str = "codes") -> str:
    """`source` as integers, by the input `scale` and the zero point after it."""
    dtype = call.constant(scale + 1).dtype if call.has(scale + 1) else default
    axis = call.attribute("axis", 1)
    scales, zeros = _parameters(call, scale, scale + 1, call.shape(source), axis)
    if not scales.all():
        raise ValueError("its scale is zero; quantize the model again")
    if minifloat := minifloat_of(dtype):
        return _write_minifloat(call, source, scales, dtype, *minifloat)
    low, high = type_limits(dtype)
    if (data := call.editor.tensors[source].data) is not None:
        real = call.editor.tensors[source].real_data.astype(
            data.dtype if data.dtype.kind == "f" else "f4"
        )
        stated = _precision(call)
        with_type = np.result_type(real, scales) if stated is None else stated
        steps = finite(real, "values").astype(with_type) / scales.astype(with_type)
        codes = np.clip(np.rint(np.nan_to_num(steps.astype(np.float64))) + zeros, low, high)
        return call.editor.add_constant(call.name, codes.astype(np.int64).astype(dtype))
    if scales.size == zeros.size == 1 and scales > 0:
        result = rounded(
            call, *narrowed(call, source, Quantization(scales, zeros, low, high)), role
        )
    else:
        steps = mapped(call, source, ("mul", 1 / scales.astype(np.float64)))
        if zeros.any():  # ties go to even before the zero point is added
            span = high - low
            steps = rounded(call, steps, plain_grid(-span, span), "steps")
        result = rounded(call, mapped(call, steps, ("add", zeros)), plain_grid(low, high), role)
    call.editor.update_tensor(result, dtype=dtype.name)
    return result


def _write_minifloat(
    call: Call, source: str, scale: np.ndarray, dtype: np.dtype, kind: NumberFormat, step: float
) -> str:
    saturates, tensor = call.attribute("saturate", 1) or kind.bits < 8, call.editor.tensors[source]
    advice = "which hardware has no code for; set its attribute saturate to 1"
    if tensor.data is None:
        if not saturates:
            raise ValueError(f"it turns large values into NaN or infinity, {advice}")
        return to_minifloat(call, source, scale, kind, step)
    values = finite(tensor.real_data.astype(np.float32), "values") / scale
    if not (saturates or np.isfinite(values.astype(dtype).astype(np.float32)).all()):
        raise ValueError(f"it turns a weight into NaN or infinity, {advice}")
    codes = kind.nearest_element(values.astype(np.float64) / step) * step
    return call.editor.add_constant(call.name, np.asarray(codes).astype(dtype))


def _precision(call: Call) -> np.dtype | None:
    """The type in which QuantizeLinear divides, where the node states one."""
    if not (number := call.attribute("precision", 0)):
        return None
    dtype = element_type(number, "its precision")
    if dtype.name not in ("float16", "bfloat16", "float32", "float64"):
        raise ValueError(f"its precision is {dtype.name}, and must be a float of 16 bits or more")
    return dtype


@importer("QuantizeLinear", "com.microsoft.QuantizeLinear", value_inputs=(0, 1, 2))
def _quantize(call: Call) -> str:
    precision = _precision(call)
    if precision is not None and precision.itemsize < 4 and not call.is_constant(0):
        raise ValueError(
            f"its precision is {precision.name}, which rounds each value before it is quantized, "
            "and hardware divides exactly; set the attribute precision to FLOAT"
        )
    stated = call.attribute("output_dtype", 0) or onnx.TensorProto.UINT8
    return _write(call, call.activation(0), 1, element_type(stated), "")


@importer("DequantizeLinear", "com.microsoft.DequantizeLinear", value_inputs=(0, 1, 2))
def _dequantize(call: Call) -> str:
    if "float" not in call.tensor(1).dtype:
        raise ValueError(f"its scale has the type {call.tensor(1).dtype}, and must be a float")
    result = _read(call, 0, 1, 2, call.attribute("axis", 1))
    dtype = call.tensor(1).dtype
    call.editor.update_tensor(result, dtype="float32" if dtype.startswith("float8") else dtype)
    return result


def _finish(call: Call, result: str, scale: int) -> str:
    return _write(call, result, scale, np.dtype(call.tensor(0).dtype))


def _bias(call: Call, index: int, gain: float = 1.0) -> str | None:
    """Integers in units of the input's scale times the weights'."""
    if not call.has(index):
        return None
    scale = gain * call.real(1).ravel() * call.real(4).ravel()
    return coded_constant(call, call.constant(index), scale, 0)


@importer("QLinearConv")
def _conv(call: Call) -> str:
    inputs = _read(call, 0, 1, 2), _read(call, 3, 4, 5, 0), _bias(call, 8)
    return _finish(call, as_operator(call, "Conv", *inputs), 6)


@importer("QLinearMatMul")
def _matmul(call: Call) -> str:
    inputs = _read(call, 0, 1, 2, -2), _read(call, 3, 4, 5, -1)
    return _finish(call, as_operator(call, "MatMul", *inputs), 6)


@importer("com.microsoft.QGemm")
def _gemm(call: Call) -> str:
    weights = _read(call, 3, 4, 5, 0 if call.attribute("transB", 0) else 1)
    bias = _bias(call, 6, call.attribute("alpha", 1.0))
    result = as_operator(call, "Gemm", _read(call, 0, 1, 2), weights, bias)
    return _finish(call, result, 7) if call.has(7) else result


@importer("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul")
def _binary(call: Call) -> str:
    inputs = _read(call, 0, 1, 2), _read(call, 3, 4, 5)
    return _finish(call, as_operator(call, call.node.op_type.removeprefix("QLinear"), *inputs), 6)


@importer(
    "com.microsoft.QLinearAveragePool",
    "com.microsoft.QLinearGlobalAveragePool",
    "com.microsoft.QLinearLeakyRelu",
    "com.microsoft.QLinearSigmoid",
    "com.microsoft.QLinearSoftmax",
)
def _unary(call: Call) -> str:
    source, is_last = _read(call, 0, 1, 2), call.attribute("channels_last", 0)
    source = call.channels_first(source) if is_last else source
    inner = replace(call, opset=call.attribute("opset", call.opset))
    result = as_operator(inner, call.node.op_type.removeprefix("QLinear"), source)
    return _finish(call, call.channels_last(result) if is_last else result, 3)


@importer("com.microsoft.QLinearConcat")
def _concat(call: Call) -> str:
    parts = [_read(call, i, i + 1, i + 2) for i in range(2, len(call.inputs), 3)]
    return _write(call, as_operator(call, "Concat", *parts), 0, np.dtype(call.tensor(2).dtype))


@importer("ConvInteger", "MatMulInteger")
def _integer_sums(call: Call) -> str:
    operator = call.node.op_type.removesuffix("Integer")
    axes = (1, 0) if operator == "Conv" else (-2, -1)
    inputs = _read(call, 0, None, 2, axes[0]), _read(call, 1, None, 3, axes[1])
    return retyped(call, as_operator(call, operator, *inputs), "int32", "sums")
