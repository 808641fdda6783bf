"""AXI4-Stream at the edge of an engine, whose instructions say where a frame ends.

A beat crosses in limbs, which are no wider than the engine's values. Only video has its size
built in, as its marks count lines.
"""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import In, Out

from hwgen.gateware.axis import Axis, axis_of, frame_position, pass_beats, repair_frames
from hwgen.gateware.component import Component
from hwgen.gateware.engine.spec import PortSpec
from hwgen.gateware.registers import named


class _Port(Component):
    axis: Axis
    limbs: stream.Interface
    ends: Signal  # in: the limb on offer is the frame's last

    def __init__(self, port: PortSpec, value_bits: int, *, inward: bool) -> None:
        self._port, self._limb_bits = port, min(port.lane_bits, value_bits)
        self._per_lane = port.lane_bits // self._limb_bits
        outer, inner = (In, Out) if inward else (Out, In)
        super().__init__(
            {
                "axis": outer(axis_of(port.lanes * port.lane_bits, port.framing)),
                "limbs": inner(stream.Signature(self._limb_bits)),
                "ends": In(1),
                **({"error": Out(1)} if inward else {}),
            }
        )

    def _position(self, m: Module) -> tuple[Value, Value, Value, Value]:
        """Whether the limb on offer is in a frame's first beat, ends a line and ends a beat, and
        its number in the beat."""
        port, count = self._port, self._port.lanes * self._per_lane
        moves = named(m, self.limbs.valid & self.limbs.ready, "moves")
        starts_frame, ends_line = Const(0), self.ends
        if port.framing == "video":
            row = port.line * self._per_lane
            first, ends_line, _ = frame_position(m, row, port.lines, 1, port.framing, moves)
        number = Signal(range(count))
        ends_beat = named(m, ends_line | (number == count - 1), "ends_beat")
        if count > 1:
            with m.If(moves):
                m.d.sync += number.eq(Mux(ends_beat, 0, number + 1))
        if port.framing == "video":
            began = Signal()
            with m.If(moves):
                m.d.sync += began.eq((first | began) & ~ends_beat)
            starts_frame = named(m, first | began, "starts_frame")
        return starts_frame, ends_line, ends_beat, number

    def _used(self, number: Value) -> list[Value]:
        """The lanes of a beat that ends with this limb."""
        later = range(1, self._port.lanes)
        return [Const(1), *(number >= lane * self._per_lane for lane in later)]


class Inlet(_Port):
    """Give the limbs of each beat, the lowest first.

    Only whole frames go on. What ends early is filled up with zeros, and what comes after the end
    is dropped. `error` is high in the cycle after a beat with a wrong mark.
    """

    error: Signal  # out

    def __init__(self, *, port: PortSpec, value_bits: int) -> None:
        super().__init__(port, value_bits, inward=True)

    def elaborate(self, platform: object) -> Module:
        m, axis, framing = Module(), self.axis, self._port.framing
        starts_frame, ends_line, ends_beat, number = self._position(m)
        beats = stream.Signature(len(Value.cast(axis.tdata))).create(path=("beats",))
        drops: Value = Const(0)
        if framing == "none":
            pass_beats(m, axis, axis.tdata, beats, self.error)
        else:
            place = starts_frame, ends_line, self._used(number)
            drops = repair_frames(m, axis, axis.tdata, beats, self.error, framing, place)
            drops &= axis.tvalid if framing == "video" else 1
        m.d.comb += [
            self.limbs.payload.eq(beats.payload.word_select(number, self._limb_bits)),
            self.limbs.valid.eq(beats.valid),
            beats.ready.eq((self.limbs.ready & ends_beat) | (drops & ~beats.valid)),
        ]
        return m


class Outlet(_Port):
    """Gather limbs into beats, with the marks of their frame. Unused lanes are zero."""

    def __init__(self, *, port: PortSpec, value_bits: int) -> None:
        super().__init__(port, value_bits, inward=False)

    def elaborate(self, platform: object) -> Module:
        m, axis, port = Module(), self.axis, self._port
        starts_frame, ends_line, ends_beat, number = self._position(m)
        count = port.lanes * self._per_lane
        earlier = Signal(ArrayLayout(self._limb_bits, count - 1), reset_less=True)
        limbs = []
        for index in range(count):
            own = self.limbs.payload if count == 1 else Mux(number == index, self.limbs.payload, 0)
            if index < count - 1:
                with m.If(number == index):
                    m.d.sync += earlier[index].eq(self.limbs.payload)
                own = Mux(number > index, earlier[index], own)
            limbs.append(named(m, own, f"limb{index}"))
        m.d.comb += [
            axis.tdata.eq(Cat(limbs)),
            axis.tkeep.eq(Cat(lane.replicate(port.lane_bits // 8) for lane in self._used(number))),
            axis.tlast.eq(ends_line),
            axis.tvalid.eq(self.limbs.valid & ends_beat),
            self.limbs.ready.eq(axis.tready | ~ends_beat),
        ]
        if port.framing == "video":
            m.d.comb += axis.tuser.eq(starts_frame)
        return m
