"""How large a model may be. A few bytes in a file can ask for any amount of memory or time, so
sizes are checked here before anything of that size is made. Each check raises `ValueError`.
"""

import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from hwgen.graph.graph import Graph, Shape
from hwgen.support.errors import InputError

_FACTOR = "HWGEN_LIMITS"
MOST_AXES = 16


@dataclass(frozen=True)
class Limit:
    most: int
    unit: str
    advice: str

    def check(self, amount: int, subject: str) -> None:
        """`subject` ends where the amount follows, as in "it has"."""
        if amount > self.most and amount > (most := self.most * _factor()):
            raise ValueError(
                f"{subject} {amount:,} {self.unit}, and hwgen takes {most:,}; {self.advice}, or "
                f"set {_FACTOR}={-(-amount // self.most)} on a machine with the memory and time"
            )


_SMALLER_INPUT = "export the model for a smaller input"
_SMALLER_MODEL = "build a part of the model"

FILE_BYTES = Limit(2**31, "bytes", _SMALLER_MODEL)
NODES = Limit(100_000, "nodes", _SMALLER_MODEL)
CONSTANTS = Limit(2**28, "values in constants", _SMALLER_MODEL)
FOLDED = Limit(2**25, "values more than it reads", "store them in the model")
TENSOR = Limit(2**24, "values per frame", _SMALLER_INPUT)
BATCH = Limit(2**24, "samples", "export the model with a batch of one")
STEPS = Limit(2**14, "steps", "export it for a shorter sequence, or for one step with its state")
LIVE = Limit(2**26, "values at once", _SMALLER_INPUT)
WINDOW = Limit(2**16, "positions", "use a smaller window")
RESIZED_AXIS = Limit(2**16, "positions", _SMALLER_INPUT)
REFLECTIONS = Limit(16, "times", "pad by less, or with a constant")
WINDOW_READS = Limit(2**30, "values per frame", "use a smaller window")


def _factor() -> int:
    text = os.environ.get(_FACTOR) or "1"
    if not text.isdecimal() or not int(text):
        raise InputError(f"{_FACTOR} is {text!r}. Set it to a whole number from 1, or unset it.")
    return int(text)


def check_axes(shape: Shape) -> None:
    if len(shape) > MOST_AXES:
        raise ValueError(f"it has a tensor of {len(shape)} axes, and hwgen takes {MOST_AXES}")


def check_size(shape: Shape) -> None:
    """For a tensor that is computed for every frame."""
    check_axes(shape)
    if min(shape, default=1) < 1:
        raise ValueError(f"it has an empty tensor, of shape {shape}")
    TENSOR.check(math.prod(map(int, shape)), f"it has a tensor of shape {shape} with")


def check_window(padded: Shape, kernel: Shape, *steps: Shape) -> None:
    """For a window that moves over a `padded` map, with strides and dilations as `steps`."""
    TENSOR.check(math.prod(map(int, padded)), "with its padding, its input has")
    WINDOW.check(math.prod(kernel), "its window has")
    for step in steps:
        WINDOW.check(math.prod(step), f"a stride or dilation of {step} spans")


class FoldingAllowance:
    """Counts what an importer computes from constants, all of which it keeps until it is done."""

    def __init__(self) -> None:
        self._made = self._grown = 0

    def count(self, result: int, inputs: Sequence[int]) -> None:
        """For a node with a `result` of that many values, and `inputs` of those."""
        made, grown = self._made + result, self._grown + max(0, result - sum(inputs))
        FOLDED.check(grown, "arithmetic on constants would make")
        CONSTANTS.check(made, "arithmetic on constants would make")
        self._made, self._grown = made, grown


def check_totals(graph: Graph) -> None:
    NODES.check(len(graph.nodes), "it has")
    constants = (tensor.data.size for tensor in graph.tensors.values() if tensor.data is not None)
    CONSTANTS.check(sum(constants), "it has")
    LIVE.check(_most_live_values(graph), "one frame needs")


def _most_live_values(graph: Graph) -> int:
    sizes = {name: math.prod(t.shape) * (t.data is None) for name, t in graph.tensors.items()}
    reads_left = Counter([*graph.outputs, *(name for node in graph.nodes for name in node.inputs)])
    most = live = sum(sizes[name] for name in graph.inputs)
    for node in graph.nodes:
        live += sizes[node.outputs[0]]
        most = max(most, live)
        reads_left.subtract(node.inputs)
        live -= sum(sizes[name] for name in set(node.inputs) if not reads_left[name])
    return most
