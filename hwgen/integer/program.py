"""A whole network as integer primitives, between a prologue and an epilogue on the host."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from hwgen.graph import Graph, Quantization, Shape
from hwgen.graph.loops import loop_through
from hwgen.integer.primitives import Cue, History, Primitive, Recall
from hwgen.integer.range import Range


@dataclass(frozen=True)
class Value:
    """An integer tensor of one frame. No input can take an element outside `range`."""

    name: str
    shape: Shape
    range: Range

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Port:
    """Where a value enters or leaves the hardware, its elements in row-major order.

    `name` and `shape` are those of the model's input or output. The stream carries that tensor
    transposed by `axes`, as codes of `quantization`; either is None where the host does more than
    they can describe.
    """

    name: str
    value: str
    shape: Shape
    axes: tuple[int, ...] | None
    quantization: Quantization | None


@dataclass(frozen=True, eq=False)
class Program:
    """`steps` are in running order, and each is needed by an output.

    `prologue` takes the model's inputs to one tensor per input port, and `epilogue` takes one
    tensor per output port to the model's outputs. `macs` and `weights` count the source model.
    """

    name: str
    values: Mapping[str, Value]
    steps: tuple[Primitive, ...]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    prologue: Graph
    epilogue: Graph
    macs: int
    weights: int

    @property
    def loadable(self) -> bool:
        return any(step.loaded for step in self.steps)

    @property
    def has_state(self) -> bool:
        return any(isinstance(step, History | Recall) for step in self.steps)

    @property
    def carries_state(self) -> bool:
        """Whether a frame's results depend on the frames before it."""
        return any(isinstance(step, Cue) and step.marks_fresh for step in self.steps)

    @property
    def fed_back(self) -> list[str]:
        """The values that return to a `Recall`, which comes before them."""
        return [step.feedback for step in self.steps if isinstance(step, Recall)]

    @cached_property
    def looped(self) -> set[str]:
        """The values on the way from a `Recall` back to it."""
        recalls = {step.output: (step.feedback,) for step in self.steps if isinstance(step, Recall)}
        sources = {step.output: step.inputs for step in self.steps} | recalls
        return {name for read in recalls for name in loop_through(read, sources)}

    def readers(self) -> dict[str, list[Primitive | None]]:
        """The steps that read each value, with None for each output port and way back."""
        readers: dict[str, list[Primitive | None]] = {name: [] for name in self.values}
        for step in self.steps:
            for name in step.inputs:
                readers[name].append(step)
        for name in (*(port.value for port in self.outputs), *self.fed_back):
            readers[name].append(None)
        return readers
