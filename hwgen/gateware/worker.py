"""An array and its rescalers that serve several layers, a pixel at a time."""

from dataclasses import dataclass

from amaranth import Cat, Module, Mux, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import In, Out

from hwgen.gateware.accumulator import AccumulatorSpec
from hwgen.gateware.component import Component
from hwgen.gateware.jobs import JobsSpec
from hwgen.gateware.matvec import MatVecSpec
from hwgen.gateware.memory import buffer_memory
from hwgen.gateware.registers import delayed, extended, named, own_register, pulse_chain, register
from hwgen.gateware.rescale import RescaleSpec
from hwgen.gateware.rom import Rom, roms_of
from hwgen.gateware.serializer import SerializerSpec
from hwgen.gateware.streams import LEAD, Core, Flow, flow_of

FETCH = 4
"""Cycles from a step's tick until it starts in the array."""

_TRAVEL = 2
"""Registers between a result and the memories that keep it."""

RESULT_TO_TICK = LEAD + _TRAVEL + 1 - (LEAD + 1)
"""Cycles from the start of a result to the first tick of a step that can read it."""


def address_bits(depth: int) -> int:
    return max(1, (depth - 1).bit_length())


@dataclass(frozen=True, kw_only=True)
class WorkerSpec:
    """A job makes one pixel of one layer. Besides their pace, the `jobs` have these fields.

    `source0`... say where each tap's pixel begins in the store. With its bit in `inside` low, a tap
    reads `fill` instead, or the flow `i` if there is no such field. `weights` and `constants` are
    the layer's first words, and `target` is the result's place in the other worker's store.
    The last fold gives one beat more than `last_beats`.

    The store has `depth` words of `banks` beats of the shape `stored` for each tap. The taps form
    `rows`, of which each keeps other pixels: a place has a bit for each row above its address.
    With `summing` cores, each fold gives results, and otherwise each step.
    """

    jobs: JobsSpec
    matvec: MatVecSpec
    summing: tuple[AccumulatorSpec, SerializerSpec] | tuple[()]
    rescale: RescaleSpec
    stored: Shape
    banks: int
    rows: int
    depth: int
    target_bits: int
    style: str

    @property
    def cores(self) -> tuple[Core, ...]:
        return self.matvec, *self.summing, self.rescale

    @property
    def latency(self) -> int:
        return FETCH + sum(core.latency for core in self.cores)

    @property
    def pads(self) -> bool:
        return "fill" in dict(self.jobs.fields)

    @property
    def address_bits(self) -> int:
        return address_bits(self.depth)

    def build(self) -> "Worker":
        return Worker(self)


