"""An engine that has more than its own model needs, so that `reload` takes others."""

import math
from bisect import bisect_left
from dataclasses import replace

from hwgen.gateware.engine.spec import EngineSpec
from hwgen.gateware.engine.vector_spec import MOST_SLOTS, VECTOR_BITS, VectorSpec
from hwgen.mapping.devices.area import Area
from hwgen.mapping.engine.area import engine_area
from hwgen.mapping.fitting import overload
from hwgen.mapping.goal import Goal

_UNITS = ("depthwise", "maximum", "lookup", "ties", "state", "wraps", "seams", "splits")
_WIDTHS = {"sum_bits": 32, "multiplier_bits": 34, "count_bits": 13, "position_bits": 11}
_VECTOR_STEPS = 512
_LONGEST_SUM = 3 * 3 * 512
_USUAL_VALUES = 1 << 17
"""The activations of an engine whose memory has no limit."""

_WORDS_PER_BLOCK = 512
_MOST_WORDS = 1 << 16


def with_every_unit(spec: EngineSpec, beats: int) -> EngineSpec:
    steps = max(_VECTOR_STEPS, spec.vector.steps if spec.vector else 0)
    vector = VectorSpec(beats=beats, steps=steps, slots=MOST_SLOTS, latch_bits=VECTOR_BITS)
    widths = {key: max(bits, getattr(spec, key)) for key, bits in _WIDTHS.items()}
    return replace(spec, vector=vector, **widths, **dict.fromkeys(_UNITS, True))  # type: ignore[arg-type]


def with_room(spec: EngineSpec, goal: Goal, limits: Area) -> EngineSpec:
    """What is left goes to products of two tensors, weights of long sums and activations."""

    def fits(larger: EngineSpec) -> bool:
        return not overload(engine_area(larger, goal.technology, 0), limits)

    if not spec.paired and fits(weighing := replace(spec, weighs=True)):
        spec = weighing
    while spec.weight_rows * spec.fan_in < _LONGEST_SUM:
        larger = replace(spec, weight_rows=2 * spec.weight_rows)
        if not fits(larger):
            break
        spec = larger
    most = _MOST_WORDS if limits.bram < math.inf else _USUAL_VALUES // spec.lanes
    sizes = [replace(spec, activation_words=n) for n in range(0, most + 1, _WORDS_PER_BLOCK)]
    sizes = [one for one in sizes if one.activation_words > spec.activation_words]
    return [spec, *sizes][bisect_left(sizes, True, key=lambda one: not fits(one))]
