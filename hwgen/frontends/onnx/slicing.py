"""Importers for operators that take parts of a tensor."""

from collections.abc import Sequence

import numpy as np
import onnx
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from hwgen.frontends.indexing import along, gather_slices, slice_attributes, split_spans
from hwgen.frontends.onnx.call import Call, importer
from hwgen.frontends.onnx.shapes import reshape_to


def _sliced(call: Call, spans: Sequence[range], role: str = "") -> str:
    """`spans` of input 0, in the shape that it has in the source model."""
    source, whole = call.tensor(0), [range(size) for size in call.source_shape(0)]
    if not all(spans):
        # An empty part has no values, so a concatenation can drop it.
        return call.editor.add_constant(call.name, np.zeros(list(map(len, spans)), source.dtype))
    if list(spans) == whole:
        return source.name
    if spans[0] != whole[0]:
        call.mixes_first_axis()
    else:
        spans = [range(source.shape[0]), *spans[1:]]
    return call.add("slice", [source.name], role, **slice_attributes(spans))


@importer("Slice")
def _slice(call: Call) -> str:
    shape, starts, ends = call.source_shape(0), call.setting("starts", 1), call.setting("ends", 2)
    axes = normalize_axis_tuple(call.setting("axes", 3, range(len(starts))), len(shape))
    steps = call.setting("steps", 4, (1,) * len(starts))
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise ValueError("its starts, ends, axes and steps differ in length")
    spans = [range(size) for size in shape]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Unlike Python, ONNX goes backwards from the first position if the start lies before it.
        spans[axis] = spans[axis][max(start, -shape[axis]) : end : step]
    return _sliced(call, spans)


@importer("Split", every_output=True)
def _split(call: Call) -> str:
    shape, parts = call.source_shape(0), len(call.node.output)
    axis = normalize_axis_index(call.attribute("axis", 0), len(shape))
    size, usual = shape[axis], -(-shape[axis] // parts)
    lengths = call.setting("split", 1, ()) or (*[usual] * (parts - 1), size - usual * (parts - 1))
    return _sliced(call, along(shape, axis, split_spans(size, lengths, parts)[call.output]))


def bypass_sequences(graph: onnx.GraphProto) -> None:
    """PyTorch's `split` and `chunk` make a sequence. Its readers take over that work."""
    splits = {n.output[0]: n for n in graph.node if n.op_type == "SplitToSequence" and n.input}
    for node in graph.node:
        if node.op_type == "SequenceAt" and node.input and (split := splits.get(node.input[0])):
            node.input[0] = split.input[0]
            node.input.extend(split.input[1:])
            node.attribute.extend(split.attribute)


@importer("SequenceAt", value_inputs=(0,))
def _part_of_split(call: Call) -> str:
    """After `bypass_sequences`, the inputs are the whole tensor, the position and the lengths."""
    shape = call.source_shape(0)
    axis = normalize_axis_index(call.attribute("axis", 0), len(shape))
    size, given = shape[axis], call.constant(2) if call.has(2) else np.array(1)
    if given.dtype.kind not in "iu" or given.ndim > 1 or not (given.ndim or given > 0):
        raise ValueError(f"it cannot split into parts of {given}")
    lengths = given.tolist()
    if given.ndim == 0:
        lengths = [min(lengths, size - start) for start in range(0, size, lengths)]
    spans, position = split_spans(size, lengths, len(lengths)), call.integer(1, "position")
    if not -len(spans) <= position < len(spans):
        raise ValueError(f"it takes part {position} of {len(spans)}")
    if call.is_constant(0):
        part = call.editor.add_constant(call.name, call.constant(0).take(spans[position], axis))
    else:
        part = _sliced(call, along(shape, axis, spans[position]))
    if call.has(2) or call.attribute("keepdims", 1):
        return part
    if axis == 0:
        call.mixes_first_axis()
    return call.add("reshape", [part], shape=tuple(np.delete(call.shape(part), axis).tolist()))


@importer("Gather")
def _gather(call: Call) -> str:
    axis = normalize_axis_index(call.attribute("axis", 0), len(call.tensor(0).shape))
    if call.is_constant(0) and axis == 0:
        return call.add("embedding", [call.tensor(1).name, call.activation(0)])
    return gathered(call, call.constant(1).astype(np.int64), axis)


def gathered(call: Call, indices: np.ndarray, axis: int) -> str:
    shape = call.source_shape(0)
    if axis == 0 and indices.ndim > 1 and np.array_equal(indices.ravel(), np.arange(shape[0])):
        # The older exporter's form of a mask that is indexed with its own positions.
        return reshape_to(call, (*indices.shape, *shape[1:]))
    if axis == 0:
        call.mixes_first_axis()
    parts = gather_slices(shape, axis, indices, lambda spans: _sliced(call, spans, "part"))
    joined = parts[0] if len(parts) == 1 else call.add("concat", parts, "parts", axis=axis)
    own = call.tensor(0).shape
    return call.add("reshape", [joined], shape=(*own[:axis], *indices.shape, *own[axis + 1 :]))


@importer("SpaceToDepth")
def _space_to_depth(call: Call) -> str:
    source = call.channels_last(call.tensor(0).name)
    block, mode = call.attribute("blocksize"), call.attribute("mode", "DCR")
    return call.channels_first(call.add("space_to_depth", [source], block=block, mode=mode))
