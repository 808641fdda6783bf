"""AXI4-Stream at the edge of the core."""

from typing import Any

from amaranth import Cat, Module, Mux, Shape
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hwgen.gateware.fifo import Fifo
from hwgen.gateware.loops import nested_loops
from hwgen.gateware.registers import named
from hwgen.gateware.streams import split_lanes, stream_of


def axis_of(width: int) -> wiring.Signature:
    return wiring.Signature(
        {
            "tdata": Out(width),
            "tkeep": Out(width // 8),
            "tlast": Out(1),
            "tvalid": Out(1),
            "tready": In(1),
        }
    )


class AxisInput(wiring.Component):
    """Take beats of `lanes` values, `lane_bits` apart, and keep the low `bits` of each.

    One beat per cycle, through a FIFO of `depth`. Latency: 2 cycles.
    """

    axis: Any
    o0: Any

    def __init__(
        self, *, lanes: int, lane_bits: int, bits: int, depth: int, style: str = "auto"
    ) -> None:
        self._lane_bits, self._bits = lane_bits, bits
        self._fifo = Fifo(width=lanes * bits, depth=depth, style=style)
        super().__init__(
            {"axis": In(axis_of(lanes * lane_bits)), "o0": Out(stream_of(lanes * bits))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.fifo = fifo = self._fifo
        lanes = split_lanes(self.axis.tdata, Shape(self._lane_bits))
        m.d.comb += [
            fifo.i0.payload.eq(Cat(lane[: self._bits] for lane in lanes)),
            fifo.i0.valid.eq(self.axis.tvalid),
            self.axis.tready.eq(fifo.i0.ready),
        ]
        wiring.connect(m, fifo.o0, wiring.flipped(self.o0))
        return m


class AxisOutput(wiring.Component):
    """Give frames of `size` values, each extended to `lane_bits`, with `tlast` and `tkeep`.

    Lanes past the end of the frame are zero. One beat per cycle. Latency: 0.
    """

    i0: Any
    axis: Any

    def __init__(self, *, size: int, lanes: int, lane_bits: int, source: Shape) -> None:
        self._size, self._lane_bits, self._source = size, lane_bits, source
        super().__init__(
            {"i0": In(stream_of(lanes * source.width)), "axis": Out(axis_of(lanes * lane_bits))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        values = split_lanes(self.i0.payload, self._source)
        full_beats, last_lane = divmod(self._size - 1, len(values))
        (last,) = nested_loops(m, [full_beats + 1], self.i0.valid & self.axis.tready, "beat")
        used = [(index <= last_lane) | ~last for index in range(len(values))]
        lanes = [
            named(m, Mux(keep, value, 0), f"lane{index}", self._lane_bits)
            for index, (keep, value) in enumerate(zip(used, values, strict=True))
        ]
        m.d.comb += [
            self.axis.tdata.eq(Cat(lanes)),
            self.axis.tkeep.eq(Cat(keep.replicate(self._lane_bits // 8) for keep in used)),
            self.axis.tlast.eq(last),
            self.axis.tvalid.eq(self.i0.valid),
            self.i0.ready.eq(self.axis.tready),
        ]
        return m
