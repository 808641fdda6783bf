"""Importers of the operators that move values, and the arithmetic on shapes that feeds them."""

import math

import numpy as np

from hwgen.frontends.constant_parts import pad_for_constants
from hwgen.frontends.indexing import axis_of
from hwgen.frontends.tflite.call import FOLDERS, IMPORTERS, Call
from hwgen.frontends.tiling import tiling_steps
from hwgen.graph import Shape, Tensor
from hwgen.graph.limits import FOLDED, check_size
from hwgen.graph.quantization import same_grid


@IMPORTERS.register("RESHAPE")
def _reshape(call: Call) -> str:
    if call.has(1) and len(call.input(1).shape) == 1:
        shape = call.integers(1, "shape")
    else:
        shape = call.option("NewShape", ()) or call.result.shape
    size = math.prod(call.input().shape)
    if shape == (0,) and size == 1:  # how old converters wrote the shape of a scalar
        shape = ()
    return moved(call, "reshape", shape=np.broadcast_to(False, size).reshape(shape).shape)


@IMPORTERS.register("SQUEEZE")
def _squeeze(call: Call) -> str:
    shape = call.input().shape
    named = {axis_of(axis, len(shape)) for axis in call.option("SqueezeDims", ())}
    kept = (n for axis, n in enumerate(shape) if (axis not in named if named else n != 1))
    return moved(call, "reshape", shape=tuple(kept))


@IMPORTERS.register("EXPAND_DIMS")
def _expand_dims(call: Call) -> str:
    shape = call.input().shape
    axis = axis_of(call.integer(1, "axis"), len(shape) + 1)
    return moved(call, "reshape", shape=(*shape[:axis], 1, *shape[axis:]))


@IMPORTERS.register("TRANSPOSE")
def _transpose(call: Call) -> str:
    rank = len(call.input().shape)
    perm = tuple(axis_of(axis, rank) for axis in call.integers(1, "order of axes"))
    return moved(call, "transpose", perm=perm)


def _tiled(call: Call, shape: Shape, repeats: Shape) -> str:
    """Input 0, read as `shape`."""
    source = call.operand()
    name = call.add("reshape", [source.name], shape=shape) if shape != source.shape else source.name
    for operator, attributes in tiling_steps(shape, repeats) or [("reshape", {"shape": shape})]:
        name = call.add(operator, [call.rounded(name, source)], **attributes)
    return call.copied(name, source)


@IMPORTERS.register("TILE")
def _tile(call: Call) -> str:
    return _tiled(call, call.input().shape, call.integers(1, "repeats"))


@IMPORTERS.register("BROADCAST_TO")
def _broadcast(call: Call) -> str:
    old, new = call.input().shape, call.integers(1, "shape")
    check_size(new)
    if np.broadcast_shapes(old, new) != new:
        raise ValueError(f"the shape {old} does not broadcast to {new}")
    old = (1,) * (len(new) - len(old)) + old
    return _tiled(call, old, tuple(after // size for size, after in zip(old, new, strict=True)))


@IMPORTERS.register("DEPTH_TO_SPACE")
def _depth_to_space(call: Call) -> str:
    return moved(call, "depth_to_space", block=call.option("BlockSize"), mode="DCR")


@IMPORTERS.register("PAD", "PADV2")
def _pad(call: Call) -> str:
    amounts = call.integers(1, "padding")
    if len(amounts) != 2 * len(call.input().shape) or min(amounts, default=0) < 0:
        raise ValueError(f"the padding {amounts} does not fit the shape {call.input().shape}")
    value = fill_value(call, call.constant(2, "fill value").item() if call.has(2) else None)
    return moved(call, "pad", pads_before=amounts[::2], pads_after=amounts[1::2], value=value)


def fill_value(call: Call, stated: float | None = None) -> float:
    """What a kernel pads with, as a real value of its input: `stated`, or the result's zero."""
    old, new, value = call.operand().quantization, call.result.quantization, stated or 0.0
    if old is not None and new is not None:
        code = new.zero_point if stated is None else stated
        value = float(old.scale * (code - old.zero_point))
    if not math.isfinite(value):
        raise ValueError(f"it pads with {value}; use a finite value")
    return float(value)


@IMPORTERS.register("CONCATENATION")
def _concat(call: Call) -> str:
    axis = axis_of(call.option("Axis"), len(call.input().shape))
    if call.option("FusedActivationFunction"):
        raise ValueError("it has a fused activation, which the runtimes refuse; make it a layer")
    given = [call.operand(index) for index in range(len(call.inputs))]
    return _joined(call, [_on_result_grid(call, part) for part in given if all(part.shape)], axis)


@IMPORTERS.register("PACK")
def _stack(call: Call) -> str:
    axis, parts = axis_of(call.option("Axis"), len(call.input().shape) + 1), []
    for part in map(call.operand, range(len(call.inputs))):
        if not same_grid(part.quantization, call.result.quantization):
            raise ValueError(f"its part {part.name!r} has another scale than its result")
        shape = (*part.shape[:axis], 1, *part.shape[axis:])
        parts.append(call.rounded(call.add("reshape", [part.name], shape=shape)))
    return _joined(call, parts, axis)


def _joined(call: Call, parts: list[str], axis: int) -> str:
    if not parts:
        raise ValueError("its result is empty")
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


def moved(call: Call, operator: str, **attributes: object) -> str:
    source = call.operand()
    return call.copied(call.add(operator, [source.name], **attributes), source)


@IMPORTERS.register("SHAPE")
def _shape(call: Call) -> str:
    return call.add_constant(np.array(call.input().shape, call.result.dtype))


@FOLDERS.register("PACK")
def _pack(call: Call) -> np.ndarray:
    parts = [call.constant(index, "parts") for index in range(len(call.inputs))]
    return np.stack(parts, call.option("Axis"))


@FOLDERS.register("TILE")
def _tile_constant(call: Call) -> np.ndarray:
    data, repeats = call.constant(0, "input"), call.integers(1, "repeats")
    FOLDED.check(data.size * math.prod(repeats), "it makes")
    return np.tile(data, repeats)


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


def _plain(call: Call, index: int) -> np.ndarray:
    if call.input(index).quantization is not None:
        raise ValueError("it computes on quantized constants alone; convert the model again")
    return call.constant(index, "input")
