"""The terms of an `Elementwise` formula, as data, and the range that each operation can give."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from operator import lshift, mul, rshift

import numpy as np

from hwgen.integer.range import Range


class Operation(StrEnum):
    """Every result is exact: nothing overflows but `WRAP`."""

    INPUT = "input"
    """The step's input number `parameter`."""
    CONSTANT = "constant"
    """`array`, which broadcasts against the step's output."""
    ADD = "add"
    SUBTRACT = "subtract"
    MULTIPLY = "multiply"
    SHIFT_LEFT = "shift_left"
    SHIFT_RIGHT = "shift_right"
    """Rounds down. Neither shift is ever by a negative amount."""
    AND = "and"
    MINIMUM = "minimum"
    MAXIMUM = "maximum"
    LESS = "less"
    """1 or 0."""
    SELECT = "select"
    """The second operand where the first is 1, and the third where it is 0."""
    BIT_LENGTH = "bit_length"
    """The position after the highest 1 of a number that is not negative."""
    LOOKUP = "lookup"
    """`array[operand]`."""
    WRAP = "wrap"
    """The lowest `parameter` bits, read as two's complement."""


@dataclass(frozen=True, eq=False)
class Term:
    """`operands` are the positions of earlier terms. No input takes the result outside `range`.

    The `array` of a `loaded` term is written at run time, and can hold anything in `range`.
    """

    operation: Operation
    operands: tuple[int, ...]
    range: Range
    parameter: int = 0
    array: np.ndarray = field(default_factory=lambda: np.zeros((), np.int64))
    loaded: bool = False


def result_range(operation: Operation, operands: Sequence[Range]) -> Range:
    """Interval analysis of the operations that depend on their operands alone."""
    match operation, operands:
        case Operation.ADD, [a, b]:
            return Range(a.low + b.low, a.high + b.high)
        case Operation.SUBTRACT, [a, b]:
            return Range(a.low - b.high, a.high - b.low)
        case Operation.MULTIPLY, [a, b]:
            return _corners(mul, a, b)
        case Operation.SHIFT_LEFT, [a, b]:
            # Anything but 0 is out of range long before this, and the number stays small.
            return _corners(lshift, a, Range(min(b.low, 1024), min(b.high, 1024)))
        case Operation.SHIFT_RIGHT, [a, b]:
            return _corners(rshift, a, b)
        case Operation.AND, [a, b] if a.signed and b.signed:
            return Range(-1 << (max(a.bits, b.bits) - 1), max(a.high, b.high))
        case Operation.AND, [a, b]:
            return Range(0, min(mask.high for mask in (a, b) if not mask.signed))
        case Operation.MINIMUM, [a, b]:
            return _corners(min, a, b)
        case Operation.MAXIMUM, [a, b]:
            return _corners(max, a, b)
        case Operation.LESS, [a, b]:
            return Range(int(a.high < b.low), int(a.low < b.high))
        case Operation.SELECT, [_, a, b]:
            return a.union(b)
        case Operation.BIT_LENGTH, [a]:
            return Range(a.low.bit_length(), a.high.bit_length())
    raise NotImplementedError(operation)


def _corners(function: Callable[[int, int], int], a: Range, b: Range) -> Range:
    """For a function that is monotonic in each operand while the other is held."""
    results = [function(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return Range(min(results), max(results))
