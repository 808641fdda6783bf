"""Layers that move values, and those that do nothing outside training."""

import numpy as np

from hwgen.frontends.keras.call import LAYERS, Call, Value

END = np.iinfo(np.int64).max


@LAYERS.register(
    *("ActivityRegularization", "AlphaDropout", "Dropout", "GaussianDropout", "GaussianNoise"),
    *("Identity", "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D"),
    *("RandomBrightness", "RandomContrast", "RandomFlip", "RandomRotation"),
    *("RandomTranslation", "RandomZoom"),
)
def _unchanged(call: Call) -> str:
    return call.add("Identity", [call.source])


@LAYERS.register("Flatten")
def _flatten(call: Call) -> str:
    source: Value | str = call.source
    if call.channels_first and call.source.rank > 2:  # Keras flattens with channels last
        source = call.add("Transpose", [source], "in", perm=(0, *range(2, call.source.rank), 1))
    return call.reshape(source, [-1])


@LAYERS.register("Reshape")
def _reshape(call: Call) -> str:
    return call.reshape(call.source, call.layer.target_shape)


@LAYERS.register("ops.Reshape")
def _reshape_with_batch(call: Call) -> str:
    return call.add("Reshape", [call.source, call.integers(call.layer.newshape)])


@LAYERS.register("ops.ExpandDims")
def _expand_dims(call: Call) -> str:
    return call.add("Unsqueeze", [call.source, call.integers(np.ravel(call.layer.axis))])


@LAYERS.register("ops.Squeeze")
def _squeeze(call: Call) -> str:
    ones = [axis for axis, size in enumerate(call.source.shape) if size == 1]
    axes = ones if call.layer.axis is None else np.ravel(call.layer.axis)
    return call.add("Squeeze", [call.source, call.integers(axes)])


@LAYERS.register("Permute")
def _permute(call: Call) -> str:
    return call.add("Transpose", [call.source], perm=(0, *call.layer.dims))


@LAYERS.register("ops.Transpose")
def _transpose(call: Call) -> str:
    axes = call.layer.axes or range(call.source.rank)[::-1]
    return call.add("Transpose", [call.source], perm=[axis % call.source.rank for axis in axes])


@LAYERS.register("Concatenate", "ops.Concatenate")
def _concatenate(call: Call) -> str:
    return call.add("Concat", call.arguments[0], axis=call.layer.axis)


@LAYERS.register("RepeatVector")
def _repeat(call: Call) -> str:
    row = call.reshape(call.source, [1, -1], "row")
    return call.add("Tile", [row, call.integers([1, call.layer.n, 1])])


def sliced(call: Call, source: Value | str, parts: dict[int, slice], role: str = "") -> str:
    """`parts` has a slice for each axis that is cut."""
    rows = []
    for axis, part in parts.items():
        step = part.step or 1
        first, last = (0, END) if step > 0 else (-1, -END)
        start = first if part.start is None else part.start
        rows.append((start, last if part.stop is None else part.stop, axis, step))
    return call.add("Slice", [source, *map(call.integers, zip(*rows, strict=True))], role)


@LAYERS.register("ops.GetItem")
def _get_item(call: Call) -> str:
    key = call.arguments[1] if len(call.arguments) > 1 else call.keywords["key"]
    keys = list(key) if isinstance(key, tuple | list) else [key]  # a file holds tuples as lists
    if not all(part is ... or isinstance(part, int | slice) for part in keys):
        raise ValueError("it is indexed by more than numbers and slices; use Reshape and slices")
    if ... in keys:
        at = keys.index(...)
        keys[at : at + 1] = [slice(None)] * (call.source.rank - len(keys) + 1)
    picked = {axis: n for axis, n in enumerate(keys) if isinstance(n, int)}
    parts = {axis: part for axis, part in enumerate(keys) if part != slice(None)}
    parts |= {axis: slice(n, n + 1 or None) for axis, n in picked.items()}
    result = sliced(call, call.source, parts) if parts else call.add("Identity", [call.source])
    return call.add("Squeeze", [result, call.integers([*picked])], "drop") if picked else result


def _map_axes(call: Call) -> range:
    return range(2, call.source.rank) if call.channels_first else range(1, call.source.rank - 1)


@LAYERS.register("Cropping1D", "Cropping2D", "Cropping3D")
def _crop(call: Call) -> str:
    sides = zip(_map_axes(call), np.reshape(call.layer.cropping, (-1, 2)).tolist(), strict=True)
    return sliced(call, call.source, {axis: slice(a, -b or None) for axis, (a, b) in sides})


@LAYERS.register("ZeroPadding1D", "ZeroPadding2D", "ZeroPadding3D")
def _pad(call: Call) -> str:
    pads = np.zeros((call.source.rank, 2), np.int64)
    pads[_map_axes(call)] = np.reshape(call.layer.padding, (-1, 2))
    return call.add("Pad", [call.source, call.integers(pads.T.ravel())])


@LAYERS.register("UpSampling1D", "UpSampling2D")
def _upsample(call: Call) -> str:
    kind = getattr(call.layer, "interpolation", "nearest")
    if kind not in ("nearest", "bilinear"):
        raise ValueError(f"its interpolation is {kind}; use nearest or bilinear")
    mode = "nearest" if kind == "nearest" else "linear"
    inputs = [call.to_onnx_order(call.source), "", [1, 1, *np.ravel(call.layer.size)]]
    return call.to_keras_order(call.add("Resize", inputs, mode=mode))
