"""Repairs a quantized graph's layers in order, each on the inputs that the repaired ones give."""

import math
from dataclasses import replace

import numpy as np

from hwgen.data import Dataset
from hwgen.graph import Graph, GraphEditor, Node, Quantization, Tensor
from hwgen.ops import traits
from hwgen.quant.format_grids import keeps_own_format
from hwgen.quant.parameters import quantize_weights
from hwgen.quant.recipe import Bits, Recipe
from hwgen.quant.repair.rounding import compensated_codes
from hwgen.quant.sweep import Sweep, samples_that_fit, spread
from hwgen.quant.targets import Target, load_target
from hwgen.support.progress import Progress

_MOST_SAMPLES = 512
_MOST_ROWS = 8192
_LEAST_ROWS_FOR_A_MEAN = 8
# Finer grids gain next to nothing from clipping their largest weights.
_MOST_CODES_TO_SEARCH = 128
_CLIPPINGS = np.geomspace(1, 0.3, 28)


def with_biases(graph: Graph) -> Graph:
    """Give every layer a bias to correct. The input's zero point mostly makes it need one."""
    editor = GraphEditor(graph)
    for node in graph.nodes:
        if traits(node).weighted and len(node.inputs) == 2:
            zeros = np.zeros(graph.tensors[node.inputs[1]].shape[0], np.float32)
            bias = editor.add_constant(f"{node.name}.bias", zeros)
            editor.put(replace(node, inputs=(*node.inputs, bias)))
    return editor.finish()


def repair_layers(
    original: Graph,
    quantized: Graph,
    data: Dataset,
    recipe: Recipe,
    progress: Progress,
    *,
    rounding: bool,
    bias: bool,
) -> Graph:
    """`quantized`, with weights and biases that bring its layers closer to those of `original`."""
    feeds = spread(data, min(_MOST_SAMPLES, samples_that_fit(original)))
    exact, rounded = Sweep(original, feeds), Sweep(quantized, feeds)
    pending, target = iter(original.nodes), load_target(recipe.target)
    for index, node in enumerate(quantized.nodes):
        progress("Repairing accuracy", index, len(quantized.nodes))
        if not traits(node).weighted:
            rounded.store(node, rounded.compute(node))
            continue
        for twin in pending:
            wanted = exact.compute(twin)
            exact.store(twin, wanted)
            if twin.name == node.name and traits(twin).weighted:
                break
        assert twin.name == node.name, "quantizing keeps the layers in their order"
        wanted = wanted.reshape(-1, wanted.shape[-1])
        corrects = bias and len(node.inputs) > 2 and len(wanted) >= _LEAST_ROWS_FOR_A_MEAN
        parameters = [original.tensors[name] for name in twin.inputs[1:]]
        kept = keeps_own_format(parameters[0], target, recipe.widths.of(node))
        if rounding and traits(node).taps and not kept:
            grids = _candidates(node, parameters, rounded, target, recipe.widths.of(node))
            _round_weights(node, parameters, rounded, wanted, grids, centred=corrects)
        result = rounded.compute(node)
        if corrects:
            errors = _column_means(wanted) - _column_means(result.reshape(wanted.shape))
            result += _correct_bias(node, rounded, errors)
        rounded.store(node, result)
    return replace(quantized, tensors=rounded.tensors)


def _candidates(
    node: Node, parameters: list[Tensor], sweep: Sweep, target: Target, bits: Bits
) -> list[Quantization]:
    """Grids for the weights. The target's own rules make each, so all of them are legal."""
    source, current = (sweep.tensors[name].quantization for name in node.inputs[:2])
    assert source is not None and current is not None
    weights, bias = (*parameters, None)[:2]
    assert weights is not None
    grids = [current]
    codes = 1 << current.format.bits - 1 if current.format else current.high - current.low
    in_blocks = current.format and current.format.block
    for part in _CLIPPINGS if codes < _MOST_CODES_TO_SEARCH and not in_blocks else ():
        grid = quantize_weights(
            weights, bias, source, target, bits, per_channel=target.per_channel(node), part=part
        )[0].quantization
        if grid is not None and not any(map(grid.matches, grids)):
            grids.append(grid)
    return grids


