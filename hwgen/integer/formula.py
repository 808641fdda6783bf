"""Write the formula of an `Elementwise` step with Python's operators.

    def scaled_sum(a, b):
        return clip(shift_right(a * 181 + b * 97, 8, Rounding.HALF_EVEN), -128, 127)

    builder.elementwise([left, right], scaled_sum, name="add")

Operands are expressions, integers, or integer arrays that broadcast against the output. Every
expression knows its `range`, which sets its width in hardware. The analysis treats operands as
independent, so it is loose where they are not. Narrow such a value with `x & mask` or `wrap`,
which cost nothing, or with `clip`, which costs a comparison for each end that can be passed.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike

from hwgen.graph.rounding import Rounding
from hwgen.integer.evaluation import apply
from hwgen.integer.range import Range
from hwgen.integer.rounding import FIRST_ROUNDING_BITS
from hwgen.integer.terms import Operation, Term, result_range
from hwgen.support.errors import InputError

_INT64 = np.iinfo(np.int64)


class _TooWideError(ArithmeticError):
    def __init__(self, operation: Operation) -> None:
        self.operation = operation


@dataclass(frozen=True, eq=False)
class Expression:
    """A term of a formula in the making. It has `+ - * << >> &` and unary `-`."""

    term: Term
    operands: tuple["Expression", ...] = ()

    # Makes `array * expression` call `__rmul__` once, not for each element.
    __array_ufunc__ = None

    def __post_init__(self) -> None:
        if self.range.low < _INT64.min or self.range.high > _INT64.max:
            raise _TooWideError(self.term.operation)

    @property
    def range(self) -> Range:
        return self.term.range

    @property
    def number(self) -> int | None:
        """The value, if there can be only one."""
        return self.range.low if self.range.low == self.range.high else None

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value: use select")

    def __add__(self, other: "Operand") -> "Expression":
        return _apply(Operation.ADD, self, other)

    def __sub__(self, other: "Operand") -> "Expression":
        return _apply(Operation.SUBTRACT, self, other)

    def __rsub__(self, other: "Operand") -> "Expression":
        return _apply(Operation.SUBTRACT, other, self)

    def __neg__(self) -> "Expression":
        return 0 - self

    def __mul__(self, other: "Operand") -> "Expression":
        return _apply(Operation.MULTIPLY, self, other)

    def __and__(self, other: "Operand") -> "Expression":
        return _apply(Operation.AND, self, other)

    def __lshift__(self, amount: "Operand") -> "Expression":
        return _apply(Operation.SHIFT_LEFT, self, _natural(amount, "a shift"))

    def __rlshift__(self, other: "Operand") -> "Expression":
        return constant(other) << self

    def __rshift__(self, amount: "Operand") -> "Expression":
        return _apply(Operation.SHIFT_RIGHT, self, _natural(amount, "a shift"))

    def __rrshift__(self, other: "Operand") -> "Expression":
        return constant(other) >> self

    __radd__ = __add__
    __rmul__ = __mul__
    __rand__ = __and__


Operand = Expression | int | np.integer | np.ndarray


def constant(value: Operand) -> Expression:
    """An integer or an array of them as an expression. An expression stays what it is."""
    if isinstance(value, Expression):
        return value
    if isinstance(value, int) and not _INT64.min <= value <= _INT64.max:
        raise _TooWideError(Operation.CONSTANT)
    array = _integers(value)
    limits = Range.of(array)
    if limits.low == limits.high:
        array = np.array(limits.low, np.int64)
    return Expression(Term(Operation.CONSTANT, (), limits, array=array))


def loaded(value: int | np.ndarray, limits: Range | None) -> Expression:
    """With `limits`, a constant that is written at run time, and can be any of those."""
    if limits is None:
        return constant(value)
    array = _integers(value)
    declared = limits.union(Range.of(array))
    return Expression(Term(Operation.CONSTANT, (), declared, array=array, loaded=True))


def minimum(a: Operand, b: Operand) -> Expression:
    return _apply(Operation.MINIMUM, a, b)


def maximum(a: Operand, b: Operand) -> Expression:
    return _apply(Operation.MAXIMUM, a, b)


def clip(value: Operand, low: Operand, high: Operand) -> Expression:
    return minimum(maximum(value, low), high)


def less(a: Operand, b: Operand) -> Expression:
    """1 where `a < b`, else 0."""
    return _apply(Operation.LESS, a, b)


def select(condition: Operand, if_one: Operand, if_zero: Operand) -> Expression:
    """`condition` is 0 or 1, as `less` gives."""
    if _natural(condition, "a condition").range.high > 1:
        raise ValueError("a condition must be 0 or 1")
    return _apply(Operation.SELECT, condition, if_one, if_zero)


def bit_length(value: Operand) -> Expression:
    """Python's `int.bit_length` of a value that is never negative."""
    return _apply(Operation.BIT_LENGTH, _natural(value, "the operand of bit_length"))


