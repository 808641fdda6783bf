"""Has Keras load a .keras or .h5 file, once it is known that the file names no code to run."""

import importlib
import json
import math
import os
import shutil
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from threading import get_ident
from types import ModuleType
from typing import Any

from hwgen.frontends.keras.arithmetic import ACTIVATIONS
from hwgen.frontends.keras.model import import_keras
from hwgen.frontends.keras.upgrading import objects, upgrade
from hwgen.frontends.refusal import refusing, root_cause
from hwgen.frontends.sizes import NO_SIZES, Sizes
from hwgen.graph import Graph
from hwgen.graph.limits import FILE_BYTES
from hwgen.support.errors import InputError

_PLAIN = {
    *("Functional", "Model", "Sequential", "DTypePolicy", "FloatDTypePolicy", "Policy"),
    *("QuantizedDTypePolicy", "TensorShape", "__ellipsis__", "__keras_tensor__", "__numpy__"),
    *("__slice__", "__tensor__", "__tuple__"),
}
_VALUES_PER_BYTE = 16  # leaves room for compressed arrays
_LISTS = tuple, list
_HOMES = ("layers", "initializers", "regularizers", "constraints")
# Among Keras's own layers, these run stored code or open files that the model names.
_UNSAFE = ("Lambda", "IntegerLookup", "StringLookup", "TextVectorization")


def load_keras(path: Path, outputs: Sequence[str] = (), sizes: Sizes = NO_SIZES) -> Graph:
    if not (find_spec("keras") and find_spec("h5py")):
        raise InputError(
            f"{path} is a Keras model. Install hwgen with its 'keras' extra, or convert the model "
            "to .tflite or .onnx."
        )
    is_archive = zipfile.is_zipfile(path)
    with tempfile.TemporaryDirectory(prefix="hwgen-") as folder:
        # Keras goes by the exact suffix and unpacks beside the file, so it gets a copy.
        copy = Path(folder, "m.keras" if is_archive else "m.h5")
        try:
            config, version = (_copy_archive if is_archive else _copy_h5)(path, copy)
            keras = _require_keras()
            _check_classes(config, keras, path)
            with warnings.catch_warnings(action="ignore"), _weights_within(keras, _size(copy)):
                model = keras.saving.load_model(copy, compile=False, safe_mode=True)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # Keras has no one type for a file that it cannot read
            raise InputError(
                f"{path} is damaged, or is no model that Keras 3 can load "
                f"({root_cause(error):.300}). Write it again with model.save('model.keras')."
            ) from error
    return import_keras(model, outputs, sizes, name=path.stem, from_keras_2=version < "3")


def _size(path: Path) -> int:
    """The bytes that the file holds, unpacked."""
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(entry.file_size for entry in archive.infolist())


@contextmanager
def _weights_within(keras: ModuleType, size: int) -> Iterator[None]:
    """Keras makes every weight that the settings ask for before it looks for any in the file."""
    add_weight, left, reader = keras.Layer.add_weight, _VALUES_PER_BYTE * size, get_ident()

    def counted(layer: Any, *arguments: Any, **keywords: Any) -> Any:
        nonlocal left
        shape = next((x for x in (keywords.get("shape"), *arguments) if isinstance(x, _LISTS)), ())
        if get_ident() == reader and (left := left - abs(math.prod(map(int, shape)))) < 0:
            raise ValueError(f"{layer.name!r} has weights of shape {shape}, more than it holds")
        return add_weight(layer, *arguments, **keywords)

    keras.Layer.add_weight = counted
    try:
        yield
    finally:
        keras.Layer.add_weight = add_weight


def _require_keras() -> ModuleType:
    """Keras's default backend is TensorFlow. Only the weights are read here, so any will do."""
    if "keras" in sys.modules:
        return sys.modules["keras"]
    chosen = os.environ.get("KERAS_BACKEND")
    backend = next(filter(find_spec, ("torch", "jax", "tensorflow")), None)
    if backend is None:
        raise InputError("Keras needs PyTorch here. Install hwgen with its 'keras' extra.")
    os.environ["KERAS_BACKEND"] = chosen if chosen and find_spec(chosen) else backend
    try:
        return importlib.import_module("keras")
    finally:
        del os.environ["KERAS_BACKEND"]
        os.environ.update({"KERAS_BACKEND": chosen} if chosen else {})


