"""The weights of a folded convolution, as the words of its memories."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal

import numpy as np

from hwgen.gateware.arrays import MultiplyArray, PlainArray
from hwgen.gateware.arrays.coded import DecodingArray
from hwgen.gateware.matvec import BlockMatVecSpec, MatVecSpec, ScaleOrder
from hwgen.gateware.rom import Field, pack_words
from hwgen.mapping.arrays import outputs_per_copy
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.layout import ceil_div
from hwgen.mapping.plan import RomPlan
from hwgen.support.wording import counted


@dataclass(frozen=True)
class Extent:
    """A size along each dimension of the weights, in the order of a weight word."""

    groups: int
    outputs: int
    kernel_rows: int
    kernel_columns: int
    inputs: int

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.groups, self.outputs, self.kernel_rows, self.kernel_columns, self.inputs

    @property
    def terms(self) -> int:
        """The products in one sum."""
        return self.kernel_rows * self.kernel_columns * self.inputs


class Weights:
    """A convolution's `weights`, which have the extent `whole`, in blocks of a fold."""

    def __init__(self, weights: np.ndarray, whole: Extent) -> None:
        self._weights, self._whole = weights.reshape(whole.sizes), whole
        self._excess, self._last_rows = cache(self._sum_excess), cache(self._cut_rows)

    def blocks(self, fold: Extent, mode: Literal["constant", "edge"] = "constant") -> np.ndarray:
        """Five axes of blocks, then (groups, outputs, terms), padded past a ragged edge."""
        sizes = list(zip(self._whole.sizes, fold.sizes, strict=True))
        margins = [(0, -size % part) for size, part in sizes]
        padded = self._weights.astype(np.int64)
        padded = np.pad(padded, margins, mode) if any(map(any, margins)) else padded
        tiled = padded.reshape([n for size, part in sizes for n in (ceil_div(size, part), part)])
        tiled = tiled.transpose(*range(0, 10, 2), *range(1, 10, 2))
        return tiled.reshape(*tiled.shape[:7], -1)

    def words(
        self, fold: Extent, array: MultiplyArray, *, inputs_first: bool = False, passes: int = 1
    ) -> tuple[int, ...]:
        """A word for each cycle."""
        blocks = self.blocks(fold)
        if inputs_first:
            blocks = blocks.transpose(4, 3, 2, 1, 0, 5, 6, 7)
        if passes > 1:
            blocks = np.moveaxis(blocks, 2, 0)
        words = array.stored(blocks).reshape(-1, math.prod(fold.sizes))
        return pack_words([Field(0, (1 << array.stored_bits) - 1)], [words])

    def excess(self, fold: Extent, array: MultiplyArray) -> np.ndarray:
        """By how much the array's sums pass the true ones, for each output channel."""
        if isinstance(array, DecodingArray):
            array = array.inner
        if isinstance(array, PlainArray):  # the same for every fold, so it is computed once
            return self._excess(self._whole, PlainArray(array.product))
        return self._excess(fold, array)

    def of_padding(self, rows: int, fill: int, fold: Extent, array: MultiplyArray) -> np.ndarray:
        """What the array makes of the kernel's last `rows` where all their values are `fill`."""
        last = self._last_rows(rows)
        totals = last._weights.astype(np.int64).sum(axis=(2, 3, 4)).ravel()
        return fill * totals + last.excess(fold, array)

    def _cut_rows(self, rows: int) -> "Weights":
        last = self._weights[:, :, self._whole.kernel_rows - rows :]
        return Weights(last, replace(self._whole, kernel_rows=rows))

    def _sum_excess(self, fold: Extent, array: MultiplyArray) -> np.ndarray:
        sums = array.excess(self.blocks(fold)).sum(axis=(2, 3, 4)).transpose(0, 2, 1, 3)
        by_group = sums.reshape(sums.shape[0] * sums.shape[1], -1)
        return by_group[: self._whole.groups, : self._whole.outputs].ravel()


def matvec_of(
    array: MultiplyArray, technology: Technology, scales: ScaleOrder | None = None, **sizes: Any
) -> MatVecSpec:
    """With the registers that the family's wires call for."""
    matvec = MatVecSpec(array=array, near_weights=False, **sizes)
    if scales:
        matvec = BlockMatVecSpec(**vars(matvec), scale_order=scales)
    word_bits = matvec.weights * array.stored_bits
    sharing = outputs_per_copy(array) * technology.slow_wires
    # Logic that works on its operands at once has no time to wait for a block RAM far away.
    near_weights = sharing > 0 and technology.rom(matvec.words, word_bits)[1].bram > 0
    return replace(
        matvec,
        sharing=sharing * (array.outputs > sharing or matvec.taps > 1 or near_weights),
        near_weights=near_weights,
        slice_bits=technology.rom_slice(matvec.words, word_bits),
    )


def weight_roms(matvec: MatVecSpec, fill: Callable[[], tuple[int, ...]]) -> list[RomPlan]:
    whole, contents = cache(fill), _describe_word(matvec)

    def cut(bits: range) -> tuple[int, ...]:
        return tuple(word >> bits.start & ((1 << len(bits)) - 1) for word in whole())

    return [
        RomPlan(
            port,
            matvec.words,
            len(bits),
            f"bits {bits[0]} to {bits[-1]} of {contents}" if matvec.slice_bits else contents,
            partial(cut, bits),
        )
        for port, bits in matvec.memories.items()
    ]


def _describe_word(matvec: MatVecSpec) -> str:
    array = matvec.array
    return (
        f"{counted(matvec.weights, 'weight')} of {counted(array.stored_bits, 'bit')} "
        f"{array.coding}, by output, kernel position and input from the lowest bits up"
    )
