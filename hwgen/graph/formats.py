"""Minifloats, powers of two and blocks, each as a set of whole numbers.

Every value of such a format is a whole number of its smallest step. A grid's codes are those whole
numbers, so all arithmetic on them is that of integers, and exact.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

MX_BLOCK = 32

_MOST_BITS, _MOST_EXPONENT_BITS = 16, 5
# The OCP's 8-bit floats give their last codes to NaN and infinity.
_OCP_LARGEST = {(4, 3): 14 << 14, (5, 2): 7 << 29}
_SYNONYMS = {"log": "log4", "mxfp4": "mxe2m1", "mxfp6": "mxe2m3", "mxfp8": "mxe4m3"}
_NAME = re.compile(r"(mx)?(?:e(\d{1,2})m(\d{1,2})|(log|int)(\d{1,2}))")


@dataclass(frozen=True)
class NumberFormat:
    """A sign, an exponent and a mantissa, or with no `exponent_bits` a two's complement integer.

    With `block`, so many weights of an output channel share a scale: a power of two, or with
    `factors` any whole number. Scales follow from the weights, so nothing else records them.
    """

    exponent_bits: int
    mantissa_bits: int
    largest: int
    block: int = 0
    factors: bool = False

    def __post_init__(self) -> None:
        exponent, mantissa = self.exponent_bits, self.mantissa_bits
        if not (0 <= exponent <= _MOST_EXPONENT_BITS and 2 <= self.bits <= _MOST_BITS):
            raise ValueError(
                f"a format has 2 to {_MOST_BITS} bits, of which at most {_MOST_EXPONENT_BITS} are "
                f"its exponent, and this has {self.bits} and {exponent}"
            )
        if mantissa < 0 or self.block < 0 or not 0 < self.largest <= _top(exponent, mantissa):
            raise ValueError(f"{self!r} is no number format")

    @classmethod
    def of(cls, exponent_bits: int, mantissa_bits: int) -> "NumberFormat":
        """The one whose codes are all numbers."""
        return cls(exponent_bits, mantissa_bits, _top(exponent_bits, mantissa_bits))

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.mantissa_bits

    @property
    def least(self) -> int:
        return -self.largest - (not self.exponent_bits)

    @property
    def most_shift(self) -> int:
        """hwgen keeps the scales of a channel's blocks within so many octaves.

        That keeps products narrow. Decoded, the shortest integers still fit a byte.
        """
        if not self.block:
            return 0
        return 8 - self.bits if not self.exponent_bits and self.bits <= 4 else 7

    @property
    def name(self) -> str:
        exponent, mantissa = self.exponent_bits, self.mantissa_bits
        element = f"e{exponent}m{mantissa}"
        if not (exponent and mantissa):
            element = f"{'log' if exponent else 'int'}{self.bits}"
        if self.factors:
            return f"{element} in blocks of {self.block}"
        name = f"mx{element}" if self.block else element
        name = next((short for short, long in _SYNONYMS.items() if long == name), name)
        return name if self.block in (0, MX_BLOCK) else f"{name}-{self.block}"

    def nearest_element(
        self, steps: np.ndarray, rounding: Callable[[np.ndarray], np.ndarray] = np.rint
    ) -> np.ndarray:
        """Ties go to an even mantissa, and what is too large saturates."""
        steps = np.clip(np.asarray(steps, np.float64), self.least, self.largest)
        dropped = np.maximum(np.frexp(steps)[1] - self.mantissa_bits - 1, 0)
        return np.ldexp(rounding(np.ldexp(steps, -dropped)), dropped)

    def nearest(self, steps: np.ndarray) -> np.ndarray:
        """With blocks, `steps` are a layer's weights, with the output channels first."""
        if self.factors and self.split(np.rint(steps)):
            return np.rint(steps)
        units = self.units(steps)
        return self.nearest_element(steps / units) * units

    def units(self, steps: np.ndarray) -> np.ndarray:
        """For each weight, the scale that its block takes when `steps` are rounded."""
        if not self.block:
            return np.ones(())
        if self.factors:
            return np.maximum(self._by_block(np.maximum, np.ceil(abs(steps) / self.largest)), 1)
        return np.exp2(self.exponents(steps).clip(min=0))

    def exponents(self, values: np.ndarray) -> np.ndarray:
        """The OCP's rule: a block's largest value falls in the top octave of the elements.

        A block of zeros gives minus infinity.
        """
        sizes = np.abs(values, dtype=np.float64)
        if not self.exponent_bits:  # the least integer still belongs to the octave below it
            sizes = np.where(values < 0, np.nextafter(sizes, 0), sizes)
        sizes = self._by_block(np.maximum, sizes)
        return np.where(sizes > 0, np.frexp(sizes)[1] - self.largest.bit_length(), -np.inf)

    def split(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Each whole weight as an element and its block's scale. None if they are no such."""
        weights = weights.astype(np.int64)
        if self.factors:
            scales = np.maximum(self._by_block(np.gcd, np.abs(weights)), 1)
            # Integers reach one further below zero, which a negative factor turns upwards.
            is_turned = self._by_block(np.maximum, weights // scales) > self.largest
            scales = np.where(is_turned, -scales, scales)
        else:
            scales = np.broadcast_to(self.units(weights), weights.shape).astype(np.int64)
        elements, rest = np.divmod(weights, scales)
        if rest.any() or (self.nearest_element(elements) != elements).any():
            return None
        return elements, scales

    def box(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The extent of a block in weights of `shape`.

        It runs along the inputs. Where those are few, it takes in whole kernel columns and rows.
        """
        sizes, room = [], self.block
        for size in reversed(shape[1:]):
            sizes.append(max(1, min(size, room)))
            room //= size
        return (1, *reversed(sizes))

    def _by_block(self, combine: np.ufunc, values: np.ndarray) -> np.ndarray:
        shape, box = values.shape, self.box(values.shape)
        axes = [axis for axis, size in enumerate(box) if size > 1]
        for axis in axes:
            values = combine.reduceat(values, np.arange(0, shape[axis], box[axis]), axis)
        for axis in axes:
            values = values.take(np.arange(shape[axis]) // box[axis], axis)
        return values


def _top(exponent_bits: int, mantissa_bits: int) -> int:
    if not exponent_bits:
        return (1 << mantissa_bits) - 1
    return (2 << mantissa_bits) - 1 << (1 << min(exponent_bits, _MOST_EXPONENT_BITS)) - 2


def parse_format(name: str | None) -> NumberFormat | None:
    """The format that a user named, or None for plain integers. Raises `ValueError`."""
    if name in (None, "int"):
        return None
    stem, _, size = str(name).partition("-")
    found = _NAME.fullmatch(_SYNONYMS.get(stem, stem))
    if found is None or (found[4] == "int" and not found[1]) or found[2] == "0":
        raise ValueError(
            "choose int, e4m3, e5m2, e2m3, e3m2, e2m1 or log, or for weights also mxint8, mxint4 "
            "or mxfp4"
        )
    if "-" in str(name) and not (found[1] and size.isdecimal() and int(size) > 1):
        raise ValueError("only a block format takes a size, of 2 or more, as in mxint4-16")
    if found[4]:
        sizes = (int(found[5]) - 1, 0) if found[4] == "log" else (0, int(found[5]) - 1)
    else:
        sizes = int(found[2]), int(found[3])
    if min(sizes) < 0:
        raise ValueError(f"a format has 2 to {_MOST_BITS} bits")
    element = NumberFormat.of(*sizes)
    block = int(size or MX_BLOCK) if found[1] else 0
    return replace(element, largest=_OCP_LARGEST.get(sizes, element.largest), block=block)