def _prepared(text: str | bytes, version: str) -> Any:
    config = json.loads(text)
    # Losses and optimizers may be the user's own code, and Keras would compile a nested model.
    for entry in objects(config):
        entry.pop("compile_config", None)
    if version < "3":
        upgrade(config)
    return config


def _copy_archive(path: Path, copy: Path) -> tuple[Any, str]:
    """The description that the copy has, and the version of Keras that wrote the file."""
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(copy, "w") as written:
        with refusing(path):
            FILE_BYTES.check(_size(path), "it unpacks to")
        version = json.loads(archive.read("metadata.json"))["keras_version"]
        config = _prepared(archive.read("config.json"), version)
        written.writestr("config.json", json.dumps(config))
        for name in sorted({*archive.namelist()} - {"config.json"}):
            written.writestr(name, archive.read(name))
    return config, version


def _copy_h5(path: Path, copy: Path) -> tuple[Any, str]:
    """As `_copy_archive`."""
    import h5py

    with h5py.File(shutil.copyfile(path, copy), "r+") as file:
        if "model_config" not in file.attrs:
            raise InputError(
                f"{path} holds arrays or weights, but no layers. Load the weights into their "
                "model, and write that with model.save('model.keras')."
            )
        version = file.attrs["keras_version"]
        version = version.decode() if isinstance(version, bytes) else version
        config = _prepared(file.attrs["model_config"], version)
        for entry in objects(config):
            settings = entry.get("config")
            is_layer = isinstance(settings, dict) and "name" in settings and "module" not in entry
            if is_layer and isinstance(entry["config"].get("axis"), list | dict):
                entry["config"]["axis"] = _only_axis(entry["config"], path)
        file.attrs["model_config"] = json.dumps(config)
    return config, version


def _only_axis(settings: dict[str, Any], path: Path) -> Any:
    """From an .h5 file, Keras loads a layer with several axes, or a tuple, as if it had none."""
    axes = settings["axis"]["items"] if isinstance(settings["axis"], dict) else settings["axis"]
    if len(axes) > 1:
        raise InputError(
            f"In {path}, {settings['name']!r:.80} runs over several axes, which Keras loses when "
            "it loads an .h5 file. Build the model in Python, load its weights, and write it with "
            "model.save('model.keras')."
        )
    return axes[0] if axes else settings["axis"]


def _check_classes(config: Any, keras: ModuleType, path: Path) -> None:
    for entry in objects(config):
        if not _is_safe(entry, keras, path):
            kind, settings = entry["class_name"], entry.get("config")
            name = settings.get("name") if isinstance(settings, dict) else settings
            raise InputError(
                f"{path} holds {name!r:.80}, a {kind:.80}, which needs code that is no part of "
                "Keras's layers. hwgen runs no code from a file. Write it with Keras's own layers "
                "or keras.ops, or load the model in Python and give hwgen the part before it."
            )


def _is_safe(entry: dict[str, Any], keras: ModuleType, path: Path) -> bool:
    kind, module = entry["class_name"], entry.get("module") or ""
    if kind == "function":
        return entry["config"] in ACTIVATIONS and module.partition(".")[0] in ("builtins", "keras")
    if module.startswith("hgq.") or kind.startswith("hgq>"):
        return _is_of_hgq(entry, keras, path)
    if entry.get("registered_name") not in (None, kind, "Functional"):
        return False
    if module.partition(".")[0] not in ("", "keras", "builtins") or kind in _UNSAFE:
        return False
    if module.startswith("keras.src.ops.") or module == "keras.src.activations.activations":
        return getattr(getattr(sys.modules.get(module), kind, None), "__module__", "") == module
    if kind in _PLAIN:
        return True
    classes = (getattr(getattr(keras, home), kind, None) for home in _HOMES)
    homes = tuple(f"keras.src.{home}." for home in _HOMES)
    return any(isinstance(each, type) and each.__module__.startswith(homes) for each in classes)


def _is_of_hgq(entry: dict[str, Any], keras: ModuleType, path: Path) -> bool:
    if not find_spec("hgq"):
        raise InputError(f"{path} has layers of HGQ2. Install that with `pip install hgq2`.")
    importlib.import_module("hgq")  # it registers its classes with Keras
    found = keras.saving.get_registered_object(entry.get("registered_name") or entry["class_name"])
    is_named = entry["class_name"].removeprefix("hgq>") == getattr(found, "__name__", "")
    return is_named and found.__module__.startswith("hgq.")
