"""PyTorch modules and exported programs, through PyTorch's ONNX exporter."""

import io
import logging
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from hwgen.frontends.onnx import import_onnx
from hwgen.frontends.refusal import root_cause
from hwgen.frontends.sizes import NO_SIZES, Sizes
from hwgen.graph import Graph
from hwgen.support.errors import InputError


def import_module(
    module: Any, example_input: Any, outputs: Sequence[str] = (), sizes: Sizes = NO_SIZES
) -> Graph:
    """Import `module` as it runs in evaluation mode, and leave it as it was."""
    torch = _require_torch()
    name = type(module).__name__
    if isinstance(module, torch.export.ExportedProgram):
        return import_onnx(_export(module, "model"), "model", outputs, sizes)
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"A {name} is no model. Pass a model file's path or a torch.nn.Module.")
    modes = [(part, part.training) for part in module.modules()]
    try:
        module.eval()
        exported = _export(module, name, **_arguments(module, example_input, sizes.length))
    finally:
        for part, training in modes:
            part.training = training
    graph = import_onnx(exported, name, outputs)
    if not _is_hugging_face(module):
        return graph
    from hwgen.frontends.hugging_face import without_lone_type

    return without_lone_type(graph)


def load_pretrained(name: str, outputs: Sequence[str], sizes: Sizes) -> Graph:
    """A Hugging Face model, from a folder or by its name on the hub."""
    _require_torch()
    if not find_spec("transformers"):
        raise InputError(
            "Hugging Face models need transformers. Install hwgen with its 'transformers' extra, "
            "or pass an .onnx file."
        )
    from hwgen.frontends import hugging_face

    graph = import_module(hugging_face.load_pretrained(name), None, outputs, sizes)
    return replace(graph, name=Path(name).resolve().name)


def _arguments(module: Any, example: Any, length: int | None) -> dict[str, Any]:
    """What the exporter needs to run the module. A mapping holds inputs by name."""
    stock = _is_hugging_face(module)
    if stock:
        from hwgen.frontends import hugging_face

        example = hugging_face.example_inputs(module, example, length)
    if example is None:
        raise InputError(
            f"{type(module).__name__} does not say what shape its input has. Pass example_input, "
            "a batch that the module can run on."
        )
    if not isinstance(example, Mapping):
        examples = example if isinstance(example, tuple | list) else [example]
        return {"args": tuple(_as_tensor(values, module) for values in examples)}
    named = {key: _as_tensor(values, module) for key, values in example.items()}
    results = hugging_face.output_names(module, named) if stock else None
    return {"kwargs": named, "output_names": results}


def _is_hugging_face(module: Any) -> bool:
    if "transformers" not in sys.modules:  # without it there can be no such module
        return False
    from hwgen.frontends.hugging_face import SentenceEmbedding, transformers

    return isinstance(module, transformers.PreTrainedModel | SentenceEmbedding)


def load_pt2(path: Path, outputs: Sequence[str] = (), sizes: Sizes = NO_SIZES) -> Graph:
    torch = _require_torch()
    from hwgen.frontends.pt2_archive import write_checked_copy

    try:
        with _quiet(), io.BytesIO() as copy:
            write_checked_copy(path, copy)
            program = torch.export.load(copy)
    except (InputError, OSError, MemoryError):
        raise
    except Exception as error:  # PyTorch has no one type for a file that it cannot read
        raise InputError(
            f"{path} is damaged, or is no program that PyTorch {torch.__version__} can load "
            f"({root_cause(error)}). Write it with torch.export.save, or export to ONNX."
        ) from error
    return import_onnx(_export(program, path.stem), path.stem, outputs, sizes)


def _as_tensor(values: Any, module: Any) -> Any:
    torch = _require_torch()
    if not isinstance(values, np.ndarray):
        return values
    tensor = torch.from_numpy(values.copy())
    like = next(module.parameters(), torch.empty(0))
    return tensor.to(like) if tensor.is_floating_point() else tensor.to(like.device)


def _export(model: Any, name: str, **arguments: Any) -> Any:
    """The ONNX model."""
    torch = _require_torch()
    from hwgen.frontends.torch_rnn import WHOLE_RNNS

    try:
        with _quiet():
            # Unoptimized, the graph keeps every module's name, batch norms included.
            exported = torch.onnx.export(
                model,
                **arguments,
                dynamo=True,
                optimize=False,
                verbose=False,
                custom_translation_table=WHOLE_RNNS,
            )
    except Exception as error:  # the exporter runs the user's code, which can raise anything
        raise InputError(
            f"PyTorch cannot export {name}: {root_cause(error)}. Check that the model runs on "
            "its example input, and that its control flow does not depend on the input's values."
        ) from error
    _name_outputs(exported.model.graph)
    return exported.model_proto


def _name_outputs(graph: Any) -> None:
    """The exporter calls a quantizer's result `_symbolic_7`, which is no name for a port."""
    values = [*graph.inputs, *(value for node in graph for value in node.outputs)]
    taken = {*graph.initializers, *(value.name for value in values)}
    for index, value in enumerate(graph.outputs):
        name = f"output_{index}" if len(graph.outputs) > 1 else "output"
        if value.name.startswith("_symbolic") and name not in taken:
            value.name = name


def _require_torch() -> ModuleType:
    if not (find_spec("torch") and find_spec("onnxscript")):
        raise InputError(
            "PyTorch models need torch and onnxscript. Install hwgen with its 'torch' extra, or "
            "pass an .onnx file."
        )
    import torch

    return torch


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the exporter's remarks on its own internals. Its failures arrive as exceptions."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)
