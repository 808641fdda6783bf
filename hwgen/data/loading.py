"""Finds the reader for a user's samples, and checks all of them before any is used."""

import array
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hwgen.data import cifar, idx
from hwgen.data.arrays import NamedArrays, Rows, rows_of
from hwgen.data.checks import check_counts, class_numbers, fitted, input_key
from hwgen.data.classes import named_classes, why_no_classes
from hwgen.data.dataset import Arrays, Dataset, StreamedDataset, joined
from hwgen.data.image_folder import ImageFolder, common_size
from hwgen.data.iterables import Recording, as_batch, items_of
from hwgen.data.numpy_files import read_numpy, stored_arrays
from hwgen.data.request import DATASETS, Request, chunk_samples, split_format
from hwgen.graph import Tensor
from hwgen.graph.data_record import Expected
from hwgen.support.errors import InputError
from hwgen.support.options import DataOptions

DataSource = Any
"""A path, an array, a mapping of arrays, a `Dataset`, or an iterable of samples or batches."""

# Data up to this size stays in memory, so that later passes need not decode it again.
_KEPT_BYTES = 1 << 23
_KEPT_PARTS = 1 << 12

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _File:
    format: str | None
    request: Request

    def __fspath__(self) -> str:
        return str(self.request.path)

    __str__ = __fspath__


@dataclass(frozen=True)
class _AnyScale:
    """Data in memory whose scale the user has accepted."""

    source: DataSource


def prepare_source(source: DataSource, options: DataOptions | None = None) -> DataSource:
    """`source` with the options for reading it, in a form that can be read more than once."""
    given = options or {}
    accepted = bool(given.get("accept_scale"))
    if isinstance(source, _File | _AnyScale | Dataset):
        return source
    if isinstance(source, str | os.PathLike):
        name, path = split_format(source)
        images, csv = given.get("images") or {}, given.get("csv") or {}
        return _File(name, Request(path, (), images, csv, accept_scale=accepted))
    if accepted:
        return _AnyScale(prepare_source(source))
    if isinstance(source, Recording | Mapping) or hasattr(source, "shape"):
        return source
    if isinstance(source, tuple) and len(source) == 2:
        shapes = [getattr(part, "shape", None) for part in source]
        if None not in shapes and shapes[0] != shapes[1]:
            return dict(zip("xy", source, strict=True))
    return Recording(source)


def needs_scale_check(source: DataSource) -> bool:
    """A `Dataset` was checked when it was loaded. `source` is from `prepare_source`."""
    if isinstance(source, _File):
        return not source.request.accept_scale
    return not isinstance(source, Dataset | _AnyScale)


def origin_of(source: DataSource) -> str:
    return str(source) if isinstance(source, _File) else "the data"


def record_of(source: DataSource, inputs: Sequence[Tensor], expected: Expected) -> dict[str, Any]:
    """What a file tells about later data: its names, and how its pictures are prepared."""
    source = prepare_source(source)
    if not isinstance(source, _File):
        return {}
    record = getattr(_Reading(source, inputs, expected).items, "record", {})
    return {key: value for key, value in record.items() if value}


def _unwrapped(source: DataSource) -> DataSource:
    source = prepare_source(source)
    return source.source if isinstance(source, _AnyScale) else source


def load_dataset(
    source: DataSource,
    graph_inputs: Sequence[Tensor],
    limit: int | None = None,
    expected: Expected | None = None,
) -> Dataset:
    """The samples of `source`, or its first `limit`. Large data is read again on every pass."""
    expected = expected or Expected()
    reading = _Reading(source, graph_inputs, expected)
    kept: list[Arrays] = []
    labels, samples, size = array.array("q"), 0, 0
    fault = getattr(reading.items, "why_unlabelled", "")
    for batch in reading.checked(limit):
        samples += len(batch)
        size += sum(values.nbytes for values in batch.inputs.values())
        if size <= _KEPT_BYTES and len(kept) <= _KEPT_PARTS:
            # An iterable may fill the same buffer again.
            kept.append({name: values.copy() for name, values in batch.inputs.items()})
        if batch.labels is not None:
            numbers = class_numbers(batch.labels)
            if numbers is None:
                numbers = named_classes(batch.labels, expected.classes)
            if numbers is None:
                cause = why_no_classes(batch.labels, expected.classes)
                fault = f"those in {reading.origin} are unused, as {cause}."
            labels.extend(() if numbers is None else numbers.tolist())
    if not samples:
        raise InputError(
            f"There are no samples in {reading.origin}: it is empty, or an iterator that was "
            "used up before. Give at least one sample."
        )
    classes = np.frombuffer(labels, np.int64) if len(labels) == samples else None
    if labels and classes is None and not fault:
        fault = f"only some samples in {reading.origin} have one. Give a label to each."
    if fault and not expected.for_calibration:  # which needs none, and often reads the same data
        _log.warning("No labels: %s", fault)
    if size <= _KEPT_BYTES and len(kept) <= _KEPT_PARTS:
        return Dataset(joined(kept), classes)
    return StreamedDataset(lambda: (b.inputs for b in reading.checked(limit)), samples, classes)


