"""A convolution that goes along each output row once for every row of its kernel.

It then needs the last input row only for the last pass, so on a small map it starts much sooner.
The sums of the passes meet in a memory, and all results of a row come in its last pass.
"""

from dataclasses import replace

from amaranth import Shape

from hwgen.gateware.accumulator import AccumulatorSpec
from hwgen.gateware.serializer import SerializerSpec
from hwgen.gateware.streams import Core
from hwgen.integer.primitives import Conv
from hwgen.integer.program import Value
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.plan import Choice

_MOST_ROWS = 16
"""In a taller map, the wait for a row is too small a part of the layer's time."""


def row_passes(conv: Conv, output: Value) -> int:
    """How many passes the layer can have, or 1."""
    is_plain = conv.groups == 1 and conv.run == (1, 1) and not conv.format
    return conv.kernel[0] if is_plain and 1 < output.shape[0] <= _MOST_ROWS else 1


def in_passes(choice: Choice, passes: int) -> Choice:
    order = ", ".join(filter(None, [choice.order, "a pass for each kernel row"]))
    return replace(choice, order=order, passes=passes)


def row_sums(
    shape: Shape, lanes: int, passes: int, beats: int, technology: Technology
) -> list[Core]:
    """The cores that add up the `passes`, each of so many `beats`."""
    if passes == 1:
        return []
    style, _ = technology.ram(beats, lanes * shape.width)
    return [
        AccumulatorSpec(shape=shape, lanes=lanes, steps=passes, interleave=beats, style=style),
        SerializerSpec(width=lanes * shape.width),
    ]
