"""Finds the values that a float graph's tensors take on sample data."""

import math
from collections.abc import Collection

import numpy as np

from hwgen.data import Dataset
from hwgen.errors import InputError
from hwgen.graph import Graph
from hwgen.ops.evaluate import evaluate
from hwgen.progress import Progress

# A batch holds about this many values of the observed tensors, however large the data set is.
_BATCH_ELEMENTS = 1 << 22


def min_max(
    graph: Graph, names: Collection[str], data: Dataset, progress: Progress
) -> dict[str, tuple[float, float]]:
    """The least and the greatest value of each named tensor."""
    per_sample = sum(math.prod(graph.tensors[name].shape) for name in names)
    seen, done = dict.fromkeys(names, (math.inf, -math.inf)), 0
    for batch in data.batches(max(1, _BATCH_ELEMENTS // per_sample)):
        with np.errstate(all="ignore"):
            tensors = evaluate(graph, batch.inputs, names)
        for name, values in tensors.items():
            low, high = float(values.min()), float(values.max())
            if not math.isfinite(high - low):
                raise InputError(
                    f"The tensor {name!r} is NaN or infinite on the calibration data. "
                    "Check the model's constants, and that the data is scaled as in training."
                )
            seen[name] = min(seen[name][0], low), max(seen[name][1], high)
        done += len(batch)
        progress("Calibrating", done, len(data))
    return seen
