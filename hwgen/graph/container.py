"""The .hwg container: dataclasses as a JSON header, their arrays as safetensors."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
import safetensors
import safetensors.numpy

from hwgen.graph.forms import fits
from hwgen.support.errors import InputError

FORMAT_VERSION = 3
# One key only: safetensors writes several in an order that varies from run to run.
_HEADER_KEY = "hwgen"


def pack(sections: Mapping[str, Any]) -> bytes:
    """The bytes of a file that holds `sections`; the same for the same content."""
    arrays: dict[str, np.ndarray] = {}
    content = {name: _encode(section, arrays) for name, section in sections.items()}
    header = {"version": FORMAT_VERSION, "sha256": _digest(content, arrays), "sections": content}
    return safetensors.numpy.save(arrays, {_HEADER_KEY: json.dumps(header, separators=(",", ":"))})


def read_section(path: str | Path, name: str, types: Iterable[type]) -> Any:
    """One section of a file, built from `types` and nothing else."""
    damaged = f"{path} is damaged or is no .hwg file"
    advice = "Write it again from the source model."
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {})[_HEADER_KEY])
            if header["version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {header['version']}, and this hwgen reads up to "
                    f"version {FORMAT_VERSION}. Upgrade hwgen."
                )
            arrays = {key: file.get_tensor(key) for key in file.offset_keys()}
        if header["sha256"] != _digest(header["sections"], arrays):
            raise InputError(f"{damaged}: its checksum is wrong. {advice}")
        if name not in header["sections"]:
            raise InputError(f"{path} holds no {name}. Use the .hwg file of an emitted folder.")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}. Check the path.") from error
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{damaged}. {advice}") from error
    try:
        return _decode(header["sections"][name], arrays, {kind.__name__: kind for kind in types})
    except KeyError as error:
        raise inconsistent(path, f"it has no array or kind of record named {error}") from error
    except (TypeError, ValueError, RecursionError) as error:
        raise inconsistent(path, error) from error


def inconsistent(path: str | Path, cause: object) -> InputError:
    return InputError(
        f"{path} is not consistent, though its checksum is right: {cause}. Write it again from "
        "the source model."
    )


def _digest(content: Any, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(content).encode())
    for key, array in sorted(arrays.items()):
        digest.update(json.dumps([key, array.dtype.name, array.shape]).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _encode(item: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(item, np.ndarray | np.generic):
        key = str(len(arrays))
        arrays[key] = np.array(item, order="C")
        return {"$": "array" if isinstance(item, np.ndarray) else "scalar", "key": key}
    if isinstance(item, Enum):
        return {"$": type(item).__name__, "value": item.value}
    if is_dataclass(item):
        members = {field.name: _encode(getattr(item, field.name), arrays) for field in fields(item)}
        return {"$": type(item).__name__, **members}
    if isinstance(item, Mapping):
        return {"$": "map", "items": {key: _encode(entry, arrays) for key, entry in item.items()}}
    if isinstance(item, tuple | list):
        return [_encode(entry, arrays) for entry in item]
    return item


def _decode(item: Any, arrays: Mapping[str, np.ndarray], types: Mapping[str, type]) -> Any:
    match item:
        case list():
            return tuple(_decode(entry, arrays, types) for entry in item)
        case {"$": "array", "key": key}:
            return arrays[key]
        case {"$": "scalar", "key": key}:
            return arrays[key][()]
        case {"$": "map", "items": dict(entries)}:
            return {key: _decode(entry, arrays, types) for key, entry in entries.items()}
        case {"$": kind, **members}:
            values = {str(key): _decode(entry, arrays, types) for key, entry in members.items()}
            for key, form in _field_forms(types[kind]).items():
                if key in values and not fits(values[key], form):
                    raise ValueError(f"a {kind} has {values[key]!r:.60} as its {key}")
            return types[kind](**values)
    return item


@cache
def _field_forms(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind) if is_dataclass(kind) else {}
    # Arithmetic on an array without axes gives a NumPy scalar, which serves as well.
    return {key: form | np.generic if form is np.ndarray else form for key, form in hints.items()}
