"""Chooses what to prune. Graphs and PyTorch modules share these rules."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from hwgen.graph.pruning_record import PruningRecord
from hwgen.quant.pruning.request import Amount, Request

Arrays = Mapping[str, np.ndarray]
# A threshold changes what later layers read, so all are measured again with it in place.
_ROUNDS = 3


def masks(
    request: Request, amounts: Mapping[str, Amount], values: Arrays, gone: Arrays
) -> dict[PruningRecord, np.ndarray]:
    """Per layer, its record and which of its `values` go. Those that are `gone` stay so, and count.

    Where the values stand for channels, every layer keeps one.
    """
    scored = {}
    for layer in amounts:
        own = scores(request, layer, np.abs(values[layer]))
        scored[layer] = own = np.where(gone.get(layer, False), -np.inf, own)
        if request.granularity == "channel":
            own[own.argmax()] = np.inf
    return {
        request.record(layer, amounts[layer], mask.sum(), mask.size): mask
        for layer, mask in lowest(scored, amounts).items()
    }


def settle_thresholds(
    request: Request,
    amounts: Mapping[str, Amount],
    seen: Arrays,
    measure_with: Callable[[Mapping[str, float]], Arrays],
) -> list[PruningRecord]:
    """Each layer's record, with its threshold.

    `seen` is what the layers read now, and `measure_with` gives that under other thresholds.
    """
    limits = thresholds(seen, amounts)
    for _ in range(_ROUNDS - 1):
        seen = measure_with(limits)
        limits = thresholds(seen, amounts)
    made = []
    for layer, amount in amounts.items():
        pruned = np.abs(seen[layer]) <= limits[layer]
        record = request.record(layer, amount, pruned.sum(), pruned.size)
        made.append(replace(record, threshold=limits[layer]))
    return made


def scores(request: Request, layer: str, magnitudes: np.ndarray) -> np.ndarray:
    """The lowest go first. Random ones depend on the seed and the layer's name alone."""
    if request.method == "random":
        random = np.random.default_rng([request.seed, zlib.crc32(layer.encode())])
        return random.random(magnitudes.shape)
    return magnitudes.astype(np.float64)


def lowest(scored: Arrays, amounts: Mapping[str, Amount]) -> dict[str, np.ndarray]:
    """True where a score is pruned. Minus infinity always is, and infinity never."""
    chosen = {}
    for layers, sparsity in _pools(amounts):
        values = np.concatenate([scored[layer].ravel() for layer in layers])
        pruned = values == -np.inf
        pruned[np.argsort(values, kind="stable")[: round(sparsity * len(values))]] = True
        pruned &= values != np.inf
        ends = np.cumsum([scored[layer].size for layer in layers])
        for layer, part in zip(layers, np.split(pruned, ends[:-1]), strict=True):
            chosen[layer] = part.reshape(scored[layer].shape)
    return chosen


def thresholds(seen: Arrays, amounts: Mapping[str, Amount]) -> dict[str, float]:
    """Magnitudes up to which the values `seen` must go for at least the sparsity to be zero.

    Each lies midway between two values, so that no rounding moves one across it.
    """
    chosen: dict[str, float] = {}
    for layers, sparsity in _pools(amounts):
        values = np.abs(np.concatenate([seen[layer].ravel() for layer in layers]))
        count = round(sparsity * len(values))
        last = np.partition(values, count - 1)[count - 1] if count else 0
        above = values[values > last]
        if sparsity == 1:
            limit = float(np.finfo(np.float32).max)
        else:
            limit = (last + above.min()) / 2 if last and above.size else last * 1.001
        chosen |= dict.fromkeys(layers, float(np.float32(limit)))
    return chosen


def _pools(amounts: Mapping[str, Amount]) -> Iterator[tuple[list[str], float]]:
    if pooled := [layer for layer, amount in amounts.items() if amount.pooled]:
        yield pooled, amounts[pooled[0]].sparsity
    yield from (([layer], each.sparsity) for layer, each in amounts.items() if not each.pooled)
