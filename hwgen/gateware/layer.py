"""The handshake shell around a chain of arithmetic cores."""

from dataclasses import dataclass

from amaranth import Module, Mux, Shape, Signal, Value
from amaranth.hdl import ValueLike
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import Out

from hwgen.gateware.component import Component
from hwgen.gateware.fifo import FIFO_LATENCY, Queue
from hwgen.gateware.join import JoinSpec
from hwgen.gateware.loops import ONE_PASS, Passes, nested_loops
from hwgen.gateware.merge import MergeSpec
from hwgen.gateware.registers import pulse_chain
from hwgen.gateware.rom import roms_of
from hwgen.gateware.rounds import Rounds, RoundsSpec
from hwgen.gateware.separable import Separable, SeparableSpec
from hwgen.gateware.state import StateHead
from hwgen.gateware.streams import LEAD, Core
from hwgen.gateware.window import WindowSpec
from hwgen.gateware.window_pair import WindowPairSpec

Head = WindowSpec | WindowPairSpec | JoinSpec | MergeSpec | StateHead | RoundsSpec | SeparableSpec

ROOM_LAG = 1
"""Cycles that freed room takes back to the head. The queue needs as many more beats.

The two ends of a large layer lie far apart. The register lets the count of room stay beside the
head, whose every firing depends on it.
"""


@dataclass(frozen=True, kw_only=True)
class Yield:
    """Which of the head's firings lead to output beats.

    Firings go as (folds, steps, interleave). Each one in the last step gives `beats`, or
    `last_beats` in the last fold. A head that serves several layers says by itself which firings
    yield.

    With several `passes`, each of so many `sums` of `steps`, only the last pass yields.
    """

    folds: int = 1
    steps: int = 1
    interleave: int = 1
    beats: int = 1
    last_beats: int = 1
    passes: Passes = ONE_PASS
    sums: int = 0


def windows_of(head: Head) -> tuple[WindowSpec, ...]:
    """The window on each input, if the head stores its inputs."""
    if isinstance(head, WindowPairSpec):
        return head.windows
    if isinstance(head, SeparableSpec):
        return (head.window,)
    return (head,) if isinstance(head, WindowSpec) else ()


def layer_latency(head: Head, cores: tuple[Core, ...]) -> int:
    """Cycles from a firing of the head until the first beat that it yields is offered."""
    return head.latency + sum(core.latency for core in cores) + LEAD + FIFO_LATENCY


class Layer(Component):
    """Compute a layer, from the streams `i0`... to the stream `o0`.

    A head gathers the operands and *fires* them into a chain of cores, which do the arithmetic and
    cannot stall. A queue holds the results.

    The head fires at most every `pace` cycles, and only when the queue of `depth` beats has room
    for what that firing yields. So a stall stops the head alone, and no enable or `ready` runs
    through the arithmetic. The memory ports of the cores become ports of the layer. Its latency
    counts from a firing to the first beat that it yields.
    """

    o0: stream.Interface  # out: the last core's results

    def __init__(
        self,
        *,
        head: Head,
        cores: tuple[Core, ...],
        yields: Yield,
        pace: int = 1,
        depth: int,
        style: str = "auto",
    ) -> None:
        self._yields, self._pace = yields, pace
        self._chain = [head.build(), *(core.build() for core in cores)]
        result = self._chain[-1].o.payload.shape()
        width = Shape.cast(result).width
        self._queue = Queue(width=width, depth=depth, burst=yields.beats, lag=ROOM_LAG, style=style)
        self._exposed = {
            name: part
            for part in self._chain
            for roms in [{*roms_of(part)}]
            for name in part.signature.members
            if name == "clear_state" or name[1:].isdigit() or name in roms
        }
        members = {name: part.signature.members[name] for name, part in self._exposed.items()}
        super().__init__({**members, "o0": Out(stream.Signature(result))})

    @property
    def latency(self) -> int:
        return layer_latency(self.parameters["head"], self.parameters["cores"])

    def elaborate(self, platform: object) -> Module:
        m, yields = Module(), self._yields
        head, tail = self._chain[0], self._chain[-1]
        for index, part in enumerate(self._chain):
            m.submodules[f"{type(part).__name__.lower()}{index}"] = part
            if index:
                wiring.connect(m, self._chain[index - 1].o, part.i)
        for name, part in self._exposed.items():
            if name == "clear_state":
                m.d.comb += getattr(part, name).eq(getattr(self, name))
            else:
                wiring.connect(m, wiring.flipped(getattr(self, name)), getattr(part, name))

        m.submodules.queue = queue = self._queue
        folds = 1 if yields.last_beats == yields.beats else yields.folds
        counted = head.fire & head.yielding if isinstance(head, Separable) else head.fire
        loops = [folds, yields.steps, yields.interleave]
        if yields.passes.count > 1:
            loops.insert(0, yields.sums // folds)
            _, last_pass, _, last_fold, last_step, _ = yields.passes.loops(m, loops, counted)
            last_step &= last_pass
        else:
            last_fold, last_step, _ = nested_loops(m, loops, counted)
        leaving: Value = tail.o.start
        if isinstance(head, Separable):
            last_step = head.yielding
        if isinstance(head, Rounds):
            m.d.comb += [head.back.start.eq(tail.o.start), head.back.payload.eq(tail.o.payload)]
            last_step, leaving = head.yielding, head.leaving
        m.d.comb += [
            head.permit.eq((queue.room | ~last_step) & self._rested(m, head.fire)),
            queue.push.eq(pulse_chain(m, leaving, LEAD, "push")[-1]),
            queue.payload.eq(tail.o.payload),
        ]
        with m.If(head.fire & last_step):
            m.d.comb += queue.claim.eq(Mux(last_fold, yields.last_beats, yields.beats))
        wiring.connect(m, queue.o, wiring.flipped(self.o0))
        return m

    def _rested(self, m: Module, fire: Signal) -> ValueLike:
        if self._pace == 1:
            return 1
        resting = Signal()
        (ending,) = nested_loops(m, [self._pace - 1], resting, "rest")
        m.d.sync += resting.eq(fire | (resting & ~ending))
        return ~resting
