"""Multiply arrays: the ways to compute `sums = factors @ values` for one block of a matrix."""

from hwgen.gateware.arrays.array import MultiplyArray
from hwgen.gateware.arrays.mixed import MixedArray
from hwgen.gateware.arrays.packed import PackedArray
from hwgen.gateware.arrays.paired import CrossedArray, PairedArray
from hwgen.gateware.arrays.paired_rows import PairedRowsArray
from hwgen.gateware.arrays.plain import PlainArray

__all__ = [
    "CrossedArray",
    "MixedArray",
    "MultiplyArray",
    "PackedArray",
    "PairedArray",
    "PairedRowsArray",
    "PlainArray",
]
