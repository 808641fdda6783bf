"""The sum, the maximum or the largest few values of each lane over several beats."""

from dataclasses import dataclass

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib.data import ArrayLayout
from amaranth.lib.memory import Memory

from hwgen.gateware.component import FlowCore
from hwgen.gateware.loops import Passes, nested_loops, varying_loops, wrapping_counter
from hwgen.gateware.memory import buffer_memory
from hwgen.gateware.pool import maximum
from hwgen.gateware.registers import delayed, named, pulse_chain, register
from hwgen.gateware.streams import LEAD, limits


@dataclass(frozen=True, kw_only=True)
class AccumulatorSpec:
    """Beats come as (steps, interleave), and leave as (interleave). Sums wrap around in `shape`.

    With `ranks` above 1, each input lane has that many of the `lanes`: its largest values in order.
    With `rounds`, each of these (sums, steps) holds in turn, and `steps` is the most.
    If it is `directed`, `order` is high with the last step of each sum.
    If the steps are `passes`, the last sums of a frame can have fewer.
    """

    shape: Shape
    lanes: int
    steps: int
    interleave: int = 1
    largest: bool = False
    ranks: int = 1
    style: str = "auto"
    rounds: tuple[tuple[int, int], ...] = ()
    directed: bool = False
    passes: Passes | None = None

    latency = 0

    def build(self) -> "Accumulator":
        return Accumulator(self)


def _inserted(m: Module, ranked: list[Value], new: Value, name: str) -> list[Value]:
    """The descending list with `new` in its place and without its last. All compare at once."""
    beats = [named(m, new > old, f"{name}_{rank}", Shape(1)) for rank, old in enumerate(ranked)]
    entering = [new, *(Mux(beat, old, new) for beat, old in zip(beats, ranked[:-1], strict=False))]
    return [Mux(*choice) for choice in zip(beats, entering, ranked, strict=True)]


class Accumulator(FlowCore):
    """Sum each lane over `steps` beats, or keep its largest values.

    Takes one beat per cycle, and gives a result with each beat of the last step.

    Latency: 0. The result comes straight from the adders, so a `Serializer` should follow.
    """

    def __init__(self, spec: AccumulatorSpec) -> None:
        self._spec = spec
        self._totals = ArrayLayout(spec.shape, spec.lanes)
        source = ArrayLayout(spec.shape, spec.lanes // spec.ranks)
        super().__init__(source, self._totals, int(spec.directed))

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        steps = 1 if spec.rounds or spec.directed else spec.steps
        if spec.passes:
            _, last_step, last_of_step = spec.passes.loops(m, [spec.interleave], self.i.start)
        else:
            last_step, last_of_step = nested_loops(m, [steps, spec.interleave], self.i.start)
        if spec.rounds:
            *_, last_step = varying_loops(m, spec.rounds, self.i.start, "round")
        elif spec.directed:
            last_step = self.order
        m.d.comb += self.o.start.eq(self.i.start & last_step)
        valid = pulse_chain(m, self.i.start, LEAD, "valid")[-1]

        neutral = Const(limits(spec.shape)[0] if spec.largest else 0, spec.shape)
        nothing = Const.cast(Cat([neutral] * spec.lanes))
        so_far = Signal(len(nothing), init=nothing.value, reset_less=True)
        kept, updated = list(self._totals(so_far)), []
        for lane, new in enumerate(self.i.payload):
            old = kept[lane * spec.ranks : (lane + 1) * spec.ranks]
            if spec.ranks > 1:
                updated += _inserted(m, old, new, f"beats{lane}")
            else:
                updated.append(maximum(old[0], new) if spec.largest else old[0] + new)
        m.d.comb += self.o.payload.eq(
            Cat(named(m, total, f"total{n}", spec.shape) for n, total in enumerate(updated))
        )

        if spec.interleave == 1:
            # A reset clears the totals through this register, which alone drives so many bits.
            finished = Signal(init=1)
            m.d.sync += finished.eq(pulse_chain(m, self.o.start, LEAD - 1, "finishing")[-1])
            with m.If(finished):
                m.d.sync += so_far.eq(nothing)
            with m.Elif(valid):
                m.d.sync += so_far.eq(self.o.payload)
            return m

        # With two totals, one is read again in the very cycle in which it is written.
        collides = spec.interleave == LEAD
        m.submodules.totals = totals = (
            Memory(shape=len(nothing), depth=spec.interleave, init=[], attrs={"ram_style": "logic"})
            if collides
            else buffer_memory(width=len(nothing), words=spec.interleave, style=spec.style)
        )
        write = totals.write_port()
        read = totals.read_port(transparent_for=[write] if collides else [])
        slot = wrapping_counter(m, spec.interleave, self.i.start, "slot")
        first_step = Signal(init=1)
        with m.If(self.i.start & last_of_step):
            m.d.sync += first_step.eq(last_step)
        m.d.comb += [
            read.addr.eq(slot),
            write.addr.eq(delayed(m, slot, LEAD, "slot")),
            write.data.eq(self.o.payload),
            write.en.eq(valid),
        ]
        m.d.sync += so_far.eq(read.data)
        with m.If(register(m, first_step, "forget")):
            m.d.sync += so_far.eq(nothing)
        return m
