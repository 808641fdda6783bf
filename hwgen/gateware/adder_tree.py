"""A pipelined sum of shifted terms, each adder as narrow as its operands allow."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from amaranth import Cat, Const, Module, Shape, Value

from hwgen.gateware.cost import Cost, adder_cost
from hwgen.gateware.registers import register
from hwgen.gateware.streams import shape_for


@dataclass(frozen=True)
class Term:
    """`value << shift`, where `value` lies from `low` to `high`. Planning leaves `value` out.

    A `carry` is one more bit to add to `value`, which the range includes.
    """

    low: int
    high: int
    shift: int = 0
    value: Any = None
    carry: Any = None

    @property
    def shape(self) -> Shape:
        return shape_for(self.low, self.high)

    def plus(self, other: "Term") -> "Term":
        shift = min(self.shift, other.shift)
        ours, theirs = self.shift - shift, other.shift - shift
        return Term(
            (self.low << ours) + (other.low << theirs),
            (self.high << ours) + (other.high << theirs),
            shift,
        )

    def times(self, count: int) -> "Term":
        """The range of a sum of `count` such terms."""
        return Term(self.low * count, self.high * count, self.shift)

    def shifted(self) -> Value:
        return self.value.shift_left(self.shift)


def tree_levels(terms: int) -> int:
    return (terms - 1).bit_length()


def tree_cost(terms: Sequence[Term]) -> Cost:
    adders, flip_flops = Counter[int](), 0
    while len(terms) > 1:
        pairs = [terms[first : first + 2] for first in range(0, len(terms), 2)]
        terms = [pair[0].plus(pair[1]) if len(pair) == 2 else pair[0] for pair in pairs]
        for pair, total in zip(pairs, terms, strict=True):
            flip_flops += (bits := total.shape.width)
            if len(pair) == 2:
                adders[bits - abs(pair[0].shift - pair[1].shift)] += 1
    return sum((adder_cost(bits) * n for bits, n in adders.items()), Cost(flip_flops=flip_flops))


def adder_tree(m: Module, terms: Sequence[Term], name: str, levels: int = 0) -> Term:
    """The sum after `tree_levels` cycles, or `levels` if more. Neighbours are added first."""
    for level in range(max(levels, tree_levels(len(terms)))):
        terms = [
            _add(m, terms[first : first + 2], f"{name}_{level}_{first // 2}")
            for first in range(0, len(terms), 2)
        ]
    return terms[0]


def _add(m: Module, pair: Sequence[Term], name: str) -> Term:
    lower, *others = sorted(pair, key=lambda term: term.shift)
    carry = None if lower.carry is None else register(m, lower.carry, f"{name}_carry")
    if not others:
        return replace(lower, value=register(m, lower.value, name, shape=lower.shape), carry=carry)
    (upper,) = others
    total, gap = lower.plus(upper), upper.shift - lower.shift
    # The bits below the upper term pass by the adder.
    passing = (lower.value | Const(0, gap))[:gap] if gap else Cat()
    upper_sum = plus(lower.value.shift_right(gap), upper.value, upper.carry)
    joined = Cat(passing, upper_sum)
    joined_value = joined.as_signed() if upper_sum.shape().signed else joined
    return replace(total, value=register(m, joined_value, name, shape=total.shape), carry=carry)


def plus(first: Value, second: Value, carry: Value | None) -> Value:
    """With a `carry`, both are signed. It enters below them, so that one adder does it all."""
    if carry is None:
        return first + second
    return (Cat(1, first).as_signed() + Cat(carry, second).as_signed()).shift_right(1)
