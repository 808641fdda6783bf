"""Gradients through state.

The golden model gives the values of all steps, so they are retraced side by side. Each further
retrace reads the states that the one before wrote, and so takes gradients one more step back.
"""

from collections.abc import Mapping

import torch
from torch.nn import functional

from hwgen.graph import Graph
from hwgen.graph.state import states_of
from hwgen.training.rounding import with_value


def steps_before(graph: Graph, samples: int) -> int:
    """The most steps that lie before any other in a batch."""
    lengths = (state.steps * (samples if state.carries else 1) for state in states_of(graph))
    return max(lengths, default=1) - 1


def returned_states(graph: Graph, values: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """For each state's read, its values with the gradient of what was written a step before."""
    returned = {}
    for state in states_of(graph):
        read, written = values[state.read], values[state.write]
        sequences = 1 if state.carries else len(written)
        steps = written.reshape(sequences, len(written) * state.steps // sequences, -1)
        late = functional.pad(steps, (0, 0, 1, 0))[:, :-1]
        returned[state.read] = with_value(late.reshape(read.shape), read.detach())
    return returned
