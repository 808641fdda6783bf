"""AXI4-Stream at the edge of the core.

A frame is `lines` lines of `row` values. Each line starts a new beat, and its last beat has `tlast`
and, if lanes are left over, a shorter `tkeep`. Video also has `tuser` on a frame's first beat.
"""

from typing import Literal, Protocol

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import stream, wiring
from amaranth.lib.data import ArrayLayout, StructLayout, View
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.fifo import Fifo
from hwgen.gateware.loops import nested_loops
from hwgen.gateware.registers import named

Framing = Literal["frame", "video", "none"]
"""With "none", inputs only count beats. Outputs are then marked as with "frame"."""


class Axis(Protocol):
    """A port with the signature `axis_of`. Only video has `tuser`."""

    tdata: View | Signal
    tkeep: Signal
    tlast: Signal
    tuser: Signal
    tvalid: Signal
    tready: Signal


def axis_of(beat: ShapeLike, framing: Framing = "frame") -> wiring.Signature:
    return wiring.Signature(
        {
            "tdata": Out(beat),
            "tkeep": Out(Shape.cast(beat).width // 8),
            "tlast": Out(1),
            **({"tuser": Out(1)} if framing == "video" else {}),
            "tvalid": Out(1),
            "tready": In(1),
        }
    )


def frame_position(
    m: Module, row: int, lines: int, lanes: int, framing: Framing, step: Value
) -> tuple[Value, Value, list[Value]]:
    """Whether the next beat starts a video frame, whether it ends a line, and the lanes it uses."""
    full_beats, last_lane = divmod(row - 1, lanes)
    last_line, ends_line = nested_loops(m, [lines, full_beats + 1], step, "beat")
    used = [Const(1) if lane <= last_lane else ~ends_line for lane in range(lanes)]
    if framing != "video":
        return None, ends_line, used
    starts_frame = Signal(init=1)
    with m.If(step):
        m.d.sync += starts_frame.eq(last_line & ends_line)
    return starts_frame, ends_line, used


class AxisInput(Component):
    """Take beats of `lanes` values, `lane_bits` apart, and keep the low `bits` of each.

    Only whole frames go on. What ends early is filled up with beats of zero, and what comes after
    the end is dropped. `error` is high in the cycle after a beat with a wrong mark.

    One beat per cycle, through a FIFO of `depth`. Latency: 2 cycles, or 0 with a depth of 0.
    """

    axis: Axis  # in: frames, whole or not
    o0: stream.Interface  # out: whole frames
    error: Signal  # out

    def __init__(
        self,
        *,
        row: int,
        lanes: int,
        lane_bits: int,
        bits: int,
        depth: int,
        lines: int = 1,
        framing: Framing = "frame",
        style: str = "auto",
    ) -> None:
        self._frame, self._framing = (row, lines, lanes), framing
        self._lane_bits, self._bits = lane_bits, bits
        self._fifo = Fifo(width=lanes * bits, depth=depth, style=style) if depth else None
        super().__init__(
            {
                "axis": In(axis_of(ArrayLayout(lane_bits, lanes), framing)),
                "o0": Out(stream.Signature(ArrayLayout(bits, lanes))),
                "error": Out(1),
            }
        )

    @property
    def latency(self) -> int:
        return self._fifo.latency if self._fifo else 0

    def elaborate(self, platform: object) -> Module:
        m = Module()
        queue = self.o0
        if fifo := self._fifo:
            m.submodules.fifo, queue = fifo, fifo.i0
            wiring.connect(m, fifo.o0, wiring.flipped(self.o0))
        data = Cat(lane[: self._bits] for lane in self.axis.tdata)
        if self._framing == "none":
            pass_beats(m, self.axis, data, queue, self.error)
        else:
            pushes = named(m, queue.valid & queue.ready, "pushes")
            place = frame_position(m, *self._frame, self._framing, pushes)
            repair_frames(m, self.axis, data, queue, self.error, self._framing, place)
        return m


def pass_beats(m: Module, axis: Axis, data: Value, queue: stream.Interface, error: Signal) -> None:
    m.d.comb += [
        queue.payload.eq(data),
        queue.valid.eq(axis.tvalid),
        axis.tready.eq(queue.ready),
        error.eq(0),
    ]


def repair_frames(
    m: Module,
    axis: Axis,
    data: Value,
    queue: stream.Interface,
    error: Signal,
    framing: Framing,
    place: tuple[Value, Value, list[Value]],
) -> Value:
    """Whole frames of `data` into `queue`, whose next beat is at a `frame_position`, `place`.

    The result is high while beats are dropped.
    """
    starts_frame, ends_line, used = place
    pushes = queue.valid & queue.ready
    dropping = Signal()
    filling = Signal()
    held = Signal()
    listens = named(m, queue.ready & ~filling, "listens")
    valid = named(m, axis.tvalid | held, "has_beat")
    takes = named(m, listens & valid, "takes")
    keep, last = axis.tkeep, axis.tlast
    early: Value = Const(0)
    unwanted: Value = dropping
    if framing == "video":
        # A start that comes early waits here, so that tready need not depend on tuser.
        offered = Cat(axis.tuser, last, keep, data)
        layout = StructLayout({"start": 1, "last": 1, "keep": len(keep), "data": len(data)})
        saved = Signal(layout, reset_less=True)
        with m.If(~held):
            m.d.sync += saved.eq(offered)
        beat = named(m, Mux(held, saved, offered), "beat", layout)
        start, last, keep, data = beat.start, beat.last, beat.keep, beat.data
        early = named(m, start & ~starts_frame, "early")
        unwanted = named(m, ~start & (dropping | starts_frame), "unwanted")
        with m.If(takes):
            m.d.sync += held.eq(early)
    else:
        m.d.comb += held.eq(0)

    m.d.comb += [
        axis.tready.eq(listens & ~held),
        queue.valid.eq(filling | (valid & ~unwanted)),
        queue.payload.eq(Mux(filling | early, 0, data)),
    ]
    wanted_keep = Cat(lane.replicate(len(keep) // len(used)) for lane in used)
    wrong = early | unwanted | (last != ends_line) | (keep != wanted_keep)
    m.d.sync += error.eq(takes & wrong)
    with m.If(pushes & ends_line):
        m.d.sync += filling.eq(0)
    with m.If(takes & ~early):
        with m.If(unwanted):
            m.d.sync += dropping.eq(~last)
        with m.Else():
            m.d.sync += [filling.eq(last & ~ends_line), dropping.eq(~last & ends_line)]
    return unwanted


class AxisOutput(Component):
    """Give values extended to `lane_bits`, with the marks of their frame.

    Lanes past the end of a line are zero. One beat per cycle. Latency: 0.
    """

    i0: stream.Interface  # in: lanes of `source`
    axis: Axis  # out: marked frames

    def __init__(
        self,
        *,
        row: int,
        lanes: int,
        lane_bits: int,
        source: Shape,
        lines: int = 1,
        framing: Framing = "frame",
    ) -> None:
        self._frame, self._framing = (row, lines, lanes), framing
        self._lane_bits = lane_bits
        super().__init__(
            {
                "i0": In(stream.Signature(ArrayLayout(source, lanes))),
                "axis": Out(axis_of(ArrayLayout(lane_bits, lanes), framing)),
            }
        )

    @property
    def latency(self) -> int:
        return 0

    def elaborate(self, platform: object) -> Module:
        m = Module()
        moves = self.i0.valid & self.axis.tready
        starts_frame, ends_line, used = frame_position(m, *self._frame, self._framing, moves)
        lanes = [
            named(m, Mux(keep, value, 0), f"lane{index}", self._lane_bits)
            for index, (keep, value) in enumerate(zip(used, self.i0.payload, strict=True))
        ]
        m.d.comb += [
            self.axis.tdata.eq(Cat(lanes)),
            self.axis.tkeep.eq(Cat(keep.replicate(self._lane_bits // 8) for keep in used)),
            self.axis.tlast.eq(ends_line),
            self.axis.tvalid.eq(self.i0.valid),
            self.i0.ready.eq(self.axis.tready),
        ]
        if self._framing == "video":
            m.d.comb += self.axis.tuser.eq(starts_frame)
        return m
