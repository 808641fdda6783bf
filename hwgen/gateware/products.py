"""Ways to multiply a value by a stored constant or another value: in DSP blocks, or in logic.

All turn one product into terms for an adder tree. Those for constants have `stored`, which gives
what the memory holds, and `excess`, by how much the terms' sum then passes the true product. The
excess does not depend on the value, so whoever fills the memories takes it out of a bias.
"""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from amaranth import Cat, Const, Module, Mux, Shape, Value, signed, unsigned

from hwgen.gateware.adder_tree import Term, adder_tree, tree_cost, tree_levels
from hwgen.gateware.cost import Cost
from hwgen.gateware.registers import delayed, named, register
from hwgen.gateware.streams import limits

Piece = tuple[int, Shape]
"""The lowest bit and the shape of a part of a number."""


@dataclass(frozen=True)
class _Binary:
    """A product whose second factor, of the shape `constant`, is a plain binary number."""

    source: Shape
    constant: Shape

    @property
    def stored_bits(self) -> int:
        return self.constant.width

    def stored(self, constants: np.ndarray) -> np.ndarray:
        return constants & ((1 << self.stored_bits) - 1)

    def excess(self, constants: np.ndarray) -> np.ndarray:
        return np.zeros_like(constants)


@dataclass(frozen=True)
class BlockProduct(_Binary):
    """Registered `*` operators that each fit one DSP block, whose signed sides have `block_bits`.

    If `registered`, each operand has a register too. None of these has an enable or a reset, so
    that they can all move into the block.
    """

    block_bits: tuple[int, int] = (18, 18)
    registered: bool = False

    @property
    def latency(self) -> int:
        return 1 + self.registered

    @property
    def cost(self) -> Cost:
        cost = Cost(block_registers=sum(term.shape.width for term in self.outline()))
        for (_, a), (_, b) in self._pieces:
            # Beside a signed operand, an unsigned one gains a sign bit.
            bits = a.width + (b.signed > a.signed), b.width + (a.signed > b.signed)
            operands = self.registered * (a.width + b.width)
            cost += Cost(multipliers={bits: 1}, block_registers=operands)
        return cost

    def with_operands(self, source: Shape, constant: Shape) -> "BlockProduct":
        return replace(self, source=source, constant=constant)

    def outline(self) -> list[Term]:
        terms = []
        for (value_low, value_shape), (constant_low, constant_shape) in self._pieces:
            corners = [a * b for a in limits(value_shape) for b in limits(constant_shape)]
            terms.append(Term(min(corners), max(corners), value_low + constant_low))
        return terms

    def terms(self, m: Module, value: Value, stored: Value, name: str) -> list[Term]:
        terms = []
        for index, (term, (ours, theirs)) in enumerate(
            zip(self.outline(), self._pieces, strict=True)
        ):
            a, b = as_number(value[ours[0] :], ours[1]), as_number(stored[theirs[0] :], theirs[1])
            if self.registered:
                a, b = register(m, a, f"{name}_{index}_a"), register(m, b, f"{name}_{index}_b")
            terms.append(
                replace(term, value=register(m, a * b, f"{name}_{index}", shape=term.shape))
            )
        return terms

    @cached_property
    def _pieces(self) -> list[tuple[Piece, Piece]]:
        """Either operand can take the wider side of the blocks."""
        ways = (
            list(itertools.product(_cut(self.source, first), _cut(self.constant, second)))
            for first, second in (self.block_bits, self.block_bits[::-1])
        )
        return min(ways, key=len)


def _cut(shape: Shape, bits: int) -> list[Piece]:
    """Pieces that fit a signed operand of `bits`. Only the top one can have a sign."""
    pieces, low = [], 0
    while shape.width - low > bits - (not shape.signed):
        pieces.append((low, unsigned(bits - 1)))
        low += bits - 1
    return [*pieces, (low, Shape(shape.width - low, shape.signed))]


def as_number(bits: Value, shape: Shape) -> Value:
    """The lowest `bits`, read as `shape`."""
    return bits[: shape.width].as_signed() if shape.signed else bits[: shape.width]


