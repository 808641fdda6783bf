"""Writers for the layers with weights, for pooling and for reductions."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hwgen.exports.onnx.builder import REAL, Value
from hwgen.exports.onnx.call import Call, writer
from hwgen.exports.onnx.grids import paired_again, stated, transposed
from hwgen.graph import Quantization, Tensor
from hwgen.ops.colour import colour_matrix
from hwgen.ops.pooling import window_counts

_INT32 = np.iinfo(np.int32)
_COLOUR_STEPS = 1 << 22


def _window(call: Call) -> dict[str, Any]:
    given = call.attributes
    pads = (*given["pads_before"], *given["pads_after"])
    dilations = given["dilations"] if max(given["dilations"]) > 1 else None
    return {"strides": given["strides"], "dilations": dilations, "pads": pads}


def _bias(call: Call) -> list[Tensor]:
    """The bias, if any. Integer kernels take it in units of the sums, so any other is float."""
    if len(call.inputs) < 3:
        return []
    bias, weights, source = call.parameter(2), call.parameter(1), call.inputs[0]
    grid = source.grid if isinstance(source, Value) else None
    own = None if weights.format else weights.quantization
    if grid and own and not own.axis and bias.quantization and not call.float_parameters:
        unit = np.asarray(stated(own).scale.astype(np.float64) * grid.scale)
        exact = bias.real_data / unit
        codes = np.rint(exact)
        if np.allclose(exact, codes, rtol=1e-6, atol=0) and np.abs(codes).max() <= _INT32.max:
            zeros, axis = np.zeros(unit.shape, np.int64), 0 if unit.ndim else None
            sums = Quantization(unit, zeros, _INT32.min, _INT32.max, axis)
            return [replace(bias, data=codes.astype(np.int64), quantization=sums)]
    return [replace(bias, data=bias.real_data, quantization=None)]


@writer("conv", channels_first=True)
def _conv(call: Call) -> Value:
    last = len(call.shapes[1]) - 1
    weights = transposed(call.parameter(1), (0, last, *range(1, last)))
    return call.add(
        "Conv",
        call.real(),
        call.weights(weights),
        *map(call.constant, _bias(call)),
        kernel_shape=weights.shape[2:],
        group=call.attributes["groups"],
        **_window(call),
    )


@writer("dense")
def _dense(call: Call) -> Value:
    weights, bias = call.parameter(1), [call.constant(tensor) for tensor in _bias(call)]
    if len(call.shapes[0]) == 2:
        return call.add("Gemm", call.real(), call.weights(weights), *bias, transB=1)
    sums = call.add("MatMul", call.real(), call.weights(transposed(weights, (1, 0))))
    return call.add("Add", sums, *bias) if bias else sums


def _inputs_first(weights: Tensor, groups: int) -> Tensor | None:
    """The weights as (inputs, outputs per group, kernel...), unless no axis has their scales."""
    assert weights.data is not None
    grid, last = weights.quantization, len(weights.shape) - 1
    if groups == 1:
        return transposed(weights, (last, 0, *range(1, last)))
    if grid is not None and grid.axis is not None:
        if grid.axis or weights.shape[0] != groups:
            return None
        grid = weights.take(np.arange(groups).repeat(weights.shape[-1])).quantization
    by_group = np.moveaxis(weights.data.reshape(groups, -1, *weights.shape[1:]), -1, 1)
    data = by_group.reshape(-1, *by_group.shape[2:])
    return replace(weights, shape=data.shape, data=data, quantization=grid)


@writer("conv_transpose", channels_first=True)
def _conv_transpose(call: Call) -> Value:
    weights, groups, window = call.parameter(1), call.attributes["groups"], _window(call)
    pads, biases = np.reshape(window["pads"], (2, -1)), _bias(call)
    margins = (-pads).clip(min=0)
    window |= {"pads": pads.clip(min=0).ravel().tolist(), "kernel_shape": weights.shape[1:-1]}
    if not margins[0].any() and (margins[1] < window["strides"]).all():
        window["output_padding"], margins = margins[1].tolist(), 0 * margins
    inner_biases = [] if margins.any() else biases
    if whole := _inputs_first(weights, groups):
        constants = [call.weights(whole), *map(call.constant, inner_biases)]
        result = call.add("ConvTranspose", call.real(), *constants, group=groups, **window)
    else:
        parts, depth = [], weights.shape[-1]
        for group, rows in enumerate(np.arange(weights.shape[0]).reshape(groups, -1)):
            own = _inputs_first(weights.take(rows), 1)
            assert own is not None
            inputs = [call.weights(own), *(call.constant(bias.take(rows)) for bias in inner_biases)]
            ends = [group * depth], [(group + 1) * depth]
            source = call.builder.add("Slice", call.real(), *ends, [1])
            source = paired_again(call.builder, replace(source, grid=call.real().grid))
            parts.append(call.add("ConvTranspose", source, *inputs, **window))
        result = call.add("Concat", *parts, axis=1)
    if not margins.any():
        return result
    result = call.add("Pad", result, np.pad(margins, ((0, 0), (2, 0))).ravel())
    for bias in biases:
        by_channel = bias.real_data.reshape(-1, *[1] * pads.shape[1])
        result = call.add("Add", result, by_channel.astype(REAL))
    return result


@writer("yuv_to_rgb")
def _yuv_to_rgb(call: Call) -> Value:
    matrix, black = colour_matrix(call.attributes)
    weights = Tensor(f"{call.builder.scope}/matrix", matrix.shape, data=matrix.T)
    if call.is_quantized:  # as codes, so that the model has no float weights left to quantize
        scale = np.array(np.abs(matrix).max() / _COLOUR_STEPS, REAL)
        grid = Quantization(scale, np.array(0), -_COLOUR_STEPS, _COLOUR_STEPS)
        weights = replace(weights, data=grid.quantize(matrix.T, 2), quantization=grid)
    product = call.add("MatMul", call.real(), call.constant(weights))
    # ONNX Runtime would fuse an Add into a kernel that has no such wide weights.
    return call.add("Sub", product, (matrix @ black).astype(REAL))


@writer("embedding")
def _embedding(call: Call) -> Value:
    indices = call.input(0)
    if indices.dtype not in ("int32", "int64"):
        indices = call.input(0, "int64")
    return call.add("Gather", call.real(1), indices)


def _pool(call: Call, kind: str, fill: float, **settings: Any) -> tuple[Value, bool]:
    """The result, and whether its padding became a Pad, as ONNX Runtime needs for wide pads."""
    source, window, kernel = call.real(), _window(call), call.attributes["kernel"]
    pads = np.reshape(window["pads"], (2, -1))
    if is_wide := bool((pads >= kernel).any()):
        source = call.builder.add("Pad", source, np.pad(pads, ((0, 0), (2, 0))).ravel(), fill)
        del window["pads"]
    return call.add(kind, source, kernel_shape=kernel, **window, **settings), is_wide


@writer("max_pool", channels_first=True)
def _max_pool(call: Call) -> Value:
    grid = call.real().grid
    least = grid.dequantize(np.array(grid.low), 0) if grid else np.finfo(REAL).min
    return _pool(call, "MaxPool", float(least))[0]


@writer("average_pool", channels_first=True)
def _average_pool(call: Call) -> Value:
    counts_pads = call.attributes["count_padding"]
    result, is_padded = _pool(call, "AveragePool", 0.0, count_include_pad=int(counts_pads))
    if counts_pads or not is_padded:
        return result
    counts = window_counts((1, *call.shapes[0][2:], 1), call.attributes)[..., 0]
    return call.add("Mul", result, (math.prod(call.attributes["kernel"]) / counts).astype(REAL))


def _reduction(kind: str, call: Call) -> Value:
    axes, rank = call.attributes["axes"], len(call.shapes[0])
    if kind == "ReduceMean" and rank > 2 and axes == tuple(range(2, rank)):
        return call.add("GlobalAveragePool", call.real())
    return call.add(kind, call.real(), axes, noop_with_empty_axes=None if axes else 1)


writer("mean")(partial(_reduction, "ReduceMean"))
writer("sum")(partial(_reduction, "ReduceSum"))
writer("reduce_max")(partial(_reduction, "ReduceMax"))
writer("reduce_min")(partial(_reduction, "ReduceMin"))