def lookup(table: ArrayLike, index: Operand, limits: Range | None = None) -> Expression:
    """`table[index]`. All of its range must lie in the table. `limits` are as for `loaded`."""
    entries, position = _integers(table), _natural(index, "an index")
    if entries.ndim != 1 or position.range.high >= len(entries):
        raise ValueError(f"an index in {position.range} does not fit a table of {entries.shape}")
    if limits:
        term = Term(Operation.LOOKUP, (), limits, array=entries, loaded=True)
        return Expression(term, (position,))
    if position.term.operation is Operation.CONSTANT:
        return constant(entries[position.term.array])
    entries = entries[: position.range.high + 1]
    limits = Range.of(entries[position.range.low :])
    if limits.low == limits.high:
        return constant(limits.low)
    entries = entries.clip(limits.low, limits.high)
    return Expression(Term(Operation.LOOKUP, (), limits, array=entries), (position,))


def crossed(table: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> Expression:
    """`table[rows, columns]` of constants, without storing the result at every position."""
    parts = constant(rows * table.shape[1]), constant(columns)
    limits = result_range(Operation.ADD, [part.range for part in parts])
    return lookup(table.ravel(), Expression(Term(Operation.ADD, (), limits), parts))


def wrap(value: Operand, bits: int) -> Expression:
    """The lowest `bits` as a signed number, like a cast in C."""
    source, half = constant(value), 1 << (bits - 1)
    if -half <= source.range.low and source.range.high < half:
        return source
    if source.number is not None:
        return constant((source.number + half) % (2 * half) - half)
    return Expression(Term(Operation.WRAP, (), Range(-half, half - 1), bits), (source,))


def shift_right(value: Operand, amount: Operand, rounding: Rounding) -> Expression:
    """`value / 2**amount`, rounded."""
    source, shift = constant(value), constant(amount)
    if rounding is Rounding.FLOOR or shift.number == 0:
        return source >> shift
    if rounding is Rounding.TWICE:
        first = minimum(shift, FIRST_ROUNDING_BITS)
        rest = maximum(shift - FIRST_ROUNDING_BITS, 0)
        return shift_right(shift_right(source, first, Rounding.HALF_UP), rest, Rounding.HALF_AWAY)
    if rounding is not Rounding.HALF_UP:
        away = rounding is Rounding.HALF_AWAY
        tie_goes_down = less(source, 0) if away else less((source >> shift) & 1, 1)
        source -= tie_goes_down & less(0, shift)
    # Adding the half after most of the shift keeps the adder short.
    halves = source >> (shift - 1) if shift.range.low else (source << 1) >> shift
    return (halves + 1) >> 1


def trace(function: Callable[..., Operand], inputs: Sequence[Range], name: str) -> tuple[Term, ...]:
    """The terms that `function` needs for its result, which is the last. Equal terms are one."""
    arguments = [
        Expression(Term(Operation.INPUT, (), limits, index)) for index, limits in enumerate(inputs)
    ]
    try:
        result = constant(function(*arguments))
    except _TooWideError as error:
        raise InputError(
            f"The {error.operation.value!r} step of layer {name!r} can pass 63 bits, which is the "
            "most that hwgen computes with. Quantize its inputs to fewer bits or to closer scales."
        ) from None
    terms: list[Term] = []
    by_content: dict[Hashable, int] = {}
    positions: dict[Expression, int] = {}
    pending = [result]
    while pending:
        expression = pending[-1]
        if missing := [operand for operand in expression.operands if operand not in positions]:
            pending.append(missing[0])
            continue
        term = replace(expression.term, operands=tuple(positions[o] for o in expression.operands))
        array = expression if term.loaded else (term.array.shape, term.array.tobytes())
        content = term.operation, term.operands, term.parameter, array
        positions[pending.pop()] = by_content.setdefault(content, len(terms))
        if len(by_content) > len(terms):
            terms.append(term)
    return tuple(terms)


def _integers(values: ArrayLike) -> np.ndarray:
    return np.asarray(values).astype(np.int64, casting="safe")


def _natural(value: Operand, role: str) -> Expression:
    expression = constant(value)
    if expression.range.signed:
        raise ValueError(f"{role} must not be negative, but has {expression.range}")
    return expression


def _apply(operation: Operation, *values: Operand) -> Expression:
    operands = tuple(map(constant, values))
    if (simpler := _simplified(operation, operands)) is not None:
        return simpler
    limits = result_range(operation, [operand.range for operand in operands])
    if limits.low == limits.high:
        return constant(limits.low)
    result = Expression(Term(operation, (), limits), operands)
    if all(o.term.operation is Operation.CONSTANT and not o.term.loaded for o in operands):
        return constant(apply(result.term, [operand.term.array for operand in operands]))
    return result


def _simplified(operation: Operation, operands: Sequence[Expression]) -> Expression | None:
    """An expression with the same value that needs less hardware, if there is one."""
    if operation is Operation.SELECT:
        choice = operands[0].number
        return None if choice is None else operands[2 - choice]
    if operation in (Operation.SUBTRACT, Operation.SHIFT_LEFT, Operation.SHIFT_RIGHT):
        return operands[0] if operands[1].number == 0 else None
    for a, b in permutations(operands, 2):
        match operation, b.number:
            case Operation.ADD, 0:
                return a
            case Operation.MULTIPLY, int(factor) if factor > 0 and factor.bit_count() == 1:
                return a << (factor.bit_length() - 1)
            case Operation.AND, int(mask) if not a.range.signed and not ~mask % (1 << a.range.bits):
                return a
            case Operation.MINIMUM, _ if a.range.high <= b.range.low:
                return a
            case Operation.MAXIMUM, _ if a.range.low >= b.range.high:
                return a
    return None
