"""Importers of the operators that move values, and the arithmetic on shapes that feeds them."""

import math

import numpy as np

from hwgen.frontends.constant_parts import pad_for_constants
from hwgen.frontends.tflite.call import FOLDERS, IMPORTERS, Call, axis_of, same_grid
from hwgen.graph import Shape, Tensor
from hwgen.ops.reshuffle import as_repeat


@IMPORTERS.register("RESHAPE")
def _reshape(call: Call) -> str:
    if call.has(1) and len(call.input(1).shape) == 1:
        shape = call.integers(1, "shape")
    else:
        shape = call.option("NewShape", ()) or call.result.shape
    size = math.prod(call.input().shape)
    if shape == (0,) and size == 1:  # how old converters wrote the shape of a scalar
        shape = ()
    return _moved(call, "reshape", shape=np.broadcast_to(False, size).reshape(shape).shape)


@IMPORTERS.register("SQUEEZE")
def _squeeze(call: Call) -> str:
    shape = call.input().shape
    named = {axis_of(axis, len(shape)) for axis in call.option("SqueezeDims", ())}
    kept = (n for axis, n in enumerate(shape) if (axis not in named if named else n != 1))
    return _moved(call, "reshape", shape=tuple(kept))


@IMPORTERS.register("EXPAND_DIMS")
def _expand_dims(call: Call) -> str:
    shape = call.input().shape
    axis = axis_of(int(call.constant(1, "axis").item()), len(shape) + 1)
    return _moved(call, "reshape", shape=(*shape[:axis], 1, *shape[axis:]))


@IMPORTERS.register("TRANSPOSE")
def _transpose(call: Call) -> str:
    rank = len(call.input().shape)
    perm = tuple(axis_of(axis, rank) for axis in call.integers(1, "order of axes"))
    return _moved(call, "transpose", perm=perm)


@IMPORTERS.register("DEPTH_TO_SPACE")
def _depth_to_space(call: Call) -> str:
    return _moved(call, "depth_to_space", block=call.option("BlockSize"), mode="DCR")


@IMPORTERS.register("PAD", "PADV2")
def _pad(call: Call) -> str:
    amounts, old, new = call.integers(1, "padding"), call.input().quantization, call.result
    if len(amounts) != 2 * len(call.input().shape) or min(amounts, default=0) < 0:
        raise ValueError(f"the padding {amounts} does not fit the shape {call.input().shape}")
    value = call.constant(2, "fill value").item() if call.has(2) else None
    if old is not None and new.quantization is not None:
        code = new.quantization.zero_point if value is None else value
        value = old.scale * (code - old.zero_point)
    if not math.isfinite(value or 0):
        raise ValueError(f"it pads with {value}; use a finite value")
    sides = {"pads_before": amounts[::2], "pads_after": amounts[1::2]}
    return _moved(call, "pad", **sides, value=float(value or 0))


@IMPORTERS.register("RESIZE_NEAREST_NEIGHBOR")
def _resize(call: Call) -> str:
    shape, sizes = call.input().shape, call.integers(1, "size")
    if len(shape) != 4 or len(sizes) != 2 or min(sizes) < 1:
        raise ValueError(f"it cannot resize the shape {shape} to {sizes}")
    rows, columns = (
        as_repeat(_nearest(call, old, new), old) for old, new in zip(shape[1:3], sizes, strict=True)
    )
    factors, shifts = zip((1, 0), rows, columns, (1, 0), strict=True)
    return _moved(call, "resize", factors=factors, shifts=shifts)


def _nearest(call: Call, old: int, new: int) -> np.ndarray:
    """The position that each result copies, which the kernel finds in float32."""
    corners = bool(call.option("AlignCorners"))
    spare = int(corners and new > 1)
    centres = np.arange(new, dtype=np.float32) + (0.5 if call.option("HalfPixelCenters") else 0)
    positions = (centres * (np.float32(old - spare) / np.float32(new - spare))).astype(np.float64)
    return np.floor(positions + (0.5 if corners else 0)).astype(int).clip(0, old - 1)


