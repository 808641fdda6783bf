"""How the vector unit finds a value in the activations."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hwgen.gateware.engine.spec import WORD_BITS
from hwgen.integer.program import Value
from hwgen.integer.range import Range
from hwgen.mapping.engine.jobs import stored_offset
from hwgen.mapping.layout import ceil_div
from hwgen.mapping.ports import lane_bits


@dataclass(frozen=True)
class Tensor:
    """Numbers of `range` in the entries of `stored`, which have `bits` each.

    A wide number takes several entries, its `limbs`, the lowest first.
    """

    stored: Value
    range: Range
    limbs: int
    bits: int

    @classmethod
    def of(cls, value: Value, bits: int, number_bits: int = 0) -> "Tensor":
        """Each number takes `number_bits` if given, and otherwise what it needs."""
        limbs = ceil_div(number_bits or value.range.bits, bits)
        if limbs == 1:
            return cls(value, value.range, 1, bits)
        shape, half = (*value.shape[:-1], value.shape[-1] * limbs), 1 << (bits - 1)
        return cls(Value(value.name, shape, Range(-half, half - 1)), value.range, limbs, bits)

    @property
    def name(self) -> str:
        return self.stored.name

    @property
    def row(self) -> int:
        """The numbers at one position."""
        return self.stored.shape[-1] // self.limbs

    @property
    def offset(self) -> int:
        return stored_offset(self.range, self.bits) if self.limbs == 1 else 0

    @property
    def signed(self) -> bool:
        """Whether the highest limb has a sign."""
        return self.limbs == 1 or self.range.signed

    def is_coded_as(self, other: "Tensor") -> bool:
        """Whether a number that both can hold has the same limbs in both."""
        return (self.limbs, self.offset) == (other.limbs, other.offset)


@dataclass(frozen=True, eq=False)
class Constants:
    """Numbers that the image brings. Equal ones have the same name."""

    tensor: Tensor
    numbers: np.ndarray

    @classmethod
    def of(cls, array: np.ndarray, bits: int) -> "Constants":
        numbers = np.ascontiguousarray(array, np.int64).ravel()
        name = f"constants {hashlib.sha256(numbers.data).hexdigest()}"
        # The image brings whole words.
        numbers = np.pad(numbers, (0, -numbers.size % (WORD_BITS // 8)), "edge")
        value = Value(name, (1, 1, numbers.size), Range.of(numbers))
        return cls(Tensor.of(value, bits, lane_bits(value.range)), numbers)

    @cached_property
    def data(self) -> bytes:
        width = self.tensor.limbs * self.tensor.bits // 8
        return (self.numbers.astype(np.int64) - self.tensor.offset).astype(f"<i{width}").tobytes()
