"""NumPy's .npz and .npy files, read a piece at a time."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from hwgen.data.arrays import NamedArrays, Rows, rows_of, stream_chunks
from hwgen.data.request import DATASETS, Request
from hwgen.errors import InputError


@DATASETS.register("numpy", ".npz", ".npy")
def read_numpy(request: Request) -> NamedArrays:
    return NamedArrays(stored_arrays(request.path), request.inputs, str(request.path))


def stored_arrays(path: Path) -> dict[str, Rows]:
    if not zipfile.is_zipfile(path):
        return {"x": _rows(partial(_opened, path, None))}
    with _explained(path), zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if name.endswith(".npy")]
    return {name.removesuffix(".npy"): _rows(partial(_opened, path, name)) for name in members}


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is damaged or is no .npz or .npy file of numeric arrays. "
            "Write it with numpy.savez(path, x=samples, y=labels)."
        ) from error


@contextmanager
def _opened(path: Path, member: str | None) -> Iterator[IO[bytes]]:
    with _explained(path), path.open("rb") as file:
        if member is None:
            yield file
        else:
            with zipfile.ZipFile(file) as archive, archive.open(member) as content:
                yield content


def _rows(opened: Callable[[], AbstractContextManager[IO[bytes]]]) -> Rows:
    with opened() as file:
        first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, column_major, dtype = read_header(file)
        if dtype.hasobject:
            raise ValueError("pickled objects")
        start = file.tell()

    def chunks(rows: int) -> Iterator[np.ndarray]:
        with opened() as file:
            if column_major:  # each sample is spread over the whole file
                yield from rows_of(npy.read_array(file, allow_pickle=False)).chunks(rows)
            else:
                file.read(start)
                yield from stream_chunks(file, shape, dtype, rows)

    return Rows(shape, chunks)
