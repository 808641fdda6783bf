"""The cores around the multipliers of a Winograd tile."""

import numpy as np
from amaranth import signed, unsigned

from hwgen.gateware.layer import Yield
from hwgen.gateware.rom import Field
from hwgen.gateware.tiles import TransformSpec, UntileSpec
from tests.gateware.case import beats, direct, draw, layer_case

NETWORK = (((0, 4), (2, -1)), ((1, 1),), ((2, 2), (1, 1))), (((0, 1), (1, -2)), ((2, 8),))
MATRIX = np.array([[4, -2, -1], [0, 8, 16]])


def transform(source, result_bits, **options):
    spec = TransformSpec(source=source, rows=2, places=3, channels=2, network=NETWORK, **options)

    def frame(rng):
        values = draw(rng, source, (5, 2, 3, 2))
        return {"i0": beats(values, source.width)}, {"o0": beats(MATRIX @ values, result_bits)}

    return layer_case(direct(12 * source.width), spec, delay=2, frame=frame, interval=5)


def untile(scale, shift, *, delay, lanes, channels, used, pixels, last_pixels):
    """Two tiles to a row, of `channels` beats, the baseline among them, in one fold."""
    size, bits = channels * pixels, 9
    offsets = np.random.default_rng(2).integers(-500, 500, (size, lanes))
    spec = UntileSpec(
        source=signed(bits + shift),
        lanes=lanes,
        beats=channels,
        used_beats=used,
        pixels=pixels,
        tiles=2,
        last_pixels=last_pixels,
        offset=Field(-500, 499),
        shift=shift,
        thirds=scale < 0,
        lag=0,
    )

    def frame(rng):
        results = draw(rng, signed(bits), (2, size, lanes))
        sums = results.reshape(2, channels, pixels, lanes).swapaxes(1, 2)
        by_pixel = sums[:, :, 1 : 1 + used] - sums[:, :, :1]
        wanted = by_pixel.reshape(-1, lanes)[: (pixels + last_pixels) * used]
        given = (scale * results - offsets).reshape(-1, lanes)
        return {"i0": beats(given, bits + shift)}, {"o0": beats(wanted, bits)}

    return layer_case(
        direct(lanes * (bits + shift)),
        spec,
        delay=delay,
        wait=size - 1,
        yields=Yield(folds=2, steps=size, beats=pixels * used, last_beats=last_pixels * used),
        depth=4 * size + delay,
        frame=frame,
        interval=2 * size,
        roms={"offsets": beats(offsets, 10)},
    )


CASES = {
    "transform_whole": transform(unsigned(5), 11),
    "transform_wrapping": transform(signed(9), 9, most_bits=9),
    "untile_thirds": untile(-24, 3, delay=8, lanes=2, channels=4, used=2, pixels=4, last_pixels=1),
    "untile_tight": untile(2, 1, delay=5, lanes=1, channels=2, used=1, pixels=2, last_pixels=2),
}
