"""Integer operators for a pipeline. Each takes its operands from registers.

No cycle holds more than one carry chain. `build` returns the result `latency` cycles later, and
may leave out whatever lies above the result's `shape`.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value, signed

from hwgen.gateware.adder_tree import Term, adder_tree, tree_levels
from hwgen.gateware.products import BlockProduct, DigitProduct
from hwgen.gateware.registers import delayed, named, register
from hwgen.gateware.streams import limits

_SHIFT_BITS_PER_CYCLE = 3
_SEARCH_BITS = 8
# Up to this width, a comparison leaves time in its cycle to pick the winner.
_QUICK_COMPARISON_BITS = 24


class Operator(Protocol):
    @property
    def latency(self) -> int: ...

    def build(self, m: Module, operands: list[Value], shape: Shape, name: str) -> Value: ...


@dataclass(frozen=True)
class Wires:
    """`(operand << left) & mask`, where `left` may be negative."""

    left: int = 0
    mask: int = -1

    latency = 0

    def build(self, m: Module, operands: list[Value], shape: Shape, name: str) -> Value:
        moved = operands[0].shift_left(self.left)
        return named(m, moved if self.mask == -1 else moved & self.mask, name, shape)


@dataclass(frozen=True)
class Binary:
    """`function` is "add", "sub", "and_" or "lt", as in Python's `operator` module."""

    function: str

    latency = 1

    def build(self, m: Module, operands: list[Value], shape: Shape, name: str) -> Value:
        return register(m, getattr(operator, self.function)(*operands), name, shape=shape)


@dataclass(frozen=True)
class Select:
    latency = 1

    def build(self, m: Module, operands: list[Value], shape: Shape, name: str) -> Value:
        return register(m, Mux(*operands), name, shape=shape)


@dataclass(frozen=True)
class Extreme:
    """The larger or the smaller of two operands of up to `bits`."""

    largest: bool
    bits: int

    @property
    def latency(self) -> int:
        return 1 + (self.bits > _QUICK_COMPARISON_BITS)

    def build(self, m: Module, operands: list[Value], shape: Shape, name: str) -> Value:
        a, b = operands
        wait = self.latency - 1
        second_wins = delayed(m, a < b if self.largest else b < a, wait, f"{name}_order")
        a, b = delayed(m, a, wait, f"{name}_a"), delayed(m, b, wait, f"{name}_b")
        return register(m, Mux(second_wins, b, a), name, shape=shape)


