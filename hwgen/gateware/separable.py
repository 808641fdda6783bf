"""The head of depthwise and pointwise convolutions that take turns on two workers."""

from dataclasses import dataclass

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import Out

from hwgen.gateware.component import FlowHead
from hwgen.gateware.rom import roms_of
from hwgen.gateware.window import WindowSpec
from hwgen.gateware.worker import WorkerSpec

ROLES = ("pointwise", "depthwise")


@dataclass(frozen=True, kw_only=True)
class SeparableSpec:
    """The first and the last layer are pointwise, and `window` reads the first one's input."""

    window: WindowSpec
    pointwise: WorkerSpec
    depthwise: WorkerSpec

    @property
    def latency(self) -> int:
        return self.pointwise.latency

    def build(self) -> "Separable":
        return Separable(self)


class Separable(FlowHead):
    """Compute pointwise and depthwise convolutions in turn, with one worker for each kind.

    Each worker's results go into the other's store. Both follow fixed lists of jobs, and go on by a
    tick in every firing. So both stand still while the first layer waits for its input, or the last
    one for `permit`. Latency: the pointwise worker's.
    """

    yielding: Signal  # out: the next firing ends a fold of the last layer

    def __init__(self, spec: SeparableSpec) -> None:
        self._window = spec.window.build()
        self._workers = spec.pointwise.build(), spec.depthwise.build()
        self._roms = {
            f"{role}_{port}": (worker, port)
            for role, worker in zip(ROLES, self._workers, strict=True)
            for port in roms_of(worker)
        }
        super().__init__(
            [ArrayLayout(spec.window.source, spec.window.lanes)],
            self._workers[0].o.payload.shape(),
            yielding=Out(1),
            **{name: part.signature.members[port] for name, (part, port) in self._roms.items()},
        )

    def elaborate(self, platform: object) -> Module:
        m, (pointwise, depthwise) = Module(), self._workers
        m.submodules.window = window = self._window
        m.submodules.pointwise, m.submodules.depthwise = self._workers
        for name, (worker, port) in self._roms.items():
            wiring.connect(m, wiring.flipped(getattr(self, name)), getattr(worker, port))
        wiring.connect(m, wiring.flipped(self.inputs[0]), window.i0)
        wiring.connect(m, window.o, pointwise.i)
        for worker, other in (pointwise, depthwise), (depthwise, pointwise):
            m.d.comb += [
                worker.tick.eq(self.fire),
                worker.arriving.payload.eq(other.o.payload),
                worker.opened.eq(other.opening),
                worker.place.eq(other.target),
            ]
        m.d.comb += [
            self.fire.eq(self.permit & (window.arrived | ~pointwise.reading)),
            window.permit.eq(self.permit & pointwise.reading),
            self.yielding.eq(pointwise.yielding),
            pointwise.arriving.start.eq(depthwise.o.start),
            depthwise.arriving.start.eq(pointwise.o.start & ~pointwise.leaving),
            self.o.start.eq(pointwise.o.start & pointwise.leaving),
            self.o.payload.eq(pointwise.o.payload),
        ]
        return m
