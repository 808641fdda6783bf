"""What the terms of an `Elementwise` formula compute, on int64 arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hwgen.integer.terms import Operation, Term

_POWERS_OF_TWO = 1 << np.arange(63, dtype=np.int64)
_FUNCTIONS: dict[Operation, Callable[..., Any]] = {
    Operation.ADD: np.add,
    Operation.SUBTRACT: np.subtract,
    Operation.MULTIPLY: np.multiply,
    Operation.SHIFT_LEFT: np.left_shift,
    Operation.SHIFT_RIGHT: np.right_shift,
    Operation.AND: np.bitwise_and,
    Operation.MINIMUM: np.minimum,
    Operation.MAXIMUM: np.maximum,
    Operation.LESS: np.less,
    Operation.SELECT: np.where,
    Operation.BIT_LENGTH: lambda values: np.searchsorted(_POWERS_OF_TWO, values, side="right"),
}


def apply(term: Term, operands: Sequence[np.ndarray]) -> np.ndarray:
    """The value of any term but an input. Its proven range keeps it within int64."""
    match term.operation:
        case Operation.CONSTANT:
            result = term.array
        case Operation.LOOKUP:
            result = term.array[operands[0]]
        case Operation.WRAP:
            dropped = 64 - term.parameter
            result = (operands[0] << dropped) >> dropped
        case operation:
            result = _FUNCTIONS[operation](*operands)
    return np.asarray(result, np.int64)


def evaluate(terms: Sequence[Term], inputs: Sequence[np.ndarray]) -> np.ndarray:
    """The value of the last term."""
    last_reader = {operand: term for term in terms for operand in term.operands}
    live: dict[int, np.ndarray] = {}
    for position, term in enumerate(terms):
        if term.operation is Operation.INPUT:
            live[position] = inputs[term.parameter]
        else:
            live[position] = apply(term, [live[operand] for operand in term.operands])
        for operand in set(term.operands):
            if last_reader[operand] is term:
                del live[operand]
    return live[len(terms) - 1]
