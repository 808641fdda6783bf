"""A convolution that goes along each output row once for every row of its kernel.

It then needs the last input row only for the last pass, so on a small map it starts much sooner.
The sums of the passes meet in a memory, and all results of a row come in its last pass.
Those over the padding below the map are left out.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from amaranth import Shape

from hwgen.gateware.accumulator import AccumulatorSpec
from hwgen.gateware.loops import ONE_PASS, Passes
from hwgen.gateware.rom import Field, pack_words
from hwgen.gateware.serializer import SerializerSpec
from hwgen.gateware.skipped_passes import SkippedPassesSpec
from hwgen.gateware.streams import Core
from hwgen.integer.primitives import Conv
from hwgen.integer.program import Value
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.estimate import counter_area, estimate
from hwgen.mapping.plan import Choice, RomPlan
from hwgen.support.wording import counted

_MOST_ROWS = 16
"""In a taller map, the wait for a row is too small a part of the layer's time."""


def row_passes(conv: Conv, source: Value, output: Value) -> Passes:
    """Those that the layer can have."""
    rows, count = output.shape[0], conv.kernel[0]
    if (
        conv.groups > 1
        or conv.run != (1, 1)
        or conv.format
        or min(rows, count) == 1
        or rows > _MOST_ROWS
    ):
        return ONE_PASS
    read = (rows - 1) * conv.stride[0] - conv.padding[0] + np.arange(2, count) * conv.dilation[0]
    return Passes(count, rows, 0 if conv.loaded else int((read >= source.shape[0]).sum()))


def in_passes(choice: Choice, passes: Passes, busy: int, arriving: int) -> Choice:
    """With all its passes, the layer would be `busy` for so many cycles."""
    cycles = max(busy - busy // (passes.rows * passes.count) * passes.skipped, arriving)
    order = ", ".join(filter(None, [choice.order, "a pass for each kernel row"]))
    return replace(choice, cycles=cycles, order=order, passes=passes)


def row_sums(
    shape: Shape, passes: Passes, repeats: int, skipped: np.ndarray, technology: Technology
) -> tuple[list[Core], list[RomPlan]]:
    """The cores that add up the `passes`, each of which has `repeats` of the same beats.

    `skipped` is (beats, lanes): what the passes that are left out would add to each of those.
    """
    words, lanes = skipped.shape
    width, beats = lanes * shape.width, repeats * words
    sums = AccumulatorSpec(
        shape=shape,
        lanes=lanes,
        steps=passes.count,
        interleave=beats,
        passes=passes,
        style=technology.ram(beats, width)[0],
    )
    cores: list[Core] = [sums, SerializerSpec(width=width)]
    if not passes.skipped:
        return cores, []
    adding = SkippedPassesSpec(
        shape=shape, lanes=lanes, passes=passes, repeats=repeats, words=words
    )
    contents = f"the sums of padding in {counted(lanes, 'channel')}, from the lowest bits up"
    fill = partial(pack_words, [Field(0, (1 << shape.width) - 1)], [skipped])
    return [adding, *cores], [RomPlan("skipped", words, width, contents, fill)]


@estimate.register
def _skipped_passes(spec: SkippedPassesSpec, technology: Technology) -> Area:
    bits, passes = spec.shape.width, spec.passes
    counters = counter_area(passes.rows, passes.count, spec.repeats * spec.words, spec.words)
    return Area(2 * bits + technology.adder_cells, bits) * spec.lanes + counters
