"""The two ways in which values travel between components.

A *stream* joins stages. It is `amaranth.lib.stream`: a beat moves in a cycle in which `valid` and
`ready` are both high; `valid` never waits for `ready`; and once `valid` is high, it and the payload
hold until the beat has moved. No component acts on the absence of a beat, and each one delivers a
whole frame without any input from the next.

A *flow* joins the cores inside a stage, and cannot stall. `start` high in one cycle promises a beat
in `payload` exactly `LEAD` cycles later. Control therefore runs ahead of data, which gives a
memory the time to fetch the constants for that beat.

A payload is a number of lanes of one shape, lane 0 in the lowest bits.
"""

from typing import Any, Protocol

from amaranth import Shape, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import Out

LEAD = 2


def stream_of(width: int) -> wiring.Signature:
    return stream.Signature(width)


def flow_of(width: int) -> wiring.Signature:
    return wiring.Signature({"start": Out(1), "payload": Out(width)})


def split_lanes(payload: Any, shape: Shape) -> list[Value]:
    fields = [payload[low : low + shape.width] for low in range(0, len(payload), shape.width)]
    return [field.as_signed() for field in fields] if shape.signed else fields


def shape_for(low: int, high: int) -> Shape:
    """The narrowest shape of at least one bit that holds `low` to `high`."""
    if low >= 0:
        return Shape(max(1, int(high).bit_length()))
    return Shape(1 + int(max(~low, high)).bit_length(), signed=True)


def limits(shape: Shape) -> tuple[int, int]:
    low = -(1 << (shape.width - 1)) if shape.signed else 0
    return low, low + (1 << shape.width) - 1


class Core(Protocol):
    """The parameters of a component with a flow `i` in and a flow `o` out.

    `latency` is the number of cycles from a beat's `i.start` to the `o.start` that it causes.
    """

    @property
    def latency(self) -> int: ...

    def build(self) -> wiring.Component: ...
