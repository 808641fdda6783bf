"""How much of a layer is worked on at once."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Folding:
    """What a convolution or dense layer works on in one cycle. None lets hwgen choose.

    `inputs` and `outputs` count channels within a group, `groups` the groups (for a depthwise
    layer, its channels), `kernel_rows` and `kernel_columns` the kernel positions, and `pixels`
    neighbouring output pixels. The layer has their product of multipliers. None of them has to
    divide its dimension.

    With `digit_bits`, all weights are built into adders that take so many bits per cycle. The
    inputs and kernel positions are then those that the layer reads at once.

    With `tile`, so many pixels of a row and all kernel columns are made together, by Winograd's
    minimal filter.
    """

    inputs: int | None = None
    outputs: int | None = None
    groups: int | None = None
    kernel_rows: int | None = None
    kernel_columns: int | None = None
    pixels: int | None = None
    digit_bits: int | None = None
    tile: int | None = None
