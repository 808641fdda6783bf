"""Steps of a program that make one tensor, and that are no plain job for the array."""

import math
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hwgen.gateware.engine.spec import Action
from hwgen.gateware.engine.vector_spec import MOST_SLOTS, MOST_STEPS
from hwgen.graph import Shape
from hwgen.integer.formula import select
from hwgen.integer.primitives import (
    Concat,
    Conv,
    Gather,
    History,
    MatMul,
    Primitive,
    Rearrange,
    Reshape,
)
from hwgen.integer.program import Value
from hwgen.mapping.engine.products import Product
from hwgen.mapping.engine.turns import Overwrite, PutTurn
from hwgen.mapping.engine.vector.code import Code
from hwgen.mapping.engine.vector.embedding import TablePart, table_parts
from hwgen.mapping.engine.vector.indices import Index
from hwgen.mapping.engine.vector.kernels import Reader, element
from hwgen.mapping.engine.vector.listing import MOST_WAITING, Listing
from hwgen.mapping.engine.vector.tensors import Constants, Tensor
from hwgen.mapping.places import move_has_padding
from hwgen.support.errors import InputError


@dataclass(frozen=True)
class Path:
    """Row-major indices: from `start` on, each of some loops adds its stride."""

    start: int
    strides: tuple[int, ...]

    def at(self, turns: list[Index]) -> Index:
        moves = (turn * stride for turn, stride in zip(turns, self.strides, strict=True))
        return sum(moves, Index(constant=int(self.start)))

    def indices(self, counts: Shape) -> np.ndarray:
        turns = zip(np.indices(counts, sparse=True), self.strides, strict=True)
        return np.ravel(self.start + sum(turn * stride for turn, stride in turns))


@dataclass(frozen=True, eq=False)
class Move:
    """Elements of `source` go to the result as they are, in loops of `counts`. In the first frame
    of a stream they count as `forgotten`, if that is given."""

    source: str
    counts: Shape
    taken: Path
    put: Path
    forgotten: int | None = None

    def write(self, read: Reader, result: Tensor) -> None:
        code, start = read.code, self.forgotten
        fresh = None if start is None else code.fresh()
        with ExitStack() as loops:
            turns = [loops.enter_context(code.loop(count)) for count in self.counts]
            value = read(self.source, self.taken.at(turns))
            if fresh and start is not None:
                value = code.compute(lambda first, old: select(first, start, old), fresh, value)
            code.store(result, self.put.at(turns), value)


@dataclass(frozen=True, eq=False)
class Compute:
    step: Primitive

    def write(self, read: Reader, result: Tensor) -> None:
        step, code = self.step, read.code
        if isinstance(step, PutTurn):
            part, turn = step.inputs
            first = read.in_turn(turn, part)
            with code.loop(read.values[part].size) as index:
                code.store(result, first + index, read(part, index))
            return
        with code.loop(read.values[step.output].size) as index:
            code.store(result, index, element(step, read, index))


Piece = Move | Compute | TablePart


