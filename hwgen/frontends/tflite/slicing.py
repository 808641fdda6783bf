"""Importers of the operators that take parts of a tensor, mirror it or move its blocks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hwgen.frontends.indexing import along, axis_of, gather_slices, slice_attributes, split_spans
from hwgen.frontends.tflite.call import FOLDERS, IMPORTERS, SEVERAL_RESULTS, Call
from hwgen.frontends.tflite.shapes import fill_value, moved
from hwgen.graph import Shape, Tensor

_Index = list[int | slice | None]
"""As in NumPy, with an entry for every axis: a number drops its axis, and None adds one."""

SEVERAL_RESULTS.update(("SPLIT", "SPLIT_V", "UNPACK"))


def _sliced(call: Call, source: Tensor, spans: Sequence[range]) -> str:
    if not all(spans):
        raise ValueError(f"it takes nothing from the shape {source.shape}")
    return call.add("slice", [source.name], **slice_attributes(spans))


def _in_shape(call: Call, name: str, source: Tensor, shape: Shape) -> str:
    """The operator's result, which is the codes `name` of `source` in `shape`."""
    if call.editor.tensors[name].shape != shape:
        name = call.add("reshape", [call.rounded(name, source)], shape=shape)
    return call.copied(name, source)


def _indexed(call: Call, index: _Index) -> str:
    source = call.operand()
    spans = [
        range(size)[entry if isinstance(entry, slice) else slice(entry, entry + 1 or None)]
        for size, entry in zip(source.shape, (e for e in index if e is not None), strict=True)
    ]
    shape = np.broadcast_to(False, source.shape)[tuple(index)].shape
    return _in_shape(call, _sliced(call, source, spans), source, shape)


def _slice_index(call: Call) -> _Index:
    shape, starts, sizes = call.input().shape, call.integers(1, "start"), call.integers(2, "size")
    if not len(shape) == len(starts) == len(sizes) or any(
        not 0 <= start <= whole - max(size, 0)
        for start, size, whole in zip(starts, sizes, shape, strict=True)
    ):
        raise ValueError(f"{sizes} values from {starts} on do not fit the shape {shape}")
    return [slice(at, None if n < 0 else at + n) for at, n in zip(starts, sizes, strict=True)]


def _strided_index(call: Call) -> _Index:
    shape, index = call.input().shape, _Index()
    rest: int | None = None
    limits = zip(*(call.integers(n, "limits") for n in (1, 2, 3)), strict=True)
    for bit, (start, end, step) in enumerate(limits):
        skips, adds, shrinks, from_first, to_last = (
            call.option(f"{mask}Mask") >> bit & 1
            for mask in ("Ellipsis", "NewAxis", "ShrinkAxis", "Begin", "End")
        )
        if skips:
            if rest is not None:
                raise ValueError("it has more than one ellipsis")
            rest = len(index)
        elif adds:
            index.append(None)
        elif shrinks:
            index.append(0 if from_first else start)
        else:
            end += start if call.option("Offset") else 0
            index.append(slice(None if from_first else start, None if to_last else end, step))
    rest = len(index) if rest is None else rest
    index[rest:rest] = [slice(None)] * (len(shape) - len(index) + index.count(None))
    try:
        np.broadcast_to(False, shape)[tuple(index)]
    except IndexError as error:
        raise ValueError(str(error)) from error
    return index


IMPORTERS.add("SLICE", lambda call: _indexed(call, _slice_index(call)))
IMPORTERS.add("STRIDED_SLICE", lambda call: _indexed(call, _strided_index(call)))
FOLDERS.add("SLICE", lambda call: call.constant(0, "input")[tuple(_slice_index(call))])
FOLDERS.add("STRIDED_SLICE", lambda call: call.constant(0, "input")[tuple(_strided_index(call))])


@IMPORTERS.register("REVERSE_V2")
def _reverse(call: Call) -> str:
    rank = len(call.input().shape)
    axes = {axis_of(axis, rank) for axis in call.integers(1, "axes")}
    return _indexed(call, [slice(None, None, -1 if axis in axes else 1) for axis in range(rank)])


