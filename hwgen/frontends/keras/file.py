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
_UNUSED_WEIGHTS = ("kernel_initializer", "kernel_regularizer", "kernel_constraint", "groups")
# Keras 2 wrote these settings, which had no effect and which Keras 3 refuses.
_DROPPED = {
    "DepthwiseConv": _UNUSED_WEIGHTS,
    "SeparableConv": _UNUSED_WEIGHTS,
    "Conv1DTranspose": ("groups",),
    "Conv2DTranspose": ("groups",),
}


def load_keras(path: Path, outputs: Sequence[str] = (), sizes: Sizes = NO_SIZES) -> Graph:
    if not (find_spec("keras") and find_spec("h5py")):
        raise InputError(
            f"{path} is a Keras model. Install hwgen with its 'keras' extra, or convert the model "
            "to .tflite or .onnx."
        )
    is_archive = zipfile.is_zipfile(path)
    with tempfile.TemporaryDirectory(prefix="hwgen-") as folder:
        # Keras goes by the exact suffix and unpacks beside the file, so it gets a copy.
        copy = Path(shutil.copyfile(path, Path(folder, "m.keras" if is_archive else "m.h5")))
        try:
            config, version = _archived(copy, path) if is_archive else _upgraded(copy, path)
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


def _archived(copy: Path, path: Path) -> tuple[Any, str]:
    """The model's description, and the version of Keras that wrote it."""
    with zipfile.ZipFile(copy) as archive:
        with refusing(path):
            FILE_BYTES.check(_size(copy), "it unpacks to")
        version = json.loads(archive.read("metadata.json"))["keras_version"]
        return json.loads(archive.read("config.json")), version


def _upgraded(copy: Path, path: Path) -> tuple[Any, str]:
    """As `_archived`. The copy loses the settings that only Keras 2 knew."""
    import h5py

    with h5py.File(copy, "r+") as file:
        if "model_config" not in file.attrs:
            raise InputError(
                f"{path} holds arrays or weights, but no layers. Load the weights into their "
                "model, and write that with model.save('model.keras')."
            )
        config, version = json.loads(file.attrs["model_config"]), file.attrs["keras_version"]
        for entry in _objects(config):
            settings = entry.get("config")
            if isinstance(settings, dict):
                kinds = (kind for kind in _DROPPED if entry["class_name"].startswith(kind))
                idle = ("time_major",) if settings.get("time_major") is False else ()
                for key in (*_DROPPED.get(next(kinds, ""), ()), *idle):
                    settings.pop(key, None)
                if "name" in settings and isinstance(settings.get("axis"), list | dict):
                    settings["axis"] = _only_axis(settings, path)
        file.attrs["model_config"] = json.dumps(config)
    return config, version.decode() if isinstance(version, bytes) else version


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


def _objects(config: Any) -> Iterator[dict[str, Any]]:
    """All that Keras would build from `config`."""
    if isinstance(config, dict):
        if "class_name" in config:
            yield config
        config = [*config.values()]
    if isinstance(config, list):
        for part in config:
            yield from _objects(part)


def _check_classes(config: Any, keras: ModuleType, path: Path) -> None:
    # Losses and optimizers may be the user's own. Keras skips them, since nothing is compiled.
    for entry in _objects({**config, "compile_config": None}):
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