@dataclass(frozen=True)
class Shifter:
    """A shift by the second operand, which has `amount_bits`."""

    left: bool
    amount_bits: int

    @property
    def latency(self) -> int:
        return -(-self.amount_bits // _SHIFT_BITS_PER_CYCLE)

    def build(self, m: Module, operands: list[Value], shape: Shape, name: str) -> Value:
        value, amount = operands
        inner = shape if self.left else value.shape()
        # In this order the value is narrow for as long as possible.
        order = range(self.amount_bits) if self.left else reversed(range(self.amount_bits))
        for done, bit in enumerate(order, 1):
            step = min(1 << bit, inner.width)
            moved = value.shift_left(step if self.left else -step)
            value = named(m, Mux(amount[bit], moved, value), f"{name}_by{bit}", inner)
            if done % _SHIFT_BITS_PER_CYCLE == 0 and done < self.amount_bits:
                value = register(m, value, f"{name}_after{bit}")
                amount = register(m, amount, f"{name}_amount{bit}")
        return register(m, value, name, shape=shape)


@dataclass(frozen=True)
class BitLength:
    """Finds the highest 1 of each byte, and then the highest byte that has one."""

    latency = 2

    def build(self, m: Module, operands: list[Value], shape: Shape, name: str) -> Value:
        # With a 1 below it, the position of the operand's highest 1 is its length.
        bits = named(m, Cat(Const(1, 1), operands[0]), f"{name}_bits")
        length: Value = Const(0)
        for low in range(0, len(bits), _SEARCH_BITS):
            group = bits[low : low + _SEARCH_BITS]
            highest: Value = Const(low)
            for bit in range(1, len(group)):
                highest = Mux(group[bit], low + bit, highest)
            found = register(m, group.any(), f"{name}_any{low}")
            length = Mux(found, register(m, highest, f"{name}_highest{low}"), length)
        return register(m, length, name, shape=shape)


@dataclass(frozen=True)
class RowProduct:
    """Any two values multiplied in logic: a row of AND gates for each bit of the `factor`.

    Unlike `products.RowProduct`, it negates a row by inverting it and adding a term of 1, which
    takes no carry chain.
    """

    source: Shape
    factor: Shape

    latency = 0

    def outline(self) -> list[Term]:
        low, high = limits(self.source)
        rows = [Term(low, high, bit) for bit in range(self.factor.width)]
        if self.factor.signed:
            # The sign bit has a negative weight, and -x is ~x + 1.
            rows[-1:] = [Term(0, 1, rows[-1].shift), Term(~high, max(0, ~low), rows[-1].shift)]
        return rows

    def terms(self, m: Module, value: Value, factor: Value, name: str) -> list[Term]:
        rows = [Mux(bit, value, 0) for bit in factor]
        if self.factor.signed:
            extended = named(m, value, f"{name}_source", signed(len(value) + 1))
            rows[-1:] = [factor[-1], Mux(factor[-1], ~extended, 0)]
        return [
            replace(term, value=named(m, row, f"{name}_{index}", term.shape))
            for index, (term, row) in enumerate(zip(self.outline(), rows, strict=True))
        ]


@dataclass(frozen=True)
class Multiplier:
    """Multiplies the operands without their lowest `zeros`, and takes `excess` off the sum."""

    product: BlockProduct | DigitProduct | RowProduct
    zeros: tuple[int, int] = (0, 0)
    excess: int = 0

    @property
    def latency(self) -> int:
        return self.product.latency + tree_levels(sum(map(len, self.outline())))

    def outline(self) -> list[list[Term]]:
        return self._halves(self.product.outline())

    def build(self, m: Module, operands: list[Value], shape: Shape, name: str) -> Value:
        a, b = (value.shift_right(low) for value, low in zip(operands, self.zeros, strict=True))
        halves = self._halves(self.product.terms(m, a, b, f"{name}_part"))
        sums = []
        for index, half in enumerate(halves):
            total = adder_tree(m, half, f"{name}_sum{index}")
            early = tree_levels(len(halves[0])) - tree_levels(len(half))
            value = delayed(m, total.value, early, f"{name}_early")
            sums.append(value.shift_left(total.shift + sum(self.zeros)))
        if len(sums) == 1:
            return named(m, sums[0], name, shape)
        return register(m, sums[0] + sums[1], name, shape=shape)

    def _halves(self, terms: list[Term]) -> list[list[Term]]:
        """Two trees, so that the last and widest adder has only the result's proven width."""
        if self.excess:
            terms = [Term(-self.excess, -self.excess, 0, Const(-self.excess)), *terms]
        terms, middle = sorted(terms, key=lambda term: term.shift), (len(terms) + 1) // 2
        return [half for half in (terms[:middle], terms[middle:]) if half]


@dataclass(frozen=True)
class SerialMultiplier:
    """Takes two bits of the `factor` per cycle, so operands must come `passes` cycles apart.

    They lack their lowest `zeros`, as in a `Multiplier`.
    """

    source: Shape
    factor: Shape
    zeros: tuple[int, int] = (0, 0)

    @property
    def passes(self) -> int:
        return (self.factor.width + (not self.factor.signed) + 1) // 2

    @property
    def latency(self) -> int:
        return self.passes + 2

    def build(
        self, m: Module, operands: list[Value], shape: Shape, name: str, due: Sequence[Value]
    ) -> Value:
        """`due[n]` is high n cycles after the operands come."""
        a, b = (value.shift_right(low) for value, low in zip(operands, self.zeros, strict=True))
        x = register(m, a, f"{name}_x", shape=signed(self.source.width + 1), enable=due[0])
        rest = Signal(signed(2 * self.passes + 1), name=f"{name}_rest", reset_less=True)
        m.d.sync += rest.eq(Mux(due[0], b.shift_left(1), rest.shift_right(2)))
        # Booth's digits, from -2 to 2. A negative row is inverted, and its 1 is the carry in.
        size = Mux(rest[0] ^ rest[1], x, Mux(rest[1] ^ rest[2], x.shift_left(1), 0))
        row = register(m, Mux(rest[2], ~size, size), f"{name}_row")
        negative = register(m, rest[2], f"{name}_negative")
        total = Signal(signed(len(row) + 1), name=f"{name}_total", reset_less=True)
        low = Signal(2 * self.passes, name=f"{name}_low", reset_less=True)
        kept = Mux(due[2], 0, total.shift_right(2))
        both = Cat(negative, kept).as_signed() + Cat(negative, row).as_signed()
        m.d.sync += [
            total.eq(named(m, both, f"{name}_both").shift_right(1)),
            low.eq(Cat(low[2:], total[:2])),
        ]
        return named(m, Cat(low[2:], total).as_signed().shift_left(sum(self.zeros)), name, shape)