@IMPORTERS.register("UNPACK")
def _unpack(call: Call) -> str:
    shape = call.input().shape
    axis = axis_of(call.option("Axis"), len(shape))
    if shape[axis] != len(call.operator.outputs):
        raise ValueError(f"it has {len(call.operator.outputs)} results for {shape[axis]} parts")
    return _indexed(call, [call.output if n == axis else slice(None) for n in range(len(shape))])


@IMPORTERS.register("SPLIT", "SPLIT_V")
def _split(call: Call) -> str:
    evenly, parts = call.operator.kind == "SPLIT", len(call.operator.outputs)
    source = call.operand(1 if evenly else 0)
    axis = axis_of(call.integer(0 if evenly else 2, "axis"), len(source.shape))
    size = source.shape[axis]
    stated = (size // parts,) * parts if evenly else call.integers(1, "sizes")
    lengths = [size - sum(stated) - 1 if length == -1 else length for length in stated]
    spans = along(source.shape, axis, split_spans(size, lengths, parts)[call.output])
    if not all(spans):
        # An empty part has no values, so a concatenation can drop it.
        return call.add_constant(np.zeros(list(map(len, spans)), source.dtype), source.quantization)
    return call.copied(_sliced(call, source, spans), source)


@IMPORTERS.register("GATHER")
def _gather(call: Call) -> str:
    if call.input(0).data is not None and not (call.option("Axis") or call.option("BatchDims")):
        return _rows(call, table=0, indices=1)
    source, indices = call.operand(), call.constant(1, "indices").astype(np.int64)
    axis = axis_of(call.option("Axis"), len(source.shape))
    if call.option("BatchDims") or (indices < 0).any():
        raise ValueError("it has batch axes, or a negative index")
    parts = gather_slices(source.shape, axis, indices, lambda spans: _sliced(call, source, spans))
    if len(parts) > 1:
        parts = [call.add("concat", [call.rounded(part, source) for part in parts], axis=axis)]
    shape = (*source.shape[:axis], *indices.shape, *source.shape[axis + 1 :])
    return _in_shape(call, parts[0], source, shape)


@IMPORTERS.register("EMBEDDING_LOOKUP")
def _embedding_lookup(call: Call) -> str:
    return _rows(call, table=1, indices=0)


def _rows(call: Call, *, table: int, indices: int) -> str:
    call.constant(table, "table")
    rows = call.operand(table)
    return call.copied(call.add("embedding", [call.input(indices).name, rows.name]), rows)


def _margins(call: Call, index: int, role: str) -> dict[str, Any]:
    amounts = call.integers(index, role)
    return {f"{role}_before": amounts[::2], f"{role}_after": amounts[1::2]}


@IMPORTERS.register("MIRROR_PAD")
def _mirror_pad(call: Call) -> str:
    shape, sides = call.input().shape, _margins(call, 1, "pads")
    repeats_edge = bool(call.option("Mode"))
    for amounts in sides.values():
        if len(amounts) != len(shape) or (np.subtract(amounts, repeats_edge) >= shape).any():
            raise ValueError(f"the padding {amounts} is no mirror image of the shape {shape}")
    return moved(call, "copy_pad", **sides, mode="symmetric" if repeats_edge else "reflect")


@IMPORTERS.register("SPACE_TO_DEPTH")
def _space_to_depth(call: Call) -> str:
    return moved(call, "space_to_depth", block=call.option("BlockSize"), mode="DCR")


@IMPORTERS.register("SPACE_TO_BATCH_ND")
def _space_to_batch(call: Call) -> str:
    blocks, sides = call.integers(1, "blocks"), _margins(call, 2, "pads")
    return moved(call, "space_to_batch", blocks=blocks, **sides, value=fill_value(call))


@IMPORTERS.register("BATCH_TO_SPACE_ND")
def _batch_to_space(call: Call) -> str:
    blocks, sides = call.integers(1, "blocks"), _margins(call, 2, "crops")
    return moved(call, "batch_to_space", blocks=blocks, **sides)