@IMPORTERS.register("CONCATENATION")
def _concat(call: Call) -> str:
    axis = axis_of(call.option("Axis"), len(call.input().shape))
    parts = [_on_result_grid(call, call.operand(i)) for i in range(len(call.inputs))]
    if call.option("FusedActivationFunction"):
        raise ValueError("it has a fused activation, which the runtimes refuse; make it a layer")
    tensors = [call.editor.tensors[name] for name in parts]
    if len({tensor.data is None for tensor in tensors}) == 1:
        return call.rounded(call.add("concat", parts, axis=axis))
    padded, whole = pad_for_constants(
        tensors, axis, lambda name, **sides: call.rounded(call.add("pad", [name], **sides))
    )
    joined = call.rounded(call.add("concat", padded, axis=axis))
    return call.rounded(call.add("add", [joined, call.add_constant(whole)]))


def _on_result_grid(call: Call, part: Tensor) -> str:
    if same_grid(part.quantization, call.result.quantization):
        return part.name
    if part.data is not None:
        raise ValueError(f"its constant {part.name!r} has another scale than its result")
    name = f"{call.name}.rescale"
    return call.rounded(call.node(name, "reshape", [part.name], shape=part.shape, for_concat=True))


def _moved(call: Call, operator: str, **attributes: object) -> str:
    source = call.operand()
    return call.copied(call.add(operator, [source.name], **attributes), source)


@IMPORTERS.register("SHAPE")
def _shape(call: Call) -> str:
    return call.add_constant(np.array(call.input().shape, call.result.dtype))


@FOLDERS.register("PACK")
def _pack(call: Call) -> np.ndarray:
    parts = [call.constant(index, "parts") for index in range(len(call.inputs))]
    return np.stack(parts, call.option("Axis"))


@FOLDERS.register("CAST")
def _cast(call: Call) -> np.ndarray:
    return call.constant(0, "input").astype(call.result.dtype)


@FOLDERS.register("GATHER")
def _gather(call: Call) -> np.ndarray:
    data, indices = call.constant(0, "input"), call.constant(1, "indices").astype(np.int64)
    axis = axis_of(call.option("Axis"), data.ndim)
    if call.option("BatchDims") or ((indices < 0) | (indices >= data.shape[axis])).any():
        raise ValueError("it has batch axes, or an index outside its input")
    return data.take(indices, axis)


@FOLDERS.register("REDUCE_PROD")
def _product(call: Call) -> np.ndarray:
    data = _plain(call, 0)
    return data.prod(call.integers(1, "axes"), data.dtype, keepdims=bool(call.option("KeepDims")))


@FOLDERS.register("FLOOR_DIV")
def _floor_divide(call: Call) -> np.ndarray:
    return _plain(call, 0) // _plain(call, 1)


@FOLDERS.register("SLICE")
def _slice(call: Call) -> np.ndarray:
    spans = zip(call.integers(1, "start"), call.integers(2, "size"), strict=True)
    return _indexed(call, [slice(start, None if n < 0 else start + n) for start, n in spans])


@FOLDERS.register("STRIDED_SLICE")
def _strided_slice(call: Call) -> np.ndarray:
    if call.option("EllipsisMask") or call.option("NewAxisMask") or call.option("Offset"):
        raise ValueError("it has an ellipsis, a new axis or an offset; index each axis plainly")
    limits: list[Shape] = [call.integers(index, "limits") for index in (1, 2, 3)]
    index: list[int | slice] = []
    for axis, (start, end, step) in enumerate(zip(*limits, strict=True)):
        from_first, to_last, shrinks = (
            call.option(f"{mask}Mask") >> axis & 1 for mask in ("Begin", "End", "ShrinkAxis")
        )
        span = slice(None if from_first else start, None if to_last else end, step)
        index.append((span.start or 0) if shrinks else span)
    return _indexed(call, index)


def _indexed(call: Call, index: list[int | slice] | list[slice]) -> np.ndarray:
    try:
        return call.constant(0, "input")[tuple(index)]
    except IndexError as error:
        raise ValueError(str(error)) from error


def _plain(call: Call, index: int) -> np.ndarray:
    if call.input(index).quantization is not None:
        raise ValueError("it computes on quantized constants alone; convert the model again")
    return call.constant(index, "input")