@dataclass(frozen=True)
class DigitProduct:
    """A row of look-up tables per radix-4 digit of the constant, which is stored recoded.

    `digits` lists, lowest position first, the digits from -2 to 2 that occur there, and the memory
    holds indices into those lists. A row is zero, the value or its double, inverted for a negative
    digit, with the value offset to be unsigned. For one-bit values and weights of ±1 that is XNOR.
    """

    source: Shape
    digits: tuple[tuple[int, ...], ...]

    latency = 0

    @classmethod
    def fitted(cls, source: Shape, constants: np.ndarray) -> "DigitProduct":
        """The fewest digits that can form all of `constants`."""
        rows = [np.unique(constants)]
        while abs(rows[-1]).max() > 2:
            rows[-1:] = recode(rows[-1], 2)
        return cls(source, tuple(tuple(sorted(set(row.tolist()))) for row in rows))

    @property
    def stored_bits(self) -> int:
        return sum(_index_bits(choices) for choices in self.digits)

    @property
    def cost(self) -> Cost:
        """A LUT per bit of each row, and two where a fifth digit needs a third index bit."""
        bits, cells = self.source.width, 0
        for choices in self.digits:
            if len(choices) > 4:
                cells += 2 * bits
            elif len(choices) > 1:
                cells += bits + (2 in map(abs, choices))
        # Rows of one bit share their LUTs with the first adders.
        return Cost(cells / 2 if bits == 1 else cells)

    def stored(self, constants: np.ndarray) -> np.ndarray:
        codes, low = np.zeros_like(constants), 0
        for choices, row in zip(self.digits, recode(constants, len(self.digits)), strict=True):
            codes |= np.searchsorted(choices, row.astype(np.int64)).astype(codes.dtype) << low
            low += _index_bits(choices)
        return codes

    def excess(self, constants: np.ndarray) -> np.ndarray:
        rows = recode(constants, len(self.digits))
        inverted = sum(np.maximum(-row, 0) << (2 * position) for position, row in enumerate(rows))
        return inverted * ((1 << self.source.width) - 1) - constants * limits(self.source)[0]

    def outline(self) -> list[Term]:
        largest = (1 << self.source.width) - 1
        return [
            Term(0, largest * max(map(abs, choices)), 2 * position)
            for position, choices in enumerate(self.digits)
            if choices != (0,)
        ] or [Term(0, 0)]

    def terms(self, m: Module, value: Value, stored: Value, name: str) -> list[Term]:
        plain = Cat(value[:-1], ~value[-1]) if self.source.signed else value
        terms, low = [], 0
        for term in self.outline():
            choices = self.digits[term.shift // 2]
            rows = [_row(plain, digit) for digit in choices]
            for bit in range(low, low + _index_bits(choices)):
                rows = [
                    Mux(stored[bit], rows[even + 1], rows[even])
                    if even + 1 < len(rows)
                    else rows[even]
                    for even in range(0, len(rows), 2)
                ]
            low += _index_bits(choices)
            row = named(m, rows[0], f"{name}_{term.shift // 2}", term.shape)
            terms.append(replace(term, value=row))
        return terms


@dataclass(frozen=True)
class ExactDigits:
    """As `DigitProduct`, for a signed value and any `count` digits, but without an excess: a
    negative digit's row has a carry. A digit is stored as its two low bits."""

    source: Shape
    count: int

    latency = 0

    @property
    def cost(self) -> Cost:
        return Cost(self.count * (self.source.width + 2))

    def stored(self, constants: np.ndarray) -> np.ndarray:
        rows = recode(constants, self.count)
        return np.sum([(row & 3) << 2 * position for position, row in enumerate(rows)], axis=0)

    def outline(self) -> list[Term]:
        low, high = limits(self.source)
        return [Term(2 * low, 2 * high + 1, 2 * position) for position in range(self.count)]

    def terms(self, m: Module, value: Value, stored: Value, name: str) -> list[Term]:
        terms = []
        for term in self.outline():
            odd, large = stored[term.shift : term.shift + 2]
            row = Mux(odd, Mux(large, ~value, value), Mux(large, value.shift_left(1), 0))
            row = named(m, row, f"{name}_{term.shift // 2}", term.shape)
            terms.append(replace(term, value=row, carry=odd & large))
        return terms


@dataclass(frozen=True)
class RowProduct(_Binary):
    """A row of AND gates per bit of a factor that is only known at run time."""

    latency = 0

    @property
    def cost(self) -> Cost:
        return Cost(self.source.width * (self.constant.width + 1))

    def outline(self) -> list[Term]:
        low, high = limits(self.source)
        terms = [Term(low, high, bit) for bit in range(self.constant.width)]
        if self.constant.signed:
            terms[-1] = Term(-high, -low, terms[-1].shift)
        return terms

    def terms(self, m: Module, value: Value, factor: Value, name: str) -> list[Term]:
        terms = []
        for bit, term in enumerate(self.outline()):
            is_sign = self.constant.signed and bit == self.constant.width - 1
            row = Mux(factor[bit], -value if is_sign else value, 0)
            terms.append(replace(term, value=named(m, row, f"{name}_{bit}", term.shape)))
        return terms


@dataclass(frozen=True)
class SplitProduct:
    """A wide product in one DSP block, which takes the top bits of both factors, and some logic.

    The constant is not negative. Its lowest radix-4 digits are the rows of `low`, if it has any.
    Each bit of the value that the block has no room for is a row of AND gates.
    """

    low: DigitProduct
    top: BlockProduct

    @classmethod
    def fitted(
        cls, source: Shape, constants: np.ndarray, block_bits: tuple[int, int]
    ) -> "SplitProduct":
        """The block's sides take the value and the constant, in that order."""
        positions = 0
        while (top := int(recode(constants, positions + 1)[-1].max())) >> block_bits[1] - 1:
            positions += 1
        rows = recode(constants, positions + 1)[:-1]
        low = DigitProduct(source, tuple(tuple(np.unique(row).tolist()) for row in rows))
        operands = signed(min(source.width, block_bits[0])), unsigned(max(1, top.bit_length()))
        return cls(low, BlockProduct(*operands, block_bits, registered=True))

    @property
    def source(self) -> Shape:
        return self.low.source

    @property
    def stored_bits(self) -> int:
        return self.low.stored_bits + self.top.stored_bits

    @property
    def latency(self) -> int:
        return max(self.top.latency, tree_levels(len(self._rows())))

    @property
    def cost(self) -> Cost:
        gates = Cost(self._spare_bits * self.top.stored_bits)
        return self.top.cost + self.low.cost + gates + tree_cost(self._rows())

    def stored(self, constants: np.ndarray) -> np.ndarray:
        rest, top = self._split(constants)
        codes = self.low.stored(rest) if self.low.digits else 0
        return codes | top << self.low.stored_bits

    def excess(self, constants: np.ndarray) -> np.ndarray:
        rest, _ = self._split(constants)
        return self.low.excess(rest) if self.low.digits else rest

    def outline(self) -> list[Term]:
        (block,) = self.top.outline()
        logic = [reduce(Term.plus, rows)] if (rows := self._rows()) else []
        return [*logic, replace(block, shift=self._top_shift + self._spare_bits)]

    def terms(self, m: Module, value: Value, stored: Value, name: str) -> list[Term]:
        top, spare = stored[self.low.stored_bits :], self._spare_bits
        (block,) = self.top.terms(m, value[spare:], top, name)
        late = delayed(m, block.value, self.latency - self.top.latency, f"{name}_wait")
        rows = self.low.terms(m, value, stored, f"{name}_digit") if self.low.digits else []
        rows += [
            replace(row, value=named(m, Mux(value[bit], top, 0), f"{name}_bit{bit}"))
            for bit, row in enumerate(self._rows()[len(rows) :])
        ]
        logic = [adder_tree(m, rows, f"{name}_rows", self.latency)] if rows else []
        return [*logic, replace(self.outline()[-1], value=late)]

    @property
    def _spare_bits(self) -> int:
        return self.source.width - self.top.source.width

    @property
    def _top_shift(self) -> int:
        return 2 * len(self.low.digits)

    def _rows(self) -> list[Term]:
        digits = self.low.outline() if self.low.digits else []
        bounds = limits(self.top.constant)
        return digits + [Term(*bounds, self._top_shift + bit) for bit in range(self._spare_bits)]

    def _split(self, constants: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        top = recode(constants, len(self.low.digits) + 1)[-1]
        return constants - (top << self._top_shift), top


Product = BlockProduct | DigitProduct | RowProduct | SplitProduct


def recode(constants: np.ndarray, positions: int) -> list[np.ndarray]:
    """Radix-4 digits from -1 to 2, lowest first. The last position takes whatever is left."""
    rows = []
    for _ in range(positions - 1):
        rows.append(((constants + 1) & 3) - 1)
        constants = (constants - rows[-1]) >> 2
    return [*rows, constants]


def _index_bits(choices: tuple[int, ...]) -> int:
    return (len(choices) - 1).bit_length()


def _row(value: Value, digit: int) -> Value:
    if digit == 0:
        return Const(0)
    return (value if digit > 0 else ~value).shift_left(abs(digit) - 1)
