"""Rounds a layer's weights so that their errors cancel on the inputs that it really gets.

Weights are rounded one input at a time, and those still to come make up for the error, as in GPTQ
(Frantar et al., arXiv:2210.17323). They also make up for the errors of earlier layers.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hwgen.graph import Quantization

# Inputs are taken in blocks, so time grows with the number of weights and not with its square.
_BLOCK = 576
_LAZY_COLUMNS = 32
_LEAST_DAMPING = 0.003


def compensated_codes(
    weights: np.ndarray,
    inputs: np.ndarray,
    wanted: np.ndarray,
    grids: Sequence[Quantization],
    units: np.ndarray | float = 1.0,
) -> tuple[np.ndarray, Quantization]:
    """Codes for which `inputs @ weights.T` comes closest to `wanted`, and their grid.

    Args:
        weights: (groups, outputs, inputs) real values. Zeros stay zero, so pruning survives.
        inputs: (groups, rows, inputs) samples.
        wanted: (groups, rows, outputs) results.
        grids: Candidates with the same codes. Where they are per channel, each picks its own.
        units: For each weight of a block format, its block's scale.
    """
    units = np.broadcast_to(units, weights.shape)
    shape = (len(grids), *weights.shape[:2])
    scales, zeros = (
        np.array([np.broadcast_to(part, shape[1] * shape[2]) for part in parts]).reshape(shape)
        for parts in zip(*((grid.scale, grid.zero_point) for grid in grids), strict=True)
    )
    residual = wanted - inputs @ weights.mT.astype(inputs.dtype)
    if len(grids) == 1:
        costs = np.zeros(shape)
    elif weights.shape[-1] <= _BLOCK:
        target, factor, order = _block_problem(weights, inputs, residual)
        costs = _round_block(target, factor, order, weights == 0, units, scales, zeros, grids[0])[1]
    else:
        energy = np.square(inputs).mean(axis=1)[..., np.newaxis]
        errors = (
            _nearest(weights / scale, zero, grids[0]) * scale - weights
            for scale, zero in zip(scales[..., np.newaxis], zeros[..., np.newaxis], strict=True)
        )
        costs = np.array([(np.square(error) @ energy)[..., 0] for error in errors])
    if grids[0].axis is None:
        costs = np.broadcast_to(costs.sum(axis=(1, 2), keepdims=True), shape)
    best = costs.argmin(axis=0)[np.newaxis]
    scale, zero = np.take_along_axis(scales, best, 0), np.take_along_axis(zeros, best, 0)
    steps = np.empty(weights.shape)
    for start in range(0, weights.shape[-1], _BLOCK):
        block = np.s_[..., start : start + _BLOCK]
        problem = _block_problem(weights[block], inputs[block], residual)
        pruned = weights[block] == 0
        steps[block] = _round_block(*problem, pruned, units[block], scale, zero, grids[0])[0][0]
        change = steps[block] * scale[0, ..., np.newaxis] - weights[block]
        residual -= inputs[block] @ change.mT.astype(inputs.dtype)
    codes = np.rint(steps + zero[0, ..., np.newaxis]).astype(np.int64)
    if grids[0].axis is None:
        return codes, grids[best.flat[0]]
    return codes, replace(grids[0], scale=scale.ravel(), zero_point=zero.ravel())


def _block_problem(
    weights: np.ndarray, inputs: np.ndarray, residual: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best real weights, a factor of their cost, and the order to round them in.

    A change `d` of the ordered weights costs `|d @ factor|²`, and `factor` is upper triangular.
    """
    rows, count = inputs.shape[1:]
    products = (inputs.mT @ inputs).astype(np.float64)
    energy = products.diagonal(axis1=1, axis2=2)
    order = np.argsort(-energy, axis=1, kind="stable")
    # With few rows per weight, most of what the inputs seem to have in common is chance.
    typical = energy.mean(axis=1, keepdims=True)
    damping = (_LEAST_DAMPING + 0.1 * count / rows) * (energy + typical) / 2
    products += np.eye(count) * np.where(typical > 0, damping, 1)[:, np.newaxis]
    target = weights + np.linalg.solve(products, inputs.mT @ residual).mT
    groups = np.arange(len(order))[:, np.newaxis, np.newaxis]
    ordered = products[groups, order[:, :, np.newaxis], order[:, np.newaxis]]
    return target, np.linalg.cholesky(ordered[:, ::-1, ::-1])[:, ::-1, ::-1].copy(), order


def _round_block(
    target: np.ndarray,
    factor: np.ndarray,
    order: np.ndarray,
    pruned: np.ndarray,
    units: np.ndarray,
    scales: np.ndarray,
    zeros: np.ndarray,
    grid: Quantization,
) -> tuple[np.ndarray, np.ndarray]:
    """For each candidate scale, the weights in steps from zero, and each channel's cost."""
    target, pruned, units = (
        np.take_along_axis(x, order[:, np.newaxis], -1) for x in (target, pruned, units)
    )
    count = target.shape[-1]
    steps, errors = np.zeros((2, *scales.shape, count))
    costs = np.zeros(scales.shape)
    for start in range(0, count, _LAZY_COLUMNS):
        carried = errors[..., :start] @ factor[:, :start, start : start + _LAZY_COLUMNS]
        for column in range(start, min(start + _LAZY_COLUMNS, count)):
            recent = errors[..., start:column] @ factor[:, start:column, column, np.newaxis]
            pivot = factor[:, column, column, np.newaxis]
            ideal = target[..., column] + (carried[..., column - start] + recent[..., 0]) / pivot
            unit = units[..., column]
            steps[..., column] = unit * _nearest(
                np.where(pruned[..., column], 0, ideal / scales / unit), zeros, grid
            )
            errors[..., column] = target[..., column] - steps[..., column] * scales
            costs += np.square((ideal - steps[..., column] * scales) * pivot)
    return np.take_along_axis(steps, order.argsort()[np.newaxis, :, np.newaxis], -1), costs


def _nearest(steps: np.ndarray, zero: np.ndarray, grid: Quantization) -> np.ndarray:
    if grid.format:
        return grid.format.nearest_element(steps)
    return np.clip(np.rint(steps + zero), grid.low, grid.high) - zero
