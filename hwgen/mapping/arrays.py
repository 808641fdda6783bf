"""Which multiply array computes a block of products on a given FPGA family."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

import numpy as np
from amaranth import Shape

from hwgen.gateware.arrays import (
    CrossedArray,
    MixedArray,
    MultiplyArray,
    PackedArray,
    PairedArray,
    PairedRowsArray,
    PlainArray,
)
from hwgen.gateware.arrays.coded import DecodingArray, ShiftArray, ShiftProduct, WeightCode
from hwgen.gateware.cost import Cost
from hwgen.gateware.products import BlockProduct, DigitProduct, RowProduct
from hwgen.gateware.streams import shape_for
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.layout import ceil_div

_MIXES = 8
"""An array's inputs move from DSP blocks to logic in so many steps."""

_ROWS_PER_REGISTER = 8
"""As many rows of logic multipliers, or adders, as lie close to one register of their value."""


@dataclass(frozen=True)
class Operands:
    """The shapes of values and factors. The rest is only known if the factors are weights.

    `digits` multiplies by them in logic, and `lowered` holds one less than each of them too.
    With a `baseline`, the core subtracts from every sum that of an output whose weights are zero.
    With a `code`, memories hold the weights in that form.
    """

    source: Shape
    factor: Shape
    digits: DigitProduct | None = None
    lowered: Shape | None = None
    baseline: bool = False
    code: WeightCode | None = None

    @classmethod
    def of_weights(cls, source: Shape, weights: np.ndarray) -> "Operands":
        """For weights that are loaded later, give all that may occur."""
        low, high = int(weights.min()), int(weights.max())
        digits = DigitProduct.fitted(source, weights)
        return cls(source, shape_for(low, high), digits, shape_for(min(low, 0) - 1, high))


def whole_arrays(
    operands: Operands, inputs: int, outputs: int, technology: Technology
) -> list[MultiplyArray]:
    """Those that are all in DSP blocks, or all in logic."""
    in_blocks = _in_blocks(operands, inputs, outputs, technology.dsp_bits)
    return [*in_blocks, *_in_logic(operands, inputs, outputs)]


@lru_cache(maxsize=1 << 14)
def cheapest_array(
    operands: Operands, inputs: int, outputs: int, technology: Technology
) -> MultiplyArray:
    arrays = whole_arrays(operands, inputs, outputs, technology)
    return min(arrays, key=lambda array: array_price(array, technology))


@lru_cache(maxsize=1 << 14)
def array_price(array: MultiplyArray, technology: Technology) -> float:
    return technology.prices.of(technology.area(_cost(array)))


def mixed_arrays(
    operands: Operands, inputs: int, outputs: int, technology: Technology
) -> list[MultiplyArray]:
    """From few DSP blocks to many. Those that there are do as many products as they can."""
    shares = {inputs * step // _MIXES for step in range(1, _MIXES)} - {0}
    if inputs > _MIXES:
        shares = {share + share % 2 for share in shares}
    mixes: list[MultiplyArray] = []
    for share in sorted(shares - {inputs}):
        arrays = _in_blocks(operands, share, outputs, technology.dsp_bits)
        if not arrays:
            break
        blocks = min(arrays, key=lambda array: technology.area(array.cost()).dsp)
        rest = _in_logic(operands, inputs - share, outputs)
        mixes.append(MixedArray(blocks, min(rest, key=lambda one: array_price(one, technology))))
    return mixes


def outputs_per_copy(array: MultiplyArray) -> int:
    """How many outputs can read each copy of a value, or 0 if it never needs copies."""
    match array:
        case MixedArray():
            return outputs_per_copy(array.logic)
        case CrossedArray() | PairedRowsArray():
            rows = 2  # an adder, which lies by its product
        case PlainArray(DigitProduct() as product) if array.source.width > 1:
            rows = len(product.outline())
        case _:  # operands have registers of their own, or rows of one bit lie close together
            return 0
    return ceil_div(_ROWS_PER_REGISTER, rows)


@lru_cache(maxsize=1 << 14)
def _cost(array: MultiplyArray) -> Cost:
    return array.cost()


@lru_cache(maxsize=1 << 14)
def _in_blocks(
    operands: Operands, inputs: int, outputs: int, block_bits: tuple[int, int]
) -> tuple[MultiplyArray, ...]:
    product = BlockProduct(operands.source, operands.factor, block_bits, registered=True)
    if code := operands.code:
        binary = PlainArray(product, inputs, outputs), PairedArray(product, inputs, outputs)
        multiplies = code.mantissa_bits or code.factors  # a power of two is only a shift
        return tuple(DecodingArray(code, one) for one in binary if multiplies and one.within_limits)
    roomy = product.with_operands(operands.source, operands.lowered or operands.factor)
    arrays = (
        PlainArray(product, inputs, outputs),
        PackedArray(roomy, inputs, outputs),
        (CrossedArray if operands.baseline else PairedArray)(product, inputs, outputs),
    )
    streamed = operands.digits is None
    return tuple(
        array
        for array in arrays
        if array.within_limits and not (streamed and array.needs_preparation)
    )


@lru_cache(maxsize=1 << 14)
def _in_logic(operands: Operands, inputs: int, outputs: int) -> tuple[MultiplyArray, ...]:
    code, product = operands.code, operands.digits or RowProduct(operands.source, operands.factor)
    if code and not code.factors:
        return (ShiftArray(cast(Any, ShiftProduct(operands.source, code)), inputs, outputs),)
    array = PlainArray(product, inputs, outputs)
    if code:
        return (DecodingArray(code, array),)
    paired = PairedRowsArray(RowProduct(operands.source, operands.factor), inputs, outputs)
    return (paired, array) if operands.digits and paired.within_limits else (array,)
