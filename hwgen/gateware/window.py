"""Line buffers, and the sliding window that reads them."""

from dataclasses import dataclass

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value, signed
from amaranth.hdl import ShapeLike, ValueLike
from amaranth.lib import stream
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import Out

from hwgen.gateware.comparisons import at_least
from hwgen.gateware.component import FlowHead
from hwgen.gateware.loops import nested_loops
from hwgen.gateware.memory import buffer_memory
from hwgen.gateware.registers import delayed, extended, named, register
from hwgen.gateware.rom import Rom, RomPort
from hwgen.gateware.scan import Bound, Coordinate, Scan, demand
from hwgen.gateware.streams import LEAD, shape_for

ARRIVAL_TO_READ = 2
"""Cycles from a beat's arrival to the first read that can use it."""

READ_TO_ROOM = 2
"""Cycles from a read to the first arrival that can use the room that it freed."""


def ring_depth(beats: int) -> int:
    """The least `depth` of a window that holds so many beats."""
    return 1 << max(1, (beats - 1).bit_length())


@dataclass(frozen=True, kw_only=True)
class WindowSpec:
    """Output lanes are (taps, lanes) of `result`, with `fill` where a tap reads padding.

    Without a `fill`, the port of that name gives it.
    `depth` is a power of two of beats, and must hold all that the scan keeps at one time.
    An input beat is `parts` sets of `lanes`, such as neighbouring pixels. If there are several,
    `part_of` says which one each tap reads.
    """

    scan: Scan
    source: Shape
    result: Shape
    lanes: int
    fill: int | None = 0
    depth: int
    style: str = "auto"
    parts: int = 1
    part_of: tuple[int, ...] = ()

    latency = 1

    def build(self) -> "Window":
        return Window(self)


