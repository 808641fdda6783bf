"""Importers of operators that keep, drop or mark values by their position."""

import numpy as np

from hwgen.frontends.casts import add_cast
from hwgen.frontends.indexing import axis_of
from hwgen.frontends.indices import largest_index
from hwgen.frontends.onnx import parts
from hwgen.frontends.onnx.call import Call, importer
from hwgen.frontends.onnx.shapes import reshape_to
from hwgen.frontends.onnx.slicing import gathered
from hwgen.frontends.places import element_places, nd_places
from hwgen.graph.limits import FOLDED


def _picked(call: Call, places: np.ndarray) -> str:
    source = call.tensor(0)
    return parts.picked(call, source.name, parts.places_in_sample(call, places, source.shape))


@importer("GatherND")
def _gather_nd(call: Call) -> str:
    """PyTorch writes `x[:, [2, 1, 0]]` as this, between two transposes."""
    indices, batch_axes = call.constant(1).astype(np.int64), call.attribute("batch_dims", 0)
    if indices.shape[-1:] == (1,) and not batch_axes:
        return gathered(call, indices[..., 0], 0)
    places = nd_places(call.source_shape(0), indices, batch_axes)
    # Hugging Face models spread their mask by indexing it with a grid of its own positions.
    if np.array_equal(places.ravel(), np.arange(np.prod(call.source_shape(0)))):
        return reshape_to(call, places.shape)
    return _picked(call, places)


@importer("GatherElements")
def _gather_elements(call: Call) -> str:
    shape = call.source_shape(0)
    axis = axis_of(call.attribute("axis", 0), len(shape))
    return _picked(call, element_places(shape, call.constant(1), axis))


@importer("Compress")
def _compress(call: Call) -> str:
    kept, shape = np.flatnonzero(call.constant(1)), call.source_shape(0)
    if (axis := call.attribute("axis", None)) is not None:
        return gathered(call, kept, axis_of(axis, len(shape)))
    return _picked(call, element_places((int(np.prod(shape)),), kept, 0))


@importer("ReverseSequence")
def _reverse_sequence(call: Call) -> str:
    shape, lengths = call.source_shape(0), call.constant(1)
    batch = axis_of(call.attribute("batch_axis", 1), len(shape))
    time = axis_of(call.attribute("time_axis", 0), len(shape))
    if lengths.shape != (shape[batch],) or batch == time:
        raise ValueError(f"its lengths of shape {lengths.shape} do not fit its input of {shape}")
    grid = np.indices(shape, sparse=True)
    ends = lengths[grid[batch]]
    steps = np.where(grid[time] < ends, ends - 1 - grid[time], grid[time])
    return _picked(call, element_places(shape, np.broadcast_to(steps, shape), time))


@importer("Trilu")
def _triangle(call: Call) -> str:
    source, (diagonal,) = call.tensor(0), call.setting("k", 1, (0,))
    if len(source.shape) < 3:
        call.mixes_first_axis()
    rows, columns = source.shape[-2:]
    ahead = np.arange(columns) - np.arange(rows)[:, np.newaxis]
    kept = ahead >= diagonal if call.attribute("upper", 1) else ahead <= diagonal
    return parts.chosen(call, kept, source.name, 0, source.dtype)


@importer("CenterCropPad")
def _centred(call: Call) -> str:
    shape, sizes = call.source_shape(0), call.setting("shape", 1)
    axes = [axis_of(axis, len(shape)) for axis in call.attribute("axes", range(len(shape)))]
    if len(axes) != len(sizes):
        raise ValueError(f"it gives {len(sizes)} sizes for {len(axes)} axes")
    growth = [dict(zip(axes, sizes, strict=True)).get(a, n) - n for a, n in enumerate(shape)]
    if any(growth[:1]):
        call.mixes_first_axis()
    before = tuple(int(each / 2) for each in growth)
    after = tuple(each - first for each, first in zip(growth, before, strict=True))
    return call.add("pad", [call.tensor(0).name], pads_before=before, pads_after=after)


def _marked(call: Call, indices: str, axis: int, numbers: np.ndarray) -> str:
    """Whether each index, whose `axis` has size 1, equals each of `numbers` along that axis."""
    later = len(call.shape(indices)) - 1 - axis
    values = numbers.reshape(*[1] * axis, -1, *[1] * later)
    return call.add("equal", [indices, call.add_weights("numbers", values)], "hits")


@importer("Hardmax")
def _hardmax(call: Call) -> str:
    """Before opset 13, it runs over `axis` and all later axes together."""
    source, shape = call.activation(0), call.tensor(0).shape
    axis = call.axis(-1 if call.opset >= 13 else 1)
    if call.opset < 13:
        source = parts.reshaped(call, source, (*shape[:axis], -1))
    best = call.add("argmax", [source], "index", axis=axis)
    hits = _marked(call, best, axis, np.arange(call.shape(source)[axis]))
    return parts.reshaped(call, parts.chosen(call, hits, 1, 0, call.tensor(0).dtype), shape)


@importer("OneHot")
def _one_hot(call: Call) -> str:
    source, depth, dtype = call.tensor(0), call.integer(1, "depth"), call.tensor(2).dtype
    if call.constant(2).size != 2:
        raise ValueError("its values are not a pair, for off and on")
    (off, on), rank = call.constant(2).ravel().tolist(), len(source.shape)
    if (axis := axis_of(call.attribute("axis", -1), rank + 1)) == 0:
        call.mixes_first_axis()
    if depth < 1:
        raise ValueError(f"its depth is {depth}, and must be at least 1")
    FOLDED.check(depth * depth, "its table would hold")
    if largest_index(call.editor, source.name) is not None:
        indices = parts.reshaped(call, source.name, (*source.shape[:axis], 1, *source.shape[axis:]))
        # A negative index counts from the end.
        sides = [_marked(call, indices, axis, np.arange(depth) - back) for back in (0, depth)]
        return parts.chosen(call, call.add("logical_or", sides, "either"), on, off, dtype)
    # As an index into a table, an input keeps its whole numbers, and its data is checked.
    table = call.add_weights("table", np.where(np.eye(depth, dtype=bool), on, off))
    rows = call.add("embedding", [source.name, table])
    if dtype != "float32":
        rows = add_cast(call.editor, rows, dtype, f"{call.name}_cast")
    return parts.transposed(call, rows, (*range(axis), rank, *range(axis, rank)))
