"""Choose the frontend for a model."""

import importlib
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hwgen.frontends.file_kinds import EXPORT_ADVICE, KERAS_SUFFIXES, check_kind
from hwgen.frontends.refusal import refusing
from hwgen.frontends.sizes import NO_SIZES, Sizes
from hwgen.frontends.soundness import check_graph
from hwgen.frontends.stored import load_hwg
from hwgen.frontends.zoo import zoo_model
from hwgen.graph import Graph
from hwgen.graph.limits import FILE_BYTES
from hwgen.graph.state import user_inputs
from hwgen.ops import node_macs, node_weights
from hwgen.support.errors import InputError
from hwgen.support.one_thread import one_thread
from hwgen.support.registry import Registry

if TYPE_CHECKING:
    import torch

Frontend = Callable[[Path, Sequence[str]], Graph]

HUB_PREFIX = "hf:"
_OPEN_SHAPES = (".onnx", ".pt2", *KERAS_SUFFIXES)
"""The formats whose frontends also take `Sizes`. That of TFLite takes a signature as well."""


def _on_first_use(module: str, function: str) -> Frontend:
    """Importing onnx takes seconds, so a format's libraries are loaded only for its own files."""
    return lambda *arguments: getattr(importlib.import_module(module), function)(*arguments)


FRONTENDS: Registry[Frontend] = Registry("model format")
"""Per suffix, a function of a path and of the outputs to end at, if the user names any."""
FRONTENDS.add(".onnx", _on_first_use("hwgen.frontends.onnx", "load_onnx"))
FRONTENDS.add(".tflite", _on_first_use("hwgen.frontends.tflite", "load_tflite"))
FRONTENDS.add(".pt2", _on_first_use("hwgen.frontends.torch", "load_pt2"))
FRONTENDS.register(*KERAS_SUFFIXES)(_on_first_use("hwgen.frontends.keras", "load_keras"))
FRONTENDS.add(".hwg", load_hwg)
_OWN_FORMATS = tuple(FRONTENDS)


@one_thread()
def load_model(
    source: "str | os.PathLike | torch.nn.Module",
    example_input: Any = None,
    outputs: Sequence[str] = (),
    sizes: Sizes = NO_SIZES,
    signature: str | None = None,
) -> Graph:
    """One frame of a model file, a Keras model, or a PyTorch module that is run on `example_input`.

    `outputs` names the tensors or layers to end at, by default the model's own outputs.
    `sizes` fixes the axes that the model leaves open. `signature` picks a TFLite file's function.
    """
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if signature is not None and not (path and path.suffix.lower() == ".tflite"):
        raise InputError("Only a .tflite file has signatures. Leave --signature out.")
    if path:
        graph = _load_file(path, outputs, sizes, signature)
    elif is_keras_model(source):
        from hwgen.frontends.keras import import_keras

        graph = import_keras(source, outputs, sizes)
    else:
        from hwgen.frontends.torch import import_module

        graph = import_module(source, example_input, outputs, sizes)
    check_graph(graph)
    sizes.check(graph.name, {name: graph.tensors[name].shape for name in user_inputs(graph)})
    counts = {
        "macs": sum(node_macs(graph, node) for node in graph.nodes),
        "weights": sum(node_weights(graph, node) for node in graph.nodes),
    }
    # A stored graph has been through passes, and remembers the counts of its source.
    return replace(graph, metadata={**counts, **graph.metadata})


def is_keras_model(model: object) -> bool:
    """On PyTorch, such a model is a module too."""
    return "keras" in sys.modules and isinstance(model, sys.modules["keras"].Model)


def _load_file(path: Path, outputs: Sequence[str], sizes: Sizes, signature: str | None) -> Graph:
    formats = ", ".join(FRONTENDS)
    if stored := zoo_model(path):
        path = stored.file
    if str(path).startswith(HUB_PREFIX) or (path / "config.json").is_file():
        from hwgen.frontends.torch import load_pretrained

        return load_pretrained(path.as_posix().removeprefix(HUB_PREFIX), outputs, sizes)
    if path.is_dir():
        raise InputError(
            f"{path} is a folder. Name a model file ({formats}), "
            "or a Hugging Face model's folder with its config.json."
        )
    if not path.exists():
        raise InputError(f"There is no file {path}. Check the path of the model.")
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Save the model as a file, and name that.")
    suffix = path.suffix.lower()
    try:
        # A format that a user adds may look like anything.
        if suffix in _OWN_FORMATS or suffix not in FRONTENDS:
            check_kind(path)
        if suffix not in FRONTENDS:
            raise InputError(
                f"{path} is not a model file that hwgen reads ({formats}). {EXPORT_ADVICE}"
            )
        with refusing(path):
            FILE_BYTES.check(path.stat().st_size, "it has")
        frontend: Any = FRONTENDS[suffix]
        if suffix == ".tflite":
            return frontend(path, outputs, sizes, signature)
        if suffix in _OPEN_SHAPES:
            return frontend(path, outputs, sizes)
        return frontend(path, outputs)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}.") from error
