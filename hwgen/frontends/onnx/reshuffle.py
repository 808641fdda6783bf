"""Importers for operators that join, repeat or spread values."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from hwgen.frontends.constant_parts import pad_for_constants
from hwgen.frontends.onnx.call import Call, importer
from hwgen.graph import Tensor
from hwgen.ops.reshuffle import as_repeat

# From positions in the result, the input's size and the factor, to coordinates in the input.
_COORDINATES: dict[str, Callable[[np.ndarray, int, int], np.ndarray]] = {
    "asymmetric": lambda at, size, factor: at / factor,
    "align_corners": lambda at, size, factor: at * (size - 1) / (size * factor - 1),
    "tf_half_pixel_for_nn": lambda at, size, factor: (at + 0.5) / factor,
    **dict.fromkeys(
        ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"),
        lambda at, size, factor: (at + 0.5) / factor - 0.5,
    ),
}
_NEAREST: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda coordinates: np.ceil(coordinates - 0.5),
    "round_prefer_ceil": lambda coordinates: np.floor(coordinates + 0.5),
}


@importer("Concat")
def _concat(call: Call) -> str:
    parts = [call.tensor(index) for index in range(len(call.inputs))]
    axis = normalize_axis_index(call.attribute("axis"), len(parts[0].shape))
    if axis == 0:
        call.mixes_first_axis()
    parts = [_for_one_sample(call, part) for part in parts if all(part.shape)]
    if all(part.data is None for part in parts):
        return call.add("concat", [part.name for part in parts], axis=axis)
    padded, constants = pad_for_constants(
        parts, axis, lambda name, **sides: call.add("pad", [name], "room", **sides)
    )
    return call.add_affine("add", call.add("concat", padded, axis=axis), constants, "constants")


def _for_one_sample(call: Call, part: Tensor) -> Tensor:
    """A constant that the model repeats for each sample of its batch, without the repeats."""
    if part.data is None or call.batch.size == 1:
        return part
    real = part.real_data
    first = real[: len(real) // call.batch.size]
    if not np.array_equal(real, np.concatenate([first] * call.batch.size)):
        call.mixes_first_axis()
    return replace(part, shape=first.shape, data=first, quantization=None)


@importer("Expand")
def _expand(call: Call) -> str:
    source, old = call.tensor(0).name, call.source_shape(0)
    new = np.broadcast_shapes(old, call.setting("shape", 1))
    if new == old:
        return source
    if len(new) > len(old):
        call.mixes_first_axis()
        old = (1,) * (len(new) - len(old)) + old
        source = call.add("reshape", [source], "input", shape=old)
    factors = tuple(after // before for before, after in zip(old, new, strict=True))
    if 0 in factors:
        raise ValueError(f"its result of shape {new} is empty")
    return call.add("resize", [source], factors=factors, shifts=(0,) * len(new))


@importer("DepthToSpace")
def _depth_to_space(call: Call) -> str:
    source = call.channels_last(call.tensor(0).name)
    block, mode = call.attribute("blocksize"), call.attribute("mode", "DCR")
    return call.channels_first(call.add("depth_to_space", [source], block=block, mode=mode))


@importer("Resize", "Upsample")
def _resize(call: Call) -> str:
    if (mode := call.attribute("mode", "nearest")) != "nearest":
        raise ValueError(f"it interpolates in mode {mode!r}; use mode 'nearest'")
    if call.opset < 11 or call.node.op_type == "Upsample":
        scales, coordinates, nearest = call.setting("scales", 1), "asymmetric", "floor"
    else:
        scales = _scales(call)
        coordinates = call.attribute("coordinate_transformation_mode", "half_pixel")
        nearest = call.attribute("nearest_mode", "round_prefer_floor")
    if coordinates not in _COORDINATES or nearest not in _NEAREST:
        raise ValueError(f"it picks values by {coordinates} and {nearest}; use half_pixel")
    if not all(scale >= 1 and float(scale).is_integer() for scale in scales):
        shown = " × ".join(f"{scale:g}" for scale in scales)
        raise ValueError(f"it scales by {shown}; enlarge by whole factors")
    if scales[0] != 1:
        call.mixes_first_axis()
    repeats = []
    for size, factor in zip(call.tensor(0).shape, map(int, scales), strict=True):
        origins = np.arange(size * factor)
        if factor > 1:
            origins = _NEAREST[nearest](_COORDINATES[coordinates](origins, size, factor))
        repeats.append(as_repeat(origins.clip(0, size - 1), size))
    factors, shifts = zip(*repeats, strict=True)
    return call.add("resize", [call.tensor(0).name], factors=factors, shifts=shifts)


def _scales(call: Call) -> list[float]:
    """The scale of every axis, from the node's `scales` or its `sizes`."""
    shape = np.array(call.source_shape(0))
    axes = list(normalize_axis_tuple(call.attribute("axes", range(len(shape))), len(shape)))
    scales = np.ones(len(shape))
    if sizes := call.setting("sizes", 3, ()):
        ratios = sizes / shape[axes]
        policy = call.attribute("keep_aspect_ratio_policy", "stretch")
        scales[axes] = {"not_larger": ratios.min(), "not_smaller": ratios.max()}.get(policy, ratios)
    else:
        scales[axes] = call.setting("scales", 2)
    return scales.tolist()
