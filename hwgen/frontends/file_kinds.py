"""Says what a file is, from its first bytes, when that is not what its name promises."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from hwgen.support.errors import InputError

EXPORT_ADVICE = (
    "Export the model to ONNX; from PyTorch, use torch.onnx.export or torch.export.save; from "
    "TensorFlow, tf.lite.TFLiteConverter."
)
KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
_AGAIN = "Export or download it again."
_UNPACK = "Unpack it, and name the model in it."
_DATA = "Name the model first, and give data with --data or --calibrate."
_NO_PICKLES = (
    "hwgen loads no pickles, since that runs the code in them. In the Python program that defines "
    "the model, load it and call torch.onnx.export(model, (example,), 'model.onnx') or "
    "torch.export.save; for Hugging Face, name a folder with safetensors weights."
)
_HEAD_BYTES = 4096


@dataclass(frozen=True)
class _Kind:
    """One that hwgen reads has a `suffix`, and any other has `advice`."""

    name: str
    advice: str = ""
    suffix: str = ""


_PICKLE = _Kind("a pickled Python object", _NO_PICKLES)
_KERAS = _Kind("a Keras or HDF5 file", suffix=".keras")
_ARCHIVE = _Kind("a compressed archive", _UNPACK)
_PICKLE_SUFFIXES = (".pt", ".pth", ".pkl", ".pickle", ".bin", ".ckpt", ".joblib")
# In order: the length that starts a safetensors file can look like anything.
_BY_START = {
    rb"\Z": _Kind("empty", _AGAIN),
    rb'.{4}\0{4}\{"__metadata__":\{"hwgen"': _Kind("a model that hwgen saved", suffix=".hwg"),
    rb'.{4}\0{4}\{"': _Kind("a safetensors file, with weights but no layers", EXPORT_ADVICE),
    rb".{4}TFL3": _Kind("a TFLite model", suffix=".tflite"),
    rb".{4}ORTM": _Kind("a model in ONNX Runtime's own format", "Name the .onnx file behind it."),
    rb"\x80[\x02-\x05]|c[\w.]+\n\w+\n|\([dl]p\d+\n|[}\]]q\0": _PICKLE,
    rb"\x89HDF": _KERAS,
    rb"GGUF": _Kind("a GGUF file", EXPORT_ADVICE),
    rb"\x93NUMPY": _Kind("a NumPy array", _DATA),
    rb"\x89PNG|\xff\xd8\xff": _Kind("a picture", _DATA),
    rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|.{257}ustar": _ARCHIVE,
    rb"version https://git-lfs": _Kind("a Git LFS pointer", "Fetch the file with `git lfs pull`."),
    rb"(?i)\s*<(!doctype html|html)": _Kind("a web page", "Download the raw file behind it."),
    rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]": _Kind("an ONNX model", suffix=".onnx"),
    rb"[^\x00-\x08\x0e-\x1f]+\Z": _Kind("text", _AGAIN),
}
_BY_ZIP_ENTRY = {
    r"[^/]+/archive_format": _Kind("a program from torch.export.save", suffix=".pt2"),
    r"[^/]+/constants\.pkl": _Kind("a TorchScript archive, with pickled code", _NO_PICKLES),
    r"[^/]+/data\.pkl": _Kind("a pickled checkpoint from torch.save", _NO_PICKLES),
    r"serialized_state_dict\..*": _Kind("a program of PyTorch 2.7 or older, pickled", _NO_PICKLES),
    r"model\.weights\.h5": _KERAS,
    r".*\.npy": _Kind("a NumPy archive", _DATA),
}


def check_kind(path: Path) -> None:
    """Refuse a file that is recognisably something other than its suffix says."""
    suffix, kind = path.suffix.lower(), _kind_of(path)
    if suffix in _PICKLE_SUFFIXES and not (kind and (kind.suffix or kind.advice == _NO_PICKLES)):
        raise InputError(f"{path} is named like a pickled checkpoint. {_NO_PICKLES}")
    if kind is None or (kind.suffix and kind.suffix == suffix):
        return
    if kind is _KERAS and suffix in KERAS_SUFFIXES:  # Keras 2 wrote HDF5 under any of them
        return
    advice = kind.advice or f"Rename it to {path.stem}{kind.suffix}."
    wanted = {".onnx": "an ONNX model", ".tflite": "a TFLite model"}.get(suffix)
    wanted = wanted or (f"a {suffix} file" if suffix in (".hwg", ".pt2") else None)
    raise InputError(f"{path} is {kind.name}{f', not {wanted}' if wanted else ''}. {advice}")


def _kind_of(path: Path) -> _Kind | None:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not head.startswith(b"PK\x03\x04"):
        return next(
            (kind for start, kind in _BY_START.items() if re.match(start, head, re.S)), None
        )
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return _Kind("a zip archive that is damaged or cut short", _AGAIN)
    found = (kind for entry, kind in _BY_ZIP_ENTRY.items() for n in names if re.fullmatch(entry, n))
    return next(found, _ARCHIVE)
