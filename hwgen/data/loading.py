"""Reads a user's samples and checks them against a model's inputs."""

import logging
import math
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from hwgen.data.dataset import Dataset, sample_shape
from hwgen.errors import InputError
from hwgen.graph import Shape, Tensor

DataSource = str | Path | np.ndarray | Mapping[str, np.ndarray] | Dataset

_log = logging.getLogger(__name__)


def load_dataset(source: DataSource, graph_inputs: Sequence[Tensor]) -> Dataset:
    """`source` has `x`, or an array per input name, and optionally the labels `y`."""
    origin = str(source) if isinstance(source, str | os.PathLike) else "the data"
    arrays = _arrays(source)
    keys = {t.name: _input_key(t, arrays, len(graph_inputs), origin) for t in graph_inputs}
    inputs = {
        tensor.name: _fitted(
            arrays[keys[tensor.name]], tensor, f"{keys[tensor.name]!r} in {origin}"
        )
        for tensor in graph_inputs
    }
    counts = {name: len(array) for name, array in inputs.items()}
    if len(set(counts.values())) > 1:
        raise InputError(f"The inputs in {origin} need equally many samples, but have {counts}.")
    if isinstance(source, Dataset):
        return Dataset(inputs, source.labels)
    label_key = _find("y", [key for key in arrays if key not in keys.values()])
    if label_key is None:
        return Dataset(inputs)
    return Dataset(inputs, _classes(arrays[label_key], max(counts.values()), origin))


def holds_integers(source: DataSource, graph_inputs: Sequence[Tensor], name: str) -> bool:
    """Whether the samples for the input `name` are stored as integers."""
    arrays, tensor = _arrays(source), next(t for t in graph_inputs if t.name == name)
    return arrays[_input_key(tensor, arrays, len(graph_inputs), "the data")].dtype.kind in "iub"


def _arrays(source: DataSource) -> Mapping[str, np.ndarray]:
    if isinstance(source, Dataset):
        return source.inputs
    if isinstance(source, Mapping):
        return {name: np.asarray(array) for name, array in source.items()}
    if not isinstance(source, str | os.PathLike):
        return {"x": np.asarray(source)}
    try:
        with open(Path(source).expanduser(), "rb") as file:
            content = np.load(file, allow_pickle=False)
            return {"x": content} if isinstance(content, np.ndarray) else dict(content)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}. Check the path.") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{source} is damaged or is no .npz file of numeric arrays. "
            "Write it with numpy.savez(path, x=samples, y=labels)."
        ) from error


def _find(wanted: str, keys: Sequence[str]) -> str | None:
    """The key `wanted`, or the only one that differs from it in letter case alone."""
    if wanted in keys:
        return wanted
    similar = [key for key in keys if key.casefold() == wanted.casefold()]
    return similar[0] if len(similar) == 1 else None


def _input_key(tensor: Tensor, arrays: Mapping[str, np.ndarray], inputs: int, origin: str) -> str:
    # `x` comes first, since a model's only input can be called `y`.
    accepted = dict.fromkeys(["x", tensor.name] if inputs == 1 else [tensor.name])
    for wanted in accepted:
        if key := _find(wanted, list(arrays)):
            return key
    if inputs == len(arrays) == 1 and not _find("y", list(arrays)):
        return next(iter(arrays))
    raise InputError(
        f"There is no array {' or '.join(map(repr, accepted))} in {origin}, which holds "
        f"{', '.join(map(repr, arrays)) or 'nothing'}. Save the samples under that name."
    )


def _fitted(array: np.ndarray, tensor: Tensor, what: str) -> np.ndarray:
    if array.size == 0:
        raise InputError(f"{what} is empty. Give at least one sample.")
    expected = sample_shape(tensor.shape)
    if array.ndim == 0 or _long_axes(array.shape[1:]) != _long_axes(expected):
        raise InputError(
            f"{what} has shape {array.shape}, but the model's input {tensor.name!r} needs "
            f"({', '.join(['samples', *map(str, expected)])}). "
            + _shape_advice(array.shape, expected)
        )
    return _converted(array, tensor, what).reshape(len(array), *tensor.shape)


def _long_axes(shape: Shape) -> Shape:
    """Axes of size 1, such as a single channel, do not change the order of the values."""
    return tuple(size for size in shape if size != 1)


def _shape_advice(found: Shape, expected: Shape) -> str:
    if _long_axes(found) == _long_axes(expected):
        return "If this is one sample, add an axis in front: x[None]."
    if len(expected) > 1 and len(found) == len(expected) + 1:
        if (found[-1], *found[1:-1]) == expected:
            return "The data has channels last and the model first: numpy.moveaxis(x, -1, 1)."
        if (*found[2:], found[1]) == expected:
            return "The data has channels first and the model last: numpy.moveaxis(x, 1, -1)."
    if math.prod(found[1:]) == math.prod(expected):
        return f"If the values are in the model's order, use x.reshape{(-1, *expected)}."
    return "Prepare the samples as for the source model."


def _converted(array: np.ndarray, tensor: Tensor, what: str) -> np.ndarray:
    dtype = np.dtype(tensor.dtype)
    # Between integers and floats lies a scale that only the user knows.
    if array.dtype.kind not in ("fb" if dtype.kind == "f" else "iub"):
        advice = "Scale the samples as for the source model"
        if dtype == np.uint8:
            advice = "Give whole values from 0 to 255 (with the --pixel options, raw pixels)"
        raise InputError(
            f"{what} has type {array.dtype}, but the model's input {tensor.name!r} takes {dtype}. "
            + _type_advice(tensor)
        )
    with np.errstate(over="ignore"):
        converted = array.astype(dtype, copy=False)
    usable = np.isfinite(converted) if dtype.kind == "f" else converted == array
    if not usable.all():
        position = np.unravel_index(usable.argmin(), array.shape)
        found = "NaN" if np.isnan(array[position]) else array[position]
        advice = "Remove or repair that sample." if dtype.kind == "f" else _type_advice(tensor)
        raise InputError(
            f"Sample {position[0]} of {what} holds {found}, which is no finite {dtype} value. "
            + advice
        )
    return converted


def _type_advice(tensor: Tensor) -> str:
    grid, cast = tensor.quantization, f"astype('{tensor.dtype}')"
    if tensor.dtype == "uint8":
        return (
            "Give whole values from 0 to 255 (with the --pixel options, raw pixels), then convert "
            f"them: x.{cast}."
        )
    if grid is None or grid.axis is not None or "int" not in tensor.dtype:
        return f"Scale the samples as for the source model, then convert them: x.{cast}."
    return (
        "It takes codes. Scale the samples as in training, then quantize them: "
        f"(numpy.rint(x / {float(grid.scale):.9g}) + {grid.zero_point})"
        f".clip({grid.low}, {grid.high}).{cast}."
    )


def _classes(labels: np.ndarray, samples: int, origin: str) -> np.ndarray | None:
    if labels.shape[:1] != (samples,):
        raise InputError(
            f"There are {samples} samples in {origin}, but the labels 'y' have shape "
            f"{labels.shape}. Give one label per sample, or leave 'y' out."
        )
    rows = labels.reshape(samples, -1)
    if rows.dtype.kind in "biuf" and np.isfinite(rows).all():
        if rows.shape[1] == 1 and (rows % 1 == 0).all():
            return rows[:, 0].astype(np.int64)
        if np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all():
            return rows.argmax(axis=1)
    _log.warning("'y' in %s holds neither class numbers nor one-hot rows, so it is unused.", origin)
    return None
