"""Building blocks for importers that express an operator by others.

Each takes and gives the names of tensors, in the shapes of one sample. A constant is worked on at
once, and keeps its quantization. A step that changes nothing adds no node.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from hwgen.frontends.constant_parts import pad_for_constants
from hwgen.frontends.indexing import along, gather_slices, slice_attributes
from hwgen.frontends.onnx.call import Call, NoBatchAxis
from hwgen.graph import Shape, Tensor
from hwgen.graph.limits import check_size
from hwgen.graph.quantization import constant_grid


def is_constant(call: Call, name: str) -> bool:
    return call.editor.tensors[name].data is not None


def _moved_constant(call: Call, name: str, move: Callable[[np.ndarray], np.ndarray]) -> str:
    tensor, wanted = call.editor.tensors[name], f"{call.name}.constant"
    if tensor.quantization is None:
        return call.editor.add_constant(wanted, np.array(move(tensor.real_data), order="C"))
    steps, scale = map(move, tensor.steps_and_scale)
    return call.editor.add_constant(wanted, *constant_grid(steps, scale, tensor.format))


def reshaped(call: Call, name: str, shape: Sequence[int]) -> str:
    """One size may be -1."""
    new = np.broadcast_to(False, call.shape(name)).reshape(shape).shape
    if new == call.shape(name):
        return name
    if is_constant(call, name):
        return _moved_constant(call, name, lambda values: values.reshape(new))
    return call.add("reshape", [name], "view", shape=new)


def transposed(call: Call, name: str, perm: Sequence[int]) -> str:
    if list(perm) == sorted(perm):
        return name
    if is_constant(call, name):
        return _moved_constant(call, name, lambda values: values.transpose(perm))
    return call.add("transpose", [name], "order", perm=tuple(perm))


def taken(call: Call, name: str, axis: int, indices: Sequence[int] | np.ndarray) -> str:
    """The positions `indices` along one axis."""
    shape, places = call.shape(name), np.asarray(indices)
    if np.array_equal(places, np.arange(shape[axis])):
        return name
    if is_constant(call, name):
        return _moved_constant(call, name, lambda values: values.take(places, axis))

    def cut(spans: list[range]) -> str:
        return call.add("slice", [name], "part", **slice_attributes(spans))

    if isinstance(indices, range):
        return cut(along(shape, axis, indices))
    return joined(call, gather_slices(shape, axis, places, cut), axis, "parts")


def joined(call: Call, names: Sequence[str], axis: int, role: str = "") -> str:
    parts = [call.editor.tensors[name] for name in names]
    if len(parts) == 1:
        return names[0]
    if all(part.data is None for part in parts):
        return call.add("concat", names, role, axis=axis)
    if all(part.data is not None for part in parts):
        return call.add_weights("constant", np.concatenate([t.real_data for t in parts], axis))
    padded, constants = pad_for_constants(
        parts, axis, lambda name, **sides: call.add("pad", [name], "room", **sides)
    )
    whole = call.add("concat", padded, role, axis=axis)
    return call.add_affine("add", whole, constants, "constants")


def picked(call: Call, name: str, places: np.ndarray) -> str:
    """The values at `places`, which count through the whole tensor, in the shape of `places`.

    Leading and trailing axes that `places` treats alike stay whole, so that few slices serve.
    """
    shape, flat = call.shape(name), places.ravel()
    check_size(places.shape)
    if np.array_equal(flat, np.arange(math.prod(shape))):
        return reshaped(call, name, places.shape)
    first, last = 0, len(shape)
    while last > 1 and _in_blocks(flat, shape[last - 1]):
        last -= 1
        flat = flat[:: shape[last]] // shape[last]
    while first < last - 1:
        shared = shared_places(flat, shape[first], math.prod(shape[first + 1 : last]))
        if shared is None:
            break
        first, flat = first + 1, shared
    view = reshaped(call, name, (*shape[:first], -1, *shape[last:]))
    return reshaped(call, taken(call, view, first, flat), places.shape)


def _in_blocks(places: np.ndarray, size: int) -> bool:
    if places.size % size:
        return False
    blocks = places.reshape(-1, size)
    return bool((blocks == blocks[:, :1] // size * size + np.arange(size)).all())


def shared_places(places: np.ndarray, count: int, size: int) -> np.ndarray | None:
    """What `places` takes from each of `count` parts of `size` values, if all are alike."""
    if not places.size or places.size % count:
        return None
    own = places.reshape(count, -1) - size * np.arange(count)[:, np.newaxis]
    return own[0] if (own == own[0]).all() and own.min() >= 0 and own.max() < size else None


def places_in_sample(call: Call, places: np.ndarray, shape: Shape) -> np.ndarray:
    """`places` in a tensor with the whole batch, as those in one sample of that `shape`."""
    if call.batch.size == 1:
        return places
    own = shared_places(places, call.batch.size, math.prod(shape))
    if own is None or not places.shape or len(places) % call.batch.size:
        raise NoBatchAxis
    return own.reshape(-1, *places.shape[1:])


def for_one_sample(call: Call, part: Tensor) -> Tensor:
    """A constant that the model repeats for each sample of its batch, without the repeats."""
    if part.data is None or call.batch.size == 1:
        return part
    real = part.real_data
    first = real[: len(real) // call.batch.size]
    if not np.array_equal(real, np.concatenate([first] * call.batch.size)):
        call.mixes_first_axis()
    return call.editor.tensors[call.editor.add_constant(f"{call.name}.constant", first)]


def combined(call: Call, operator: str, left: str, right: str, role: str = "") -> str:
    """For an operator whose inputs may change places."""
    if is_constant(call, left):
        left, right = right, left
    if is_constant(call, right):
        return call.add_affine(operator, left, call.editor.tensors[right].real_data, role)
    return call.add(operator, [left, right], role)


def chosen(
    call: Call, condition: str | np.ndarray, first: str | float, second: float, dtype: str
) -> str:
    """A `select` in which arrays and numbers become constants."""
    rank = len(call.shape(first if isinstance(first, str) else str(condition)))

    def operand(value: str | np.ndarray | float, kind: str) -> str:
        if isinstance(value, str):
            return value
        return call.editor.add_constant(f"{call.name}.constant", np.array(value, kind, ndmin=rank))

    operands = [operand(condition, "bool"), operand(first, dtype), operand(second, dtype)]
    return call.add("select", operands)