def _round_weights(
    node: Node,
    parameters: list[Tensor],
    sweep: Sweep,
    wanted: np.ndarray,
    grids: list[Quantization],
    *,
    centred: bool,
) -> None:
    """With `centred`, the mean error is left to the bias."""
    weights, *biases = parameters
    source = sweep.tensors[node.inputs[0]].quantization
    assert source is not None
    inputs, picked = _input_rows(node, sweep, len(wanted))
    groups = len(inputs)
    wanted = wanted[picked] - sum(bias.real_data for bias in biases)
    wanted = wanted.reshape(len(picked), groups, -1).swapaxes(0, 1)
    if centred:
        inputs -= inputs.mean(axis=1, keepdims=True)
        wanted = wanted - wanted.mean(axis=1, keepdims=True)
    by_channel = np.moveaxis(weights.real_data.astype(np.float64), -1, 1)
    matrices = by_channel.reshape(groups, weights.shape[0] // groups, -1)
    # Products of very large or very small inputs would leave the range of float32.
    size = np.abs(inputs).max() or 1
    units = np.ones(())
    if (first := grids[0]).format:
        units = first.format.units(weights.real_data / first.parameters(by_channel.ndim)[0])
    units = np.moveaxis(np.broadcast_to(units, weights.shape), -1, 1).reshape(matrices.shape)
    codes, grid = compensated_codes(matrices, inputs / size, wanted / size, grids, units)
    _put(sweep, node.inputs[1], np.moveaxis(codes.reshape(by_channel.shape), 1, -1), grid)
    for name, bias in zip(node.inputs[2:], biases, strict=True):
        before = sweep.tensors[name].quantization
        assert before is not None
        after = replace(before, scale=np.asarray(grid.scale.astype(np.float64) * source.scale))
        _put(sweep, name, after.quantize(bias.real_data.astype(np.float64), 1), after)


def _input_rows(node: Node, sweep: Sweep, count: int) -> tuple[np.ndarray, np.ndarray]:
    """What the weights meet, as (groups, rows, channels × taps), and which of the rows it is."""
    taps, shape = traits(node).taps, sweep.tensors[node.inputs[1]].shape
    assert taps is not None
    picked = np.sort(np.random.default_rng(0).choice(count, min(count, _MOST_ROWS), replace=False))
    rows = np.stack(
        [
            met[np.unravel_index(picked, met.shape[:-1])]
            for met in taps(sweep.read(node.inputs[0]), shape, node.attributes)
        ],
        axis=-1,
    )
    grouped = rows.reshape(len(picked), -1, math.prod(shape[1:]))
    return np.ascontiguousarray(grouped.swapaxes(0, 1)), picked


def _column_means(rows: np.ndarray) -> np.ndarray:
    joined = rows.reshape(-1, math.gcd(len(rows), 64) * rows.shape[1])  # short rows are slow
    return joined.sum(axis=0, dtype=np.float64).reshape(-1, rows.shape[1]).sum(axis=0) / len(rows)


def _correct_bias(node: Node, sweep: Sweep, errors: np.ndarray) -> np.ndarray:
    """Add each channel's mean error to its bias, and return what was added."""
    bias = sweep.tensors[node.inputs[2]]
    assert bias.quantization is not None
    corrected = bias.real_data + errors
    _put(sweep, bias.name, bias.quantization.quantize(corrected, 1), bias.quantization)
    return (sweep.tensors[bias.name].real_data - bias.real_data).astype(np.float32)


def _put(sweep: Sweep, name: str, codes: np.ndarray, grid: Quantization) -> None:
    tensor = sweep.tensors[name]
    assert tensor.data is not None
    data = codes.astype(tensor.data.dtype, order="C")
    sweep.tensors[name] = replace(tensor, data=data, quantization=grid)