class Window(FlowHead):
    """Keep the newest beats of a stream in a ring, and read them in the order of a `Scan`.

    That covers the windows of convolution and pooling, reading a window again for every fold of
    outputs, and any reshuffle of whole beats. Each tap has a ring for its part of the beats.

    Makes one read per cycle while `permit` is high and the beats have arrived, also across row and
    frame ends, and says so on `fire`. `o.start` follows one cycle later. `i0.ready` is a register.
    So is `arrived`, which is high when the next read waits only for `permit`.
    """

    i0: stream.Interface  # in: frames of `scan.beats`
    arrived: Signal  # out
    fill: Rom  # the value of padding, if that is loaded

    def __init__(self, spec: WindowSpec) -> None:
        if spec.depth < 2 or spec.depth & (spec.depth - 1):
            raise ValueError(f"depth must be a power of two from 2 up, not {spec.depth}")
        self._spec = spec
        self._demand = demand(spec.scan)
        # Beats are numbered through all frames, with enough bits to compare any two that can meet.
        self._bits = (spec.depth + 2 * self._demand.leap).bit_length() + 1
        taps = ArrayLayout(spec.result, spec.scan.taps * spec.lanes)
        fill = {"fill": Out(RomPort(words=1, shape=spec.result))} if spec.fill is None else {}
        source = ArrayLayout(spec.source, spec.parts * spec.lanes)
        super().__init__([source], taps, arrived=Out(1), **fill)

    def elaborate(self, platform: object) -> Module:
        m, scan = Module(), self._spec.scan
        advance = Signal()

        def staged(value: Value, name: str, shape: ShapeLike = None) -> Signal:
            return register(m, value, name, shape=shape, enable=advance)

        # Reads pass three stages: padding is found, then the beat to wait for, then they wait.
        filled = Signal(3)
        with m.If(advance):
            m.d.sync += filled.eq(Cat(1, filled))
        last = nested_loops(m, scan.counts, advance, skipped=scan.skipped)
        origin = Signal(self._bits)
        self._follow(m, scan.address, last, advance, origin, scan.beats)
        starts_frame = Signal(init=1)
        starts_block = Signal(init=1)
        with m.If(advance):
            m.d.sync += [
                starts_frame.eq(Cat(last).all()),
                starts_block.eq(Cat(last[self._demand.release_loops :]).all()),
            ]

        origin_1 = staged(origin, "origin_1")
        inside_1 = staged(self._inside(m, last, advance), "inside_1")
        starts_frame_1 = staged(starts_frame, "starts_frame_1")

        reach: ValueLike = 0
        for tap in sorted(range(scan.taps), key=scan.address.starts.__getitem__):
            reach = Mux(inside_1[tap], scan.address.starts[tap], reach)
        origin_2, inside_2 = staged(origin_1, "origin_2"), staged(inside_1, "inside_2")
        needed_2 = staged(origin_1 + named(m, reach, "reach"), "needed_2", self._bits)
        waits_2 = staged(inside_1.any() | starts_frame_1, "waits_2")
        starts_block_2 = staged(staged(starts_block, "starts_block_1"), "starts_block_2")

        origin_3, inside_3 = staged(origin_2, "origin_3"), staged(inside_2, "inside_3")
        needed_3 = staged(needed_2, "needed_3")

        kept_from, releases = origin_2, starts_block_2
        if self._demand.trails:
            kept_from, releases = needed_2, waits_2
        written = self._accept(m, kept_from, advance & filled[1] & releases)
        arrived = self.arrived
        m.d.comb += [self.fire.eq(arrived & self.permit), advance.eq(self.fire | ~filled[2])]
        # Each is negative once the beat that its read needs has been written.
        missing_2 = named(m, needed_2 - written, "missing_2", signed(self._bits))
        missing_3 = named(m, needed_3 - written, "missing_3", signed(self._bits))
        with m.If(advance):
            m.d.sync += arrived.eq(filled[1] & (~waits_2 | missing_2[-1]))
        with m.Else():
            m.d.sync += arrived.eq(arrived | missing_3[-1])

        self._read(m, written, origin_3, inside_3)
        return m

    def _follow(
        self,
        m: Module,
        coordinate: Coordinate,
        last: list[Value],
        advance: Signal,
        position: Signal,
        per_frame: int = 0,
    ) -> None:
        """Keep `position` at the coordinate's sum, with one adder."""
        counts, skipped = self._spec.scan.counts, self._spec.scan.skipped
        changes, rewind = coordinate.steps(counts)
        rewind += skipped and skipped * coordinate.strides[1]
        wrap = (1 << len(position)) - 1
        change: ValueLike = (rewind + per_frame) & wrap
        for level, count in enumerate(counts):
            if count > 1:
                change = Mux(last[level], change, changes[level] & wrap)
        with m.If(advance):
            m.d.sync += position.eq(position + change)

    def _inside(self, m: Module, last: list[Value], advance: Signal) -> Value:
        """A bit per tap that is high unless it reads padding."""
        scan = self._spec.scan
        checks: list[list[Value]] = [[] for _ in range(scan.taps)]
        for index, bound in enumerate(scan.bounds):
            low, high = bound.extent(scan.counts)
            position = Signal(shape_for(low, high), name=f"position{index}")
            self._follow(m, bound, last, advance, position)
            within = {
                start: named(m, _within(bound, position, start, low, high), f"within{index}")
                for start in sorted(set(bound.starts))
            }
            for tap_checks, start in zip(checks, bound.starts, strict=True):
                tap_checks.append(within[start])
        return Cat(Cat(tap_checks).all() for tap_checks in checks)

    def _accept(self, m: Module, origin: Signal, release: Value) -> Signal:
        """Take beats up to a ring's depth past the oldest one that is kept, and count them."""
        first_limit = (int(self._demand.kept[0]) + self._spec.depth) % (1 << self._bits)
        room = self._spec.depth if self._demand.trails else first_limit
        written = Signal(self._bits)
        limit = Signal(self._bits, init=first_limit)
        with m.If(release):
            m.d.sync += limit.eq(origin + room)
        following = Signal(self._bits, init=1)
        with m.If(self.i0.valid & self.i0.ready):
            m.d.sync += [written.eq(following), following.eq(following + 1)]
            m.d.sync += self.i0.ready.eq(following != limit)
        with m.Else():
            m.d.sync += self.i0.ready.eq(written != limit)
        return written

    def _read(self, m: Module, written: Signal, origin: Signal, inside: Signal) -> None:
        spec = self._spec
        m.d.sync += self.o.start.eq(self.fire)
        inside = delayed(m, inside, LEAD, "inside_read")
        lanes, beat = [], ArrayLayout(spec.source, spec.lanes)
        fill = self.fill.data if spec.fill is None else Const(spec.fill, spec.result)
        # No read comes soon enough to miss a late write, so a beat has a cycle to reach the rings.
        arriving = register(m, Value.cast(self.i0.payload), "arriving")
        place = register(m, written[: spec.depth.bit_length() - 1], "place")
        storing = register(m, self.i0.valid & self.i0.ready, "storing")
        for tap, start in enumerate(spec.scan.address.starts):
            ring = buffer_memory(width=beat.size, words=spec.depth, style=spec.style)
            m.submodules[f"ring{tap}"] = ring
            write, read = ring.write_port(), ring.read_port()
            low = spec.part_of[tap] * beat.size if spec.part_of else 0
            address = origin[: len(read.addr)] + start % spec.depth
            m.d.comb += [
                write.addr.eq(place),
                write.data.eq(arriving[low : low + beat.size]),
                write.en.eq(storing),
                read.addr.eq(register(m, address, f"address{tap}", shape=len(read.addr))),
            ]
            values = Cat(extended(m, beat(read.data), spec.result, f"stored{tap}"))
            padding = Cat([fill] * spec.lanes)
            lanes.append(register(m, Mux(inside[tap], values, padding), f"tap{tap}"))
        m.d.comb += self.o.payload.eq(Cat(lanes))


def _within(bound: Bound, position: Signal, start: int, low: int, high: int) -> Value:
    """Only the comparisons that can fail."""
    checks = []
    if low + start < 0:
        checks.append(at_least(position, -start))
    if high + start >= bound.limit:
        checks.append(~at_least(position, bound.limit - start))
    return Cat(checks).all()
