"""Calibration data for a model whose inputs take raw pixels."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hwgen.data import Dataset, load_dataset
from hwgen.data.loading import DataSource, holds_integers
from hwgen.errors import InputError
from hwgen.graph import Graph, Tensor
from hwgen.graph.pixels import Preprocessing, without_pixels

_SLACK = 0.02


def calibration_data(source: DataSource, graph: Graph) -> tuple[Dataset, Dataset | None]:
    """The samples as the source model takes them, and as `graph` does, if they came that way.

    For an input that takes pixels, integers are pixels, and floats are already preprocessed.
    """
    model, steps = without_pixels(graph)
    inputs = [graph.tensors[name] for name in graph.inputs]
    if not all(holds_integers(source, inputs, name) for name in steps):
        prepared = load_dataset(source, [model.tensors[name] for name in model.inputs])
        _check_reachable(prepared, model, steps)
        return prepared, None
    given = load_dataset(source, inputs)
    real = {
        name: _as_model_input(
            step.real(given.inputs[name], model.tensors[name]), model.tensors[name]
        )
        for name, step in steps.items()
    }
    return replace(given, inputs={**given.inputs, **real}), given


def _as_model_input(real: np.ndarray, tensor: Tensor) -> np.ndarray:
    if tensor.quantization and np.issubdtype(tensor.dtype, np.integer):
        real = tensor.quantization.quantize(real, len(tensor.shape))
    return real.astype(tensor.dtype)


def _check_reachable(data: Dataset, model: Graph, steps: Mapping[str, Preprocessing]) -> None:
    for name, step in steps.items():
        ends = np.array([step.real(np.array([pixel]), model.tensors[name]) for pixel in (0, 255)])
        low, high, seen = ends.min(), ends.max(), data.inputs[name]
        if max(low - seen.min(), seen.max() - high) > _SLACK * (high - low):
            raise InputError(
                f"The calibration data for {name!r} goes from {seen.min():g} to {seen.max():g}, "
                f"but preprocessed pixels go from {low:g} to {high:g}. Check the --pixel options, "
                "or, if the data is raw pixels, save it as uint8."
            )
