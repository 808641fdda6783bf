"""The fixed list of jobs that a worker goes through in every frame."""

from collections.abc import Mapping
from dataclasses import dataclass

from amaranth import Module, Signal, Value
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.loops import wrapping_counter
from hwgen.gateware.registers import named
from hwgen.gateware.rom import Field, Rom, RomPort, unpack_word, word_layout
from hwgen.gateware.streams import LEAD, shape_for

SHORTEST_JOB = LEAD + 1
"""In ticks, with its lead. The memory needs them to fetch the next job."""

PACE = ("lead", "gap", "steps", "folds", "outer", "final")
"""A job rests for `lead` ticks, and then works through `folds` of `steps`, with rests of `gap`
between them. It is `outer` if it reads the stage's input, and `final` if its results leave."""

PACE_BIAS = {"lead": 1, "gap": 1, "steps": 2, "folds": 2}
"""Counts are stored so much lower, so that a counter's sign says when it has run out."""


@dataclass(frozen=True, kw_only=True)
class JobsSpec:
    """Word n has the `PACE` of the job after the nth, and the other `fields` of the nth itself.

    `first` is the pace with which the first job starts after a reset.
    """

    count: int
    fields: tuple[tuple[str, Field], ...]
    first: tuple[int, ...]

    @property
    def layout(self) -> ArrayLayout:
        return word_layout(dict(self.fields), 1)

    def unpacked(self, word: Value) -> Mapping[str, Value]:
        (numbers,) = unpack_word(self.layout(word), dict(self.fields), 1)
        return dict(zip(dict(self.fields), numbers, strict=True))

    def build(self) -> "Jobs":
        return Jobs(self)


class Jobs(Component):
    """Count ticks through a list of jobs, for ever, and say what the next tick does.

    The flags come straight from registers. The list is read at the present job, so what else it
    says about a step is there two cycles after that step's tick.
    """

    tick: Signal  # in: go on by one step, or one tick of rest
    working: Signal  # out: the next tick is a step
    last_step: Signal  # out: of its fold
    last_fold: Signal  # out: of its job
    outer: Signal  # out: the job reads the stage's input
    final: Signal  # out: its results leave the stage
    jobs: Rom  # the list

    def __init__(self, spec: JobsSpec) -> None:
        self._spec = spec
        flags = dict.fromkeys(["working", "last_step", "last_fold", "outer", "final"], Out(1))
        jobs = RomPort(words=spec.count, shape=spec.layout.size)
        super().__init__({"tick": In(1), **flags, "jobs": Out(jobs)})

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        following, fields = spec.unpacked(self.jobs.data), dict(spec.fields)
        first = dict(zip(PACE, spec.first, strict=True))

        def counter(name: str, key: str, *others: str) -> Signal:
            most = max(0, first[key], *(fields[each].high for each in (key, *others)))
            return Signal(shape_for(-1, most), init=first[key], name=name)

        rest, step = counter("rest", "lead", "gap"), counter("step", "steps")
        fold = counter("fold", "folds")
        gap, steps = counter("gap", "gap"), counter("steps", "steps")
        outer, final = Signal(init=first["outer"]), Signal(init=first["final"])
        m.d.comb += [
            self.working.eq(rest[-1]),
            self.last_step.eq(step[-1]),
            self.last_fold.eq(fold[-1]),
            self.outer.eq(outer),
            self.final.eq(final),
        ]
        ending = named(m, rest[-1] & step[-1] & fold[-1], "ending")
        m.d.comb += self.jobs.addr.eq(wrapping_counter(m, spec.count, self.tick & ending, "job"))
        with m.If(self.tick):
            with m.If(~rest[-1]):
                m.d.sync += rest.eq(rest - 1)
            with m.Elif(~step[-1]):
                m.d.sync += step.eq(step - 1)
            with m.Elif(~fold[-1]):
                m.d.sync += [rest.eq(gap), step.eq(steps), fold.eq(fold - 1)]
            with m.Else():
                held = zip((rest, gap, steps, fold, outer, final), PACE, strict=True)
                m.d.sync += [signal.eq(following[key]) for signal, key in held]
                m.d.sync += step.eq(following["steps"])
        return m
