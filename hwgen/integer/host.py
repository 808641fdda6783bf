"""The host's part of a `Program`: from a user's arrays to the codes at the ports, and back."""

from collections.abc import Mapping

import numpy as np

from hwgen.data import Dataset, sample_shape
from hwgen.graph import Graph, Quantization, Tensor
from hwgen.graph.loops import Carried
from hwgen.integer.golden import batch_size, execute
from hwgen.integer.program import Program
from hwgen.ops.evaluate import evaluate
from hwgen.ops.indices import check_indices
from hwgen.support.errors import InputError
from hwgen.support.progress import Progress, no_progress


def model_inputs(program: Program) -> list[Tensor]:
    return [program.prologue.tensors[name] for name in program.prologue.inputs]


def encode_inputs(program: Program, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The codes of each input port's value, from arrays named as the model's inputs."""
    arrays = {}
    for tensor in model_inputs(program):
        array = inputs[tensor.name].reshape(-1, *tensor.shape)
        if rows := program.prologue.metadata.get("index_limits", {}).get(tensor.name):
            _check_whole_indices(tensor.name, array, np.array(rows))
        if tensor.name in program.prologue.metadata.get("flag_inputs", ()):
            _check_flags(tensor.name, array)
        grid = _stored_as_codes(tensor)
        if grid is not None and array.size and (array.min() < grid.low or array.max() > grid.high):
            raise InputError(
                f"The data for {tensor.name!r} goes from {array.min()} to {array.max()}, and that "
                f"input holds {grid.low} to {grid.high}. A mask must be 0 or 1; for other "
                "integers, calibrate on data that spans their range."
            )
        arrays[tensor.name] = array
    codes = _port_codes(program.prologue, arrays)
    return {
        port.value: codes[name].reshape(-1, *program.values[port.value].shape)
        for port, name in zip(program.inputs, program.prologue.outputs, strict=True)
    }


def _port_codes(prologue: Graph, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    grids = {name: _stored_as_codes(prologue.tensors[name]) for name in arrays}
    if not prologue.nodes and all(
        grid and grid.rounding == "nearest" and not grid.format and arrays[name].dtype.kind in "iu"
        for name, grid in grids.items()
    ):  # the user's codes are the ports' already
        return {name: array.astype(np.int64) for name, array in arrays.items()}
    feeds = dict(arrays)
    for name, grid in grids.items():
        if grid is not None:
            feeds[name] = grid.dequantize(arrays[name], len(prologue.tensors[name].shape))
    _check_assumed_ranges(prologue, feeds)
    codes = {}
    for name, real in evaluate(prologue, feeds).items():
        tensor = prologue.tensors[name]
        assert tensor.quantization is not None
        codes[name] = tensor.quantization.quantize(real, len(tensor.shape))
    return codes


def _check_flags(name: str, values: np.ndarray) -> None:
    if (others := values[(values != 0) & (values != 1)]).size:
        raise InputError(
            f"The data for {name!r} holds {others[0]:g}, and that input masks a softmax with one "
            "bit per value. Give only 0 and 1."
        )


def _check_whole_indices(name: str, values: np.ndarray, rows: np.ndarray) -> None:
    """The port would round a fraction that the model cuts off."""
    check_indices(name, values, rows)
    if values.dtype.kind == "f" and (values % 1).any():
        raise InputError(
            f"The data for {name!r} has fractions, and that input holds indices into a table. "
            "Give whole numbers."
        )


def _check_assumed_ranges(prologue: Graph, feeds: Mapping[str, np.ndarray]) -> None:
    """A range that neither the model nor calibration gave must not clip the user's data."""
    for name in prologue.metadata.get("assumed_inputs", ()):
        grid = prologue.tensors[name].quantization if name in prologue.tensors else None
        if grid is None or name not in feeds:
            continue
        low, high = grid.dequantize(np.array([grid.low, grid.high]), 1)
        if feeds[name].min() < low or feeds[name].max() > high:
            raise InputError(
                f"The data for {name!r} goes from {feeds[name].min():g} to {feeds[name].max():g}. "
                f"The model does not quantize that input, so hwgen assumed {low:.3g} to "
                f"{high:.3g}. Quantize the source model again, on typical inputs and without "
                "--default-range."
            )


def epilogue_inputs(program: Program, codes: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Their real values, from the output ports' values."""
    feeds = {}
    for port, name in zip(program.outputs, program.epilogue.inputs, strict=True):
        tensor = program.epilogue.tensors[name]
        assert tensor.quantization is not None
        shaped = codes[port.value].reshape(-1, *tensor.shape)
        feeds[name] = tensor.quantization.dequantize(shaped, len(tensor.shape))
    return feeds


def decode_outputs(program: Program, codes: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The model's outputs, in its order, layout and types, from the output ports' values."""
    outputs = {}
    for name, real in evaluate(program.epilogue, epilogue_inputs(program, codes)).items():
        tensor = program.epilogue.tensors[name]
        grid = _stored_as_codes(tensor)
        array = real if grid is None else grid.quantize(real, len(tensor.shape))
        outputs[name] = array.astype(tensor.dtype).reshape(-1, *sample_shape(tensor.shape))
    return outputs


def run(
    program: Program, dataset: Dataset, progress: Progress = no_progress
) -> dict[str, np.ndarray]:
    """The model's outputs for every sample, from the golden model."""
    parts, done, carried = [], 0, Carried()
    for batch in dataset.batches(batch_size(program)):
        codes = execute(program, encode_inputs(program, batch.inputs), carried=carried)
        parts.append(decode_outputs(program, codes))
        done += len(batch)
        progress("Running the golden model", done, len(dataset))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _stored_as_codes(tensor: Tensor) -> Quantization | None:
    """The user of a model with integer inputs or outputs deals in codes, not in real values."""
    return tensor.quantization if np.issubdtype(tensor.dtype, np.integer) else None
