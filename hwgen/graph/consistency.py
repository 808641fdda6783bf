"""What holds for every graph, whatever its operators. Each check raises `ValueError`."""

import numpy as np

from hwgen.graph.graph import Graph, Tensor
from hwgen.graph.quantization import ROUNDINGS
from hwgen.graph.state import check_states

_INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
PORT_TYPES = ("bool", "float16", "float32", "float64", *_INTEGERS)
# ONNX has these too, and they can stand inside a model.
_INNER_TYPES = (*PORT_TYPES, "bfloat16", "int4", "uint4", "int2", "uint2")
_WIDEST_CODES = -(2**31), 2**32 - 1
_INT64 = -(2**63), 2**63 - 1


def check_port_type(dtype: str) -> None:
    if dtype not in PORT_TYPES:
        raise ValueError(f"it has the type {dtype}; use {', '.join(PORT_TYPES)}")


def check_structure(graph: Graph, *, wide_codes: bool = False) -> None:
    """Every tensor is sound and has one source, which comes before its readers.

    With `wide_codes`, computed tensors may have 64 bits, as constants may.
    """
    for name, tensor in graph.tensors.items():
        if name != tensor.name:
            raise ValueError(f"the tensor {tensor.name!r} is listed as {name!r}")
        try:
            _check_tensor(tensor, wide_codes)
        except ValueError as error:
            raise ValueError(f"the tensor {name!r} {error}") from error
    known = {name for name, tensor in graph.tensors.items() if tensor.data is not None}

    def define(name: str, source: str) -> None:
        if name in known or name not in graph.tensors:
            cause = "has another source too" if name in known else "is not among the tensors"
            raise ValueError(f"{name!r}, {source}, {cause}")
        known.add(name)

    for name in graph.inputs:
        define(name, "an input")
    for node in graph.nodes:
        if missing := set(node.inputs) - known:
            raise ValueError(f"layer {node.name!r} reads {min(missing)!r} before anything makes it")
        if len(node.outputs) != 1:
            raise ValueError(f"layer {node.name!r} has {len(node.outputs)} results, and not one")
        define(node.outputs[0], f"the result of layer {node.name!r}")
    if missing := {*graph.outputs, *graph.tensors} - known:
        raise ValueError(f"nothing makes the tensor {min(missing)!r}")
    if not graph.inputs or not graph.outputs:
        raise ValueError("it has no inputs or no outputs")
    check_states(graph)


def _check_tensor(tensor: Tensor, wide_codes: bool) -> None:
    data = tensor.data
    if tensor.dtype not in _INNER_TYPES:
        raise ValueError(f"has the type {tensor.dtype}, where hwgen takes real numbers")
    if data is not None and data.shape != tensor.shape:
        raise ValueError(f"has the shape {tensor.shape} and values of shape {data.shape}")
    if data is not None and data.dtype.name not in _INNER_TYPES:
        raise ValueError(f"holds values of the type {data.dtype}")
    if tensor.quantization is not None:
        _check_grid(tensor, wide_codes)


def _check_grid(tensor: Tensor, wide_codes: bool) -> None:
    grid, codes = tensor.quantization, tensor.data
    assert grid is not None
    scale, zero_point = np.asarray(grid.scale), np.asarray(grid.zero_point)
    if grid.axis is not None and not 0 <= grid.axis < len(tensor.shape):
        raise ValueError(f"has scales along axis {grid.axis} of the shape {tensor.shape}")
    wanted = () if grid.axis is None else (tensor.shape[grid.axis],)
    if not scale.shape == zero_point.shape == wanted:
        raise ValueError(
            f"of shape {tensor.shape} has scales of shape {scale.shape} and zero points of shape "
            f"{zero_point.shape}"
        )
    # A channel of weights that are all zero may have the scale zero.
    usable = np.isfinite(scale) & (scale > 0 if codes is None else scale >= 0)
    if not usable.all() or scale.dtype.kind not in "fi":
        raise ValueError(f"has the scale {scale.flat[usable.argmin()]}, of type {scale.dtype}")
    if grid.rounding not in ("nearest", "sign", *ROUNDINGS):
        raise ValueError(f"has the unknown rounding {grid.rounding!r}")
    least, most = _INT64 if wide_codes or grid.format or codes is not None else _WIDEST_CODES
    if not least <= grid.low <= grid.high <= most:
        raise ValueError(f"has codes from {grid.low} to {grid.high}")
    whole = zero_point.astype(np.float64) - (grid.rounding == "sign") / 2
    is_code = (abs(whole) <= 2**32) & (whole == whole.round())
    if zero_point.dtype.kind not in "if" or not is_code.all():
        raise ValueError(f"has the zero point {zero_point}, of type {zero_point.dtype}")
    if grid.format and (zero_point.any() or (grid.format.block and codes is None)):
        raise ValueError(f"has the format {grid.format.name}, which does not suit it")
    if codes is None or not codes.size:
        return
    if codes.dtype.kind not in "iu" or not grid.low <= codes.min() <= codes.max() <= grid.high:
        raise ValueError(f"holds other values than the codes from {grid.low} to {grid.high}")
