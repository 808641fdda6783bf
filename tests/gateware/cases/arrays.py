"""Every multiply array, against NumPy's products."""

import numpy as np
from amaranth import signed, unsigned

from hwgen.gateware.arrays import (
    CrossedArray,
    MixedArray,
    PackedArray,
    PairedArray,
    PairedRowsArray,
    PlainArray,
)
from hwgen.gateware.layer import Yield
from hwgen.gateware.matvec import MatVecSpec
from hwgen.gateware.products import BlockProduct, DigitProduct, RowProduct
from hwgen.mapping.serial import SerialMatrix
from tests.gateware.case import beats, direct, draw, layer_case


def weights_of(kind, *size):
    """`kind` is an Amaranth shape, or a list of the values that occur."""
    rng = np.random.default_rng(1)
    return rng.choice(kind, size) if isinstance(kind, list) else draw(rng, kind, size)


def matvec(array, kind, *, delay, words=5, groups=1, taps=1, sum_bits=20, **options):
    weights, source = weights_of(kind, words, groups, array.outputs, array.inputs), array.source
    assert array.within_limits

    def frame(rng):
        values = draw(rng, source, (words, taps, groups, array.inputs // taps))
        by_group = values.swapaxes(1, 2).reshape(words, groups, -1)
        sums = np.einsum("wgi,wgoi->wgo", by_group, weights) + array.excess(weights)
        if type(array) is CrossedArray:
            sums += (by_group[..., :-1:2] * by_group[..., 1::2]).sum(axis=-1, keepdims=True)
        return {"i0": beats(values, source.width)}, {"o0": beats(sums, sum_bits)}

    spec = MatVecSpec(
        array=array, taps=taps, groups=groups, words=words, sum_bits=sum_bits, **options
    )
    stored = beats(array.stored(weights), array.stored_bits) if spec.memories else []
    return layer_case(
        direct(groups * array.inputs * source.width),
        spec,
        delay=delay,
        frame=frame,
        interval=words,
        roms={
            port: [word % 2**bits.stop >> bits.start for word in stored]
            for port, bits in spec.memories.items()
        },
    )


def in_blocks(kind, source, constant, inputs=3, outputs=2, block_bits=(18, 18)):
    return kind(BlockProduct(source, constant, block_bits, registered=True), inputs, outputs)


def in_logic(source, kind, inputs=3, outputs=2):
    return PlainArray(DigitProduct.fitted(source, weights_of(kind, 999)), inputs, outputs)


def blocks(kind, source, constant, *sizes, **options):
    return matvec(in_blocks(kind, source, constant, *sizes), constant, **options)


def digits(source, kind, *sizes, **options):
    return matvec(in_logic(source, kind, *sizes), kind, **options)


def paired_rows(source, constant, *sizes, **options):
    array = PairedRowsArray(RowProduct(source, constant), *sizes)
    return matvec(array, constant, sum_bits=24, **options)


def packed(source, bits, *sizes, **options):
    weights = list(range(1 - 2 ** (bits - 1), 2 ** (bits - 1)))
    return matvec(in_blocks(PackedArray, source, signed(bits), *sizes), weights, **options)


def mixed(kind, first, second, **options):
    array = MixedArray(in_blocks(kind, INT8, INT8, first), in_logic(INT8, INT8, second))
    return matvec(array, INT8, **options)


def serial(source, kind, digit_bits, *, delay, pace, steps=2, lanes=3, outputs=4, sum_bits=20):
    """The first outputs are always zero, never positive, and an input as it is."""
    matrix = weights_of(kind, steps * lanes, outputs + 3)
    matrix[:, 0], matrix[:, 1], matrix[:, 2] = 0, -abs(matrix[:, 1]), np.arange(len(matrix)) == 0
    whole = SerialMatrix(matrix, source)
    spec = whole.array(np.arange(len(matrix)).reshape(steps, lanes), digit_bits, sum_bits)
    assert spec.pace == pace

    def frame(rng):
        values = draw(rng, source, (4, len(matrix)))
        values[1] = np.where(matrix[:, 1] < 0, values.max(), 0)
        sums = values @ matrix + whole.excess
        return {"i0": beats(values.reshape(-1, lanes), source.width)}, {"o0": beats(sums, sum_bits)}

    return layer_case(
        direct(lanes * source.width),
        spec,
        delay=delay,
        wait=(steps - 1) * pace,
        yields=Yield(steps=steps),
        pace=pace,
        frame=frame,
        interval=4 * steps * pace,
    )


INT8 = signed(8)
DEPTHWISE = {"groups": 3, "taps": 3}

CASES = {
    "blocks_dense": blocks(PlainArray, INT8, INT8, delay=4),
    "blocks_depthwise": blocks(PlainArray, unsigned(8), signed(7), 3, 1, delay=4, **DEPTHWISE),
    "blocks_grouped": blocks(
        PlainArray, signed(5), unsigned(4), 4, delay=4, groups=2, taps=2, words=4
    ),
    "blocks_single": blocks(PlainArray, INT8, INT8, 1, 1, delay=2, words=1),
    "blocks_wide": blocks(PlainArray, signed(21), unsigned(18), 2, 1, delay=5, sum_bits=42),
    "blocks_oblong": blocks(PlainArray, INT8, signed(25), 1, 1, (25, 18), delay=2, sum_bits=33),
    "blocks_wrapping": blocks(PlainArray, unsigned(8), INT8, delay=4, sum_bits=11),
    "paired_even": blocks(PairedArray, INT8, INT8, 4, 3, delay=4),
    "paired_odd": blocks(PairedArray, unsigned(8), INT8, 5, delay=5),
    "paired_unsigned": blocks(PairedArray, unsigned(3), unsigned(5), 2, delay=3, sum_bits=7),
    "paired_widest": blocks(PairedArray, signed(17), signed(17), 2, delay=3, sum_bits=38),
    "paired_copies": blocks(PairedArray, INT8, INT8, 2, 3, delay=4, sharing=2, groups=2, taps=2),
    "paired_rows_odd_bits": paired_rows(INT8, INT8, 6, 2, delay=6),
    "paired_rows_even_bits": paired_rows(unsigned(7), signed(5), 2, 3, delay=5, sharing=2),
    "crossed_odd": blocks(CrossedArray, signed(12), signed(11), 3, 1, delay=3, sum_bits=26),
    "packed_narrow": packed(unsigned(4), 4, delay=5),
    "packed_oblong": packed(INT8, 8, 2, 4, (25, 18), delay=4),
    "mixed_late_blocks": mixed(PairedArray, 4, 1, delay=5),
    "mixed_late_logic": mixed(PlainArray, 1, 3, delay=5),
    "digits_dense": digits(INT8, INT8, delay=4),
    "digits_depthwise": digits(unsigned(5), signed(4), 3, 1, delay=3, **DEPTHWISE),
    "digits_xnor": digits(unsigned(1), [-1, 1], 7, delay=3),
    "digits_ternary": digits(signed(3), [-1, 0, 1], 1, delay=1),
    "digits_empty_position": digits(signed(4), [-16, 0, 1, 17, 32], delay=3),
    "digits_shared_values": digits(INT8, INT8, 2, 3, groups=2, delay=4, sharing=2),
    "digits_near_weights": digits(INT8, INT8, 2, 3, delay=4, sharing=3, near_weights=True),
    "digits_sliced_weights": digits(INT8, INT8, 2, 3, groups=2, delay=5, slice_bits=36),
    "digits_shared_and_sliced": digits(
        INT8, INT8, 2, 3, groups=2, delay=5, sharing=2, slice_bits=36
    ),
    "digits_no_memory": digits(signed(4), [-2], delay=2),
    "digits_all_zero": digits(signed(4), [0], delay=2),
    "serial_bits": serial(INT8, INT8, 1, delay=31, pace=9),
    "serial_one_beat": serial(unsigned(4), signed(4), 1, delay=21, pace=10, steps=1),
    "serial_full_rate": serial(INT8, INT8, 2, delay=18, pace=2, steps=9, lanes=1),
    "serial_three": serial(unsigned(8), signed(6), 3, delay=13, pace=3, sum_bits=9),
    "serial_chains": serial(INT8, INT8, 6, delay=12, pace=2, steps=3),
    "serial_wider_than_values": serial(unsigned(1), [-1, 1], 4, delay=9, pace=1, lanes=5),
}
