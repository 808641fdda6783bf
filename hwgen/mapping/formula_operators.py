"""The pipelined operator for each term of a formula."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from amaranth import Shape

from hwgen.gateware.operators import (
    Binary,
    BitLength,
    Extreme,
    Multiplier,
    Operator,
    RowProduct,
    Select,
    SerialMultiplier,
    Shifter,
    Wires,
)
from hwgen.gateware.products import BlockProduct, DigitProduct
from hwgen.gateware.rom import Field
from hwgen.integer.terms import Operation, Term
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.formula_area import multiplier_area

_WIDE_BITS = 18
"""A product of two such factors takes four DSP blocks."""

_PLAIN: dict[Operation, Operator] = {
    Operation.ADD: Binary("add"),
    Operation.SUBTRACT: Binary("sub"),
    Operation.AND: Binary("and_"),
    Operation.LESS: Binary("lt"),
    Operation.SELECT: Select(),
    Operation.BIT_LENGTH: BitLength(),
    Operation.WRAP: Wires(),
}


def number_of(term: Term) -> int | None:
    """The value of a term that can have only one."""
    return term.range.low if term.range.low == term.range.high else None


def low_zeros(terms: Sequence[Term]) -> list[int]:
    """For each term, how many of its lowest bits are always 0."""
    zeros: list[int] = []
    for term in terms:
        known = [zeros[operand] for operand in term.operands]
        match term.operation:
            case Operation.CONSTANT if not term.loaded:
                count = Field.holding(term.array).zeros
            case Operation.ADD | Operation.SUBTRACT:
                count = min(known)
            case Operation.MULTIPLY:
                count = sum(known)
            case Operation.SHIFT_LEFT:
                count = known[0] + terms[term.operands[1]].range.low
            case Operation.SHIFT_RIGHT:
                count = max(0, known[0] - terms[term.operands[1]].range.high)
            case _:
                count = 0
        zeros.append(min(count, term.range.bits - 1))
    return zeros


def serial_pace(terms: Sequence[Term]) -> int | None:
    """The cycles per value in which serial multipliers can do the products, if any is wide."""
    products = (term for term in terms if term.operation is Operation.MULTIPLY)
    narrower = [min(terms[n].range.bits for n in term.operands) for term in products]
    return bits // 2 + 1 if (bits := max(narrower, default=0)) > _WIDE_BITS else None


def choose_operator(
    term: Term, terms: Sequence[Term], zeros: Sequence[int], pace: int, technology: Technology
) -> tuple[Operator | SerialMultiplier, tuple[int, ...]]:
    """The operator for a value every `pace` cycles, and the terms that are its operands."""
    operands = term.operands
    if term.operation in (Operation.MULTIPLY, Operation.AND):
        # A number comes last, or else the narrower operand.
        operands = tuple(
            sorted(operands, key=lambda n: (number_of(terms[n]) is not None, -terms[n].range.bits))
        )
    last = terms[operands[-1]]
    match term.operation, number_of(last):
        case Operation.SHIFT_LEFT, int(amount):
            return Wires(left=amount), operands[:1]
        case Operation.SHIFT_RIGHT, int(amount):
            return Wires(left=-amount), operands[:1]
        case Operation.AND, int(mask):
            return Wires(mask=mask), operands[:1]
        case Operation.SHIFT_LEFT | Operation.SHIFT_RIGHT, _:
            return Shifter(term.operation is Operation.SHIFT_LEFT, last.range.bits), operands
        case Operation.MINIMUM | Operation.MAXIMUM, _:
            bits = max(terms[operand].range.bits for operand in operands)
            return Extreme(term.operation is Operation.MAXIMUM, bits), operands
        case Operation.MULTIPLY, _:
            dropped = zeros[operands[0]], zeros[operands[1]]
            first = terms[operands[0]]
            return _cheapest_multiplier(first, last, dropped, pace, technology), operands
    return _PLAIN[term.operation], operands


def _cheapest_multiplier(
    a: Term, b: Term, zeros: tuple[int, int], pace: int, technology: Technology
) -> Multiplier | SerialMultiplier:
    source = Shape(a.range.bits - zeros[0], a.range.signed)
    factor = Shape(b.range.bits - zeros[1], b.range.signed)
    family = technology.family
    candidates = _multipliers(source, factor, number_of(b), zeros, pace, family)
    return min(candidates, key=lambda each: technology.prices.of(multiplier_area(each, family)))


@lru_cache(maxsize=4096)
def _multipliers(
    source: Shape,
    factor: Shape,
    number: int | None,
    zeros: tuple[int, int],
    pace: int,
    technology: Technology,
) -> list[Multiplier | SerialMultiplier]:
    candidates: list[Multiplier | SerialMultiplier] = [
        Multiplier(RowProduct(source, factor), zeros)
    ]
    if pace > 1 and (serial := SerialMultiplier(source, factor, zeros)).passes <= pace:
        candidates.append(serial)
    if technology.dsp_bits:
        blocks = BlockProduct(source, factor, technology.dsp_bits, registered=technology.slow_wires)
        candidates.append(Multiplier(blocks, zeros))
    if number is not None:
        constants = np.array([number >> zeros[1]], object)
        digits = DigitProduct.fitted(source, constants)
        candidates.append(Multiplier(digits, zeros, int(digits.excess(constants)[0])))
    return candidates
