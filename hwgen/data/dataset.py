"""Samples that are known to fit a model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from hwgen.graph import Shape


def sample_shape(shape: Shape) -> Shape:
    """A tensor's shape in a user's file, where the samples take the place of the batch axis."""
    return shape[1:] if shape[:1] == (1,) else shape


@dataclass(frozen=True, eq=False)
class Dataset:
    """`inputs` has a (samples, *shape) array per model input; `labels` has a class per sample."""

    inputs: Mapping[str, np.ndarray]
    labels: np.ndarray | None = None

    def __len__(self) -> int:
        return len(next(iter(self.inputs.values())))

    def head(self, samples: int | None) -> "Dataset":
        """The first `samples`, or all if there are fewer."""
        return self._part(slice(samples))

    def batches(self, size: int) -> Iterator["Dataset"]:
        for start in range(0, len(self), size):
            yield self._part(slice(start, start + size))

    def _part(self, samples: slice) -> "Dataset":
        inputs = {name: array[samples] for name, array in self.inputs.items()}
        return Dataset(inputs, None if self.labels is None else self.labels[samples])
