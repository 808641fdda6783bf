"""What the terms of an `Elementwise` formula compute, on int64 arrays."""

import math
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from hwgen.integer.floats import in_blocks
from hwgen.integer.primitives import Elementwise
from hwgen.integer.rounding import magnitude, narrow_type
from hwgen.integer.terms import Operation, Term

_MOST_ENTRIES = 1 << 16
_tables: WeakKeyDictionary[Elementwise, np.ndarray] = WeakKeyDictionary()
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


def look_up(step: Elementwise, inputs: Sequence[np.ndarray]) -> np.ndarray | None:
    """The result from a table of all pairs of narrow inputs, or None where there can be none.

    The inputs have one shape. They and the result are whole numbers of any type.
    """
    ranges = {t.parameter: t.range for t in step.terms if t.operation is Operation.INPUT}
    if len(ranges) != len(inputs) or any(term.array.size > 1 for term in step.terms):
        return None
    if any(term.operation is Operation.LOOKUP for term in step.terms):
        return None
    spans = [ranges[number] for number in range(len(inputs))]
    counts = [span.high - span.low + 1 for span in spans]
    if math.prod(counts) > min(_MOST_ENTRIES, 8 * inputs[0].size):
        return None
    for values, span in zip(inputs, spans, strict=True):
        if not span.low <= int(values.min()) <= int(values.max()) <= span.high:
            return None
    if step not in _tables:
        grid = [axis + span.low for axis, span in zip(np.indices(counts), spans, strict=True)]
        table = np.broadcast_arrays(evaluate(step.terms, grid), grid[0])[0].ravel()
        _tables[step] = table.astype(narrow_type(magnitude(table)))
    places, first = np.zeros(inputs[0].shape, np.uint16), 0  # it may wrap on the way
    for values, span, count in zip(inputs, spans, counts, strict=True):
        whole = values if values.dtype.kind in "iu" else values.astype(np.int64)
        places *= count % _MOST_ENTRIES
        places += whole.astype(np.uint16)
        first = first * count + span.low
    places -= first % _MOST_ENTRIES
    result = np.empty(places.size, _tables[step].dtype)
    for block, _ in in_blocks(result.shape):
        result[block] = _tables[step].take(places.ravel()[block])
    return result.reshape(places.shape)
