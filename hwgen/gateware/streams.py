"""The two ways in which values travel between components.

A *stream* joins stages. It is `amaranth.lib.stream`: a beat moves in a cycle in which `valid` and
`ready` are both high; `valid` never waits for `ready`; and once `valid` is high, it and the payload
hold until the beat has moved. No component acts on the absence of a beat, and each one delivers a
whole frame without any input from the next.

A *flow* joins the cores inside a stage, and cannot stall. `start` high in one cycle promises a beat
in `payload` exactly `LEAD` cycles later. Control therefore runs ahead of data, which gives a
memory the time to fetch the constants for that beat.

A payload is a number of lanes of one shape, lane 0 in the lowest bits: an `ArrayLayout`. Where
several inputs travel side by side, it is a `StructLayout`. A component that only moves beats, such
as a `Fifo`, takes them as plain bits. Any two ports of equal width can be connected.
"""

from collections.abc import Iterable
from typing import Protocol

from amaranth import Shape, Signal
from amaranth.hdl import ShapeLike
from amaranth.lib import stream, wiring
from amaranth.lib.data import StructLayout, View
from amaranth.lib.wiring import In, Out

LEAD = 2


class Flow(Protocol):
    """A port with the signature `flow_of`."""

    start: Signal
    payload: View | Signal


def flow_of(payload: ShapeLike) -> wiring.Signature:
    return wiring.Signature({"start": Out(1), "payload": Out(payload)})


def side_by_side(payloads: Iterable[ShapeLike]) -> StructLayout:
    """A beat of each of the inputs `i0`, `i1`..., the first lowest."""
    return StructLayout({f"i{index}": payload for index, payload in enumerate(payloads)})


def streams_in(payloads: Iterable[ShapeLike]) -> dict[str, wiring.Member]:
    return {f"i{index}": In(stream.Signature(payload)) for index, payload in enumerate(payloads)}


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
