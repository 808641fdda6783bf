"""The steps with which an engine runs the body of a loop once for each *turn*."""

from dataclasses import dataclass

from hwgen.integer.primitives import Primitive


@dataclass(frozen=True, eq=False, kw_only=True)
class TakeTurn(Primitive):
    """Of the equal parts of the first input, the one that the second counts."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PutTurn(Primitive):
    """The first input becomes that part of the result which the second counts."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Overwrite(Primitive):
    """The first input takes the values of the second, or without one grows by 1.

    Nothing reads the result.
    """


@dataclass(frozen=True, eq=False)
class Body:
    """`steps` run for so many `turns`. The last of them counts those."""

    steps: tuple[Primitive, ...]
    turns: int
