"""The loops of one instruction."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.data import View
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.engine.spec import LOOPS, EngineSpec


class Walker(Component):
    """Step through five nested loops, and give the address of the activations at each step.

    The first step is on offer in the cycle after `start`. It rests for `pause` cycles after each
    window. `walk` must hold until the last step.
    """

    walk: View  # in
    start: Signal  # in
    advance: Signal  # in: take the step on offer, if there is one
    stepping: Signal  # out: a step is taken in this cycle
    address: Signal  # out: in slices
    on_map: Signal  # out: the step reads the map, and not its padding
    ends_window: Signal  # out
    ends: Signal  # out: the last step of all

    def __init__(self, spec: EngineSpec) -> None:
        self._spec = spec
        flags = dict.fromkeys(("stepping", "on_map", "ends_window", "ends"), Out(1))
        address = Out(spec.address_bits + spec.slice_bits)
        super().__init__(
            {"walk": In(spec.walk), "start": In(1), "advance": In(1), "address": address, **flags}
        )

    def elaborate(self, platform: object) -> Module:
        m, spec, walk = Module(), self._spec, self.walk
        # Counts are stored less 2, so the sign of what is left marks a loop's last turn.
        left = {
            loop: Signal(walk[f"{loop}_count"].shape(), name=f"{loop}_left", reset_less=True)
            for loop in LOOPS
        }
        top, y, edge, x = (
            Signal(spec.position_bits, name=name, reset_less=True)
            for name in ("window_top", "y", "window_edge", "x")
        )
        running = Signal()
        resting = Signal()
        rest = Signal(spec.beat_bits, reset_less=True)
        m.d.comb += [
            self.stepping.eq(running & ~resting & self.advance),
            # Positions before the map wrap around to large numbers.
            self.on_map.eq((y < walk.y_size) & (x < walk.x_size)),
            self.ends_window.eq(Cat(left[loop][-1] for loop in LOOPS[2:]).all()),
            self.ends.eq(Cat(count[-1] for count in left.values()).all()),
        ]
        down, across = top + walk.y_stride, edge + walk.x_stride
        moves = {
            "row": [top.eq(down), y.eq(down), edge.eq(walk.x_start), x.eq(walk.x_start)],
            "column": [y.eq(top), edge.eq(across), x.eq(across)],
            "kernel_row": [y.eq(y + walk.y_dilation), x.eq(edge)],
            "kernel_column": [x.eq(x + walk.x_dilation)],
            "channel": [],
        }
        step = Signal.like(self.address)
        linear = Signal.like(self.address, name="linear", reset_less=True)
        m.d.comb += self.address.eq(linear)
        if spec.seams:
            with m.If(y >= walk.seam):
                m.d.comb += self.address.eq(linear + walk.jump)
        for loop in LOOPS:  # the innermost loop that goes on has the last word
            with m.If(~left[loop][-1]):
                m.d.comb += step.eq(walk[f"{loop}_step"])

        with m.If(self.stepping):
            m.d.sync += linear.eq(linear + step)
            for level, loop in enumerate(LOOPS):
                again = Mux(left[loop][-1], walk[f"{loop}_count"], left[loop] - 1)
                with m.If(Cat(left[inner][-1] for inner in LOOPS[level + 1 :]).all()):
                    m.d.sync += left[loop].eq(again)
            for loop in reversed(LOOPS):
                with (m.If if loop == LOOPS[-1] else m.Elif)(~left[loop][-1]):
                    m.d.sync += moves[loop]
            with m.If(self.ends):
                m.d.sync += running.eq(0)
            with m.Elif(self.ends_window):
                m.d.sync += [resting.eq(walk.pause != 0), rest.eq(walk.pause)]
        with m.If(resting):
            m.d.sync += [rest.eq(rest - 1), resting.eq(rest != 1)]
        with m.If(self.start):
            m.d.sync += [running.eq(1), linear.eq(walk.source)]
            m.d.sync += [left[loop].eq(walk[f"{loop}_count"]) for loop in LOOPS]
            m.d.sync += [position.eq(walk.y_start) for position in (top, y)]
            m.d.sync += [position.eq(walk.x_start) for position in (edge, x)]
        return m