def integer_inputs(
    source: DataSource, graph_inputs: Sequence[Tensor], expected: Expected
) -> set[str]:
    """The inputs whose samples are stored as integers. `source` is from `prepare_source`."""
    first = next(_Reading(source, graph_inputs, expected).unchecked(), Dataset({}))
    return {name for name, values in first.inputs.items() if values.dtype.kind in "iub"}


def first_sample(source: DataSource, name: str = "x", is_alone: bool = True) -> np.ndarray | None:
    """A batch of one sample of the input `name`, where `source` shows its shape by itself."""
    source = _unwrapped(source)
    if isinstance(source, Recording):
        return source.first_sample() if is_alone else None
    if isinstance(source, _File):
        path = source.request.path
        try:
            if DATASETS[source.format or _format_of(path)] is not read_numpy:
                return None
            arrays = stored_arrays(path)
        except OSError as error:
            raise _unreadable(error, str(path)) from error
    elif isinstance(source, Dataset):
        return None
    else:
        arrays = _named_rows(source)
    key = input_key(name, arrays, is_alone)
    return next(arrays[key].chunks(1), None) if key and arrays[key].shape else None


def picture_size(source: DataSource) -> tuple[int, ...] | None:
    """The height and width, if `source` names pictures of one size."""
    if not isinstance(source := _unwrapped(source), _File):
        return None
    try:
        reader = DATASETS[source.format or _format_of(source.request.path)]
        return common_size(source.request) if reader is ImageFolder else None
    except OSError as error:
        raise _unreadable(error, str(source)) from error


class _Reading:
    def __init__(self, source: DataSource, inputs: Sequence[Tensor], expected: Expected) -> None:
        source = _unwrapped(source)
        self.origin = origin_of(source)
        self._inputs = inputs
        try:
            self.items = _open(source, inputs, expected)
        except OSError as error:
            raise _unreadable(error, self.origin) from error

    def unchecked(self) -> Iterator[Dataset]:
        items = self.items
        try:
            if isinstance(items, Dataset):
                yield from items.batches(chunk_samples(self._inputs))
            else:
                yield from (as_batch(item, self._inputs, self.origin) for item in items_of(items))
        except OSError as error:
            raise _unreadable(error, self.origin) from error

    def checked(self, limit: int | None) -> Iterator[Dataset]:
        done = 0
        for batch in self.unchecked():
            inputs = {
                t.name: fitted(batch.inputs[t.name], t, f"{t.name!r} in {self.origin}", done)
                for t in self._inputs
            }
            counts = {name: len(values) for name, values in inputs.items()}
            check_counts(counts, None if batch.labels is None else batch.labels.shape, self.origin)
            yield Dataset(inputs, batch.labels).head(None if limit is None else limit - done)
            done += len(batch)
            if limit is not None and done >= limit:
                return


def _unreadable(error: OSError, origin: str) -> InputError:
    name, cause = error.filename or origin, error.strerror or error
    return InputError(f"Cannot read {name}: {cause}. Check the path.")


def _open(
    source: DataSource, inputs: Sequence[Tensor], expected: Expected
) -> Iterable[Any] | Dataset:
    if isinstance(source, _File):
        request = replace(source.request, inputs=inputs, expected=expected)
        items = DATASETS[source.format or _format_of(request.path)](request)
        return (
            items
            if getattr(items, "repeatable", False)
            else _open(prepare_source(items), inputs, expected)
        )
    if isinstance(source, Recording):
        return source
    if isinstance(source, Dataset):
        sample = next(source.batches(1), source)
        if set(sample.inputs) >= {tensor.name for tensor in inputs}:
            return source
        source = {**source.inputs, **({} if source.labels is None else {"y": source.labels})}
    return NamedArrays(_named_rows(source), inputs, "the data")


def _named_rows(source: DataSource) -> dict[str, Rows]:
    arrays = source if isinstance(source, Mapping) else {"x": source}
    return {name: rows_of(value) for name, value in arrays.items()}


def _format_of(path: Path) -> str:
    name, colon, _ = str(path).partition(":")
    if colon and name.isidentifier() and len(name) > 1 and not path.exists():
        raise InputError(
            f"There is no file {path} and no data format {name!r}. If a file of yours registers "
            "that format, add --plugin FILE.py."
        )
    path.stat()
    if path.is_dir():
        return "idx" if idx.images_in(path) else "cifar" if cifar.files_in(path) else "images"
    if idx.is_idx(path):
        return "idx"
    endings = [name for name in DATASETS if name[0] == "." and path.name.lower().endswith(name)]
    if endings:
        return max(endings, key=len)
    with path.open("rb") as file:
        if file.read(6).startswith((b"\x93NUMPY", b"PK")) and path.suffix.lower() != ".xlsx":
            return "numpy"
    raise InputError(
        f"hwgen cannot tell the format of {path}. It reads .npz, .npy and .csv files, folders of "
        "images, MNIST's IDX files and CIFAR's binary version. To name one, write csv:PATH; the "
        f"names are {', '.join(name for name in DATASETS if name[0] != '.')}."
    )
