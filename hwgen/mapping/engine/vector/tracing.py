"""What a formula's microcode gives for many inputs at once, which fills an engine's tables.

The golden model evaluates the terms themselves, so the two share no arithmetic.
"""

from collections.abc import Callable, Sequence

import numpy as np

from hwgen.gateware.engine.vector_spec import VECTOR_BITS, VECTOR_STRIDE
from hwgen.gateware.formula_accumulator import Addend, Base, Guard
from hwgen.gateware.formula_sources import Number
from hwgen.integer.terms import Operation, Term
from hwgen.mapping.microcode import Microcode

_BASES: dict[int, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    Base.KEEP: lambda total, _: total,
    Base.ZERO: lambda total, _: 0 * total,
    Base.QUADRUPLE: lambda total, _: total << 2,
    Base.HALVE: lambda total, _: total >> 1,
    Base.STRIDE: lambda total, _: total >> VECTOR_STRIDE,
    Base.MASK: np.bitwise_and,
    Base.SIGN: lambda total, _: total >> (VECTOR_BITS - 1) & 1,
}
_BOOTH_DIGITS = np.array([0, 1, 1, 2, -2, -1, -1, 0])


def traced(terms: Sequence[Term], inputs: Sequence[np.ndarray]) -> np.ndarray | None:
    """None if the accumulator is too narrow. The terms have no arrays of constants."""
    code = Microcode(terms, VECTOR_STRIDE, waits=False)
    if code.bits > VECTOR_BITS:
        return None
    total = latch = np.zeros(len(inputs[0]), np.int64)
    slots: dict[int, np.ndarray] = {}

    def operand(step: dict[str, int]) -> np.ndarray:
        if step["recall"]:
            return slots[step["operand"]]
        if isinstance(source := code.sources[step["operand"]], Number):
            return np.array(source.value % 2**VECTOR_BITS, np.uint64).astype(np.int64)
        term = terms[source]
        return term.array[total] if term.operation is Operation.LOOKUP else inputs[term.parameter]

    for step in code.fields():
        addend, bit = np.zeros((), np.int64), step["bit"]
        if step["addend"] == Addend.DIGIT:
            addend = operand(step) * _BOOTH_DIGITS[(latch >> (bit - 1) if bit else latch << 1) & 7]
        elif step["addend"] != Addend.NONE:
            addend = operand(step) * (1 if step["addend"] == Addend.PLUS else -1)
        result = _BASES[step["base"]](total, addend) + addend
        match step["guard"]:
            case Guard.ONLY_IF_BIT:
                result = np.where(latch >> bit & 1, result, total)
            case Guard.CLEAR_IF_BIT:
                result = np.where(latch >> bit & 1, 0, result)
            case Guard.CLEAR_IF_NEGATIVE | Guard.CLEAR_UNLESS_NEGATIVE as guard:
                result = np.where((total < 0) == (guard == Guard.CLEAR_IF_NEGATIVE), 0, result)
        total = result
        latch = total if step["latch"] else latch
        if step["store"]:
            slots[step["slot"]] = total
    return total