class Worker(Component):
    """Make pixels of several layers in the order of a list of jobs, from those in a store.

    Another worker's results fill the store. The list is made so that each pixel is there in time,
    and stays until its last reader is done. A late tick only gives results more time to arrive.

    Latency: from the tick of a sum's last step to the start of its first result.
    """

    tick: Signal  # in: go on through the list
    reading: Signal  # out: the next tick takes a beat of `i`
    yielding: Signal  # out: it ends a fold whose results leave
    i: Flow  # in: operands that do not come from the store, which start a cycle after their tick
    o: Flow  # out: the results
    leaving: Signal  # out: with `o.start`, that they leave the stage and go to no store
    opening: Signal  # out: a job's first result starts in the next cycle
    target: Signal  # out: with `opening`, its place
    arriving: Flow  # in: results for the store
    opened: Signal  # in: their `opening`
    place: Signal  # in: their `target`
    jobs: Rom  # the list

    def __init__(self, spec: WorkerSpec) -> None:
        self._spec, self._jobs = spec, spec.jobs.build()
        self._cores = [core.build() for core in spec.cores]
        self._roms = {port: part for part in (self._jobs, *self._cores) for port in roms_of(part)}
        lanes, array = spec.rescale.lanes, spec.matvec.array
        members = {
            "tick": In(1),
            "o": Out(flow_of(ArrayLayout(spec.rescale.result, lanes))),
            "opening": Out(1),
            "target": Out(spec.target_bits),
            "arriving": In(flow_of(ArrayLayout(spec.stored, lanes))),
            "opened": In(1),
            "place": In(spec.address_bits + spec.rows),
        }
        if not spec.pads:
            members |= dict.fromkeys(["reading", "yielding", "leaving"], Out(1))
            members["i"] = In(flow_of(ArrayLayout(array.source, array.inputs)))
        roms = {port: part.signature.members[port] for port, part in self._roms.items()}
        super().__init__(members | roms)

    def elaborate(self, platform: object) -> Module:
        m, spec, jobs = Module(), self._spec, self._jobs
        matvec, *summing, rescale = self._cores
        for part in jobs, *self._cores:
            m.submodules[type(part).__name__.lower()] = part
        for port, part in self._roms.items():
            wiring.connect(m, wiring.flipped(getattr(self, port)), getattr(part, port))
        for before, after in zip(self._cores, self._cores[1:], strict=False):
            wiring.connect(m, before.o, after.i)
        m.d.comb += jobs.tick.eq(self.tick)
        wiring.connect(m, rescale.o, wiring.flipped(self.o))

        # All of these are as late as the job's word.
        job = spec.jobs.unpacked(self.jobs.data)
        step = pulse_chain(m, self.tick & jobs.working, FETCH, "step")
        last_step = delayed(m, jobs.last_step, LEAD, "last_step")
        last_fold = delayed(m, jobs.last_fold, LEAD, "last_fold")
        first_step, first_fold = Signal(init=1), Signal(init=1)
        with m.If(step[LEAD]):
            m.d.sync += first_step.eq(last_step)
            with m.If(last_step):
                m.d.sync += first_fold.eq(last_fold)
        begins = named(m, step[LEAD] & first_step & first_fold, "begins")

        offset = _counted(m, spec.depth, 0, step[LEAD] & last_step, step[LEAD], "offset")
        word = _counted(m, spec.matvec.words, job["weights"], begins, step[LEAD + 1], "word")
        m.d.comb += [
            matvec.i.start.eq(step[FETCH]),
            matvec.i.payload.eq(self._operands(m, dict(job), offset)),
            matvec.order.eq(delayed(m, word, FETCH - LEAD - 1, "word")),
        ]

        def later(value: Value, tick_to_use: int, name: str) -> Value:
            return delayed(m, value, tick_to_use - LEAD, name)

        opens, summed = begins, FETCH + spec.matvec.latency
        if spec.summing:
            (accumulator, serializer), beats = summing, spec.summing[1].beats
            opens = step[LEAD] & last_step & first_fold
            m.d.comb += accumulator.order.eq(later(last_step, summed, "ends_sum"))
            if beats > 1:
                more = Mux(last_fold, job["last_beats"], beats - 1)
                more = named(m, more, "more_beats", len(serializer.order))
                m.d.comb += serializer.order.eq(later(more, summed, "more_beats"))

        finishing, giving = spec.latency - spec.rescale.latency - 1, spec.latency - 1
        opening = pulse_chain(m, opens, giving - LEAD, "opening")
        first = later(job["constants"], finishing, "constants")
        load, words = opening[finishing - LEAD], spec.rescale.words
        m.d.comb += [
            rescale.order.eq(_counted(m, words, first, load, rescale.i.start, "constant")),
            self.opening.eq(opening[-1]),
            self.target.eq(later(job["target"], giving, "target")),
        ]
        if not spec.pads:
            final = delayed(m, jobs.final, giving, "final")
            m.d.comb += [
                self.reading.eq(jobs.working & jobs.outer),
                self.yielding.eq(jobs.working & jobs.last_step & jobs.final),
                self.leaving.eq(register(m, final, "leaves", enable=opening[-1])),
            ]
        return m

    def _operands(self, m: Module, job: dict[str, Value], offset: Value) -> Value:
        """A word of the store for each tap, or what takes its place."""
        spec, shape, taps = self._spec, self._spec.matvec.array.source, self._spec.matvec.taps
        wait = FETCH + 1 - LEAD
        inside = delayed(m, named(m, job["inside"], "inside", taps), wait, "inside")
        if spec.pads:
            fill = delayed(m, named(m, job["fill"], "fill", shape), wait, "fill")
            other = Cat([fill] * spec.rescale.lanes)
        else:
            other = delayed(m, Value.cast(self.i.payload), FETCH - LEAD, "outer")
        writes, beat, operands = self._writes(m), self.arriving.payload.shape(), []
        for tap in range(taps):
            address = register(m, job[f"source{tap}"] + offset, f"address{tap}", shape=len(offset))
            values: list[Value] = []
            for bank, signals in enumerate(writes[tap * spec.rows // taps]):
                name = f"store{tap * spec.banks + bank}"
                store = buffer_memory(width=beat.size, words=spec.depth, style=spec.style)
                m.submodules[name] = store
                write, read = store.write_port(), store.read_port()
                m.d.comb += read.addr.eq(address)
                for port, (role, signal) in zip(
                    (write.en, write.addr, write.data), signals.items(), strict=True
                ):
                    m.d.comb += port.eq(own_register(m, signal, f"{name}_{role}"))
                values += extended(m, beat(register(m, read.data, f"{name}_word")), shape, name)
            operands.append(register(m, Mux(inside[tap], Cat(values), other), f"tap{tap}"))
        return Cat(operands)

    def _writes(self, m: Module) -> list[list[dict[str, Value]]]:
        """For each row and bank, a cycle before it is written.

        A beat also goes into the banks after its own, so that no part of a word stays undefined.
        """
        bits, start = self._spec.address_bits, self.arriving.start
        rows = register(m, self.place[bits:], "rows", enable=self.opened)
        banks = Signal(self._spec.banks, reset_less=True)
        full = ~banks[:-1].any()
        with m.If(self.opened | (start & full)):
            m.d.sync += banks.eq(-1)
        with m.Elif(start):
            m.d.sync += banks.eq(banks << 1)
        place = _counted(
            m, self._spec.depth, self.place[:bits], self.opened, start & full, "write_place"
        )
        wait = LEAD + _TRAVEL - 1
        storing = pulse_chain(m, start, wait, "storing")[-1]
        shared = {
            "place": delayed(m, place, wait, "write_place"),
            "beat": delayed(m, Value.cast(self.arriving.payload), _TRAVEL - 1, "arriving"),
        }
        late = delayed(m, banks, wait, "banks")
        return [
            [{"storing": storing & row & bank, **shared} for bank in late]
            for row in delayed(m, rows, wait, "rows")
        ]


def _counted(
    m: Module, words: int, first: Value | int, load: Value, step: Value, name: str
) -> Signal:
    """`first` from the cycle after `load` on, and one more after each `step`, within `words`."""
    count = Signal(address_bits(words), name=name)
    with m.If(load):
        m.d.sync += count.eq(first)
    with m.Elif(step & (count != words - 1)):
        m.d.sync += count.eq(count + 1)
    return count