@dataclass(frozen=True, eq=False, kw_only=True)
class Routine:
    """Makes `result` by `step`, from `tensors` and from the values that other steps compute on the
    way. Without a step, the image `brings` it. It is `kept` if the next frame reads it."""

    layer: str
    result: Tensor
    step: Primitive | None = None
    values: Mapping[str, Value] = field(default_factory=dict)
    tensors: Mapping[str, Tensor] = field(default_factory=dict)
    made_by: Mapping[str, Primitive] = field(default_factory=dict)
    brings: Constants | None = None
    kept: bool = False
    _codes: dict[object, tuple[Listing, list[Constants]]] = field(default_factory=dict)

    action = Action.VECTOR

    @property
    def output(self) -> Value:
        return self.result.stored

    @property
    def overwrites(self) -> bool:
        """Whether its result is a tensor that an earlier job made."""
        return isinstance(self.step, Overwrite)

    @cached_property
    def inputs(self) -> tuple[Value, ...]:
        tensors = (*self.tensors.values(), *(each.tensor for each in self.constants))
        return tuple(dict.fromkeys(tensor.stored for tensor in tensors))

    @cached_property
    def constants(self) -> list[Constants]:
        return [each for piece in self._computing for each in self._code(piece, {})[1]]

    @property
    def steps(self) -> int:
        """About so many run in each frame, if the array does the moves."""
        return sum(self.listing(piece, {}).cycles(MOST_WAITING) for piece in self._computing)

    @property
    def _computing(self) -> list[Piece]:
        return [piece for piece in self.pieces if self.made_by or not isinstance(piece, Move)]

    @property
    def macs(self) -> int:
        total = 0
        for step in self.step, *self.made_by.values():
            if isinstance(step, MatMul):
                depth = self.values[step.inputs[0]].shape[2] // step.heads
                total += self.values[step.output].size * depth
            elif isinstance(step, Product) and not step.limb:
                total += self.values[step.output].size * self.values[step.inputs[0]].shape[2]
            elif isinstance(step, Conv):
                total += self.values[step.output].size * step.weights[0].size
        return total

    @cached_property
    def pieces(self) -> list[Piece]:
        """In order. Each makes a part of the result. A `Product` is the array's alone."""
        if not (step := self.step) or isinstance(step, Product):
            return []
        result, whole = self.values[step.output], Path(0, (1,))
        match step:
            case Reshape() | Overwrite(inputs=[_, _]):
                source = step.inputs[isinstance(step, Overwrite)]
                return [Move(source, (result.size,), whole, whole)]
            case History(kept=kept):
                new = result.size - kept
                older = Move(step.output, (kept,), Path(new, (1,)), whole, step.start)
                return [older, Move(step.inputs[0], (new,), whole, Path(kept, (1,)))]
            case Gather() if parts := table_parts(step, self.result.bits):
                return list(parts)
            case Concat():
                outer, start, moves = math.prod(result.shape[: step.axis]), 0, list[Piece]()
                for name in step.inputs:
                    run = self.values[name].size // outer
                    put = Path(start, (result.size // outer, 1))
                    moves.append(Move(name, (outer, run), Path(0, (run, 1)), put))
                    start += run
                return moves
            case Rearrange() if not move_has_padding(step):
                counts, apart = tuple(walk.count for walk in step.walks), _strides(step.view)
                strides = tuple(walk.step * apart[walk.axis] for walk in step.walks)
                taken = Path(int(np.dot(step.start, apart)), strides)
                return [Move(step.inputs[0], counts, taken, Path(0, _strides(counts)))]
        return [Compute(step)]

    def tensor(self, name: str) -> Tensor | None:
        """None for a value that is computed on the way."""
        return self.result if self.step and name == self.step.output else self.tensors.get(name)

    def listing(self, piece: Piece, pitches: Mapping[str, int]) -> Listing:
        """`pitches` has the distance between two positions of each tensor that has gaps."""
        return self._code(piece, pitches)[0]

    def _code(self, piece: Piece, pitches: Mapping[str, int]) -> tuple[Listing, list[Constants]]:
        assert self.step
        tensors = {**self.tensors, self.step.output: self.result}

        def write(code: Code) -> None:
            piece.write(Reader(code, self.values, tensors, self.made_by), self.result)

        if (key := (piece, *pitches.items())) not in self._codes:
            code = Code.written(write, self.layer, self.result.bits, pitches)
            listing = code.listing
            if len(listing.slots) > MOST_SLOTS or listing.length(MOST_WAITING) > MOST_STEPS:
                raise InputError(
                    f"Layer {self.layer!r} is too long a formula for an engine, which takes up to "
                    f"{MOST_SLOTS} numbers and {MOST_STEPS:,} steps. Use --architecture stream."
                )
            self._codes[key] = listing, list(code.constants.values())
        return self._codes[key]


def _strides(shape: Shape) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
