"""Tensors between the engine's streams and its activations."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.data import View
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.engine.array import WORD_DELAY
from hwgen.gateware.engine.spec import Action, EngineSpec
from hwgen.gateware.fifo import Queue
from hwgen.gateware.registers import delayed, named, pulse_chain, register

SEND_QUEUE_VALUES = 9


class Mover(Component):
    """Pack the values of a stream into words, or send words as values, one value per cycle.

    Each step of the walker is one value, and each of its windows starts a new word or, if it
    `packs` them, a new slice.
    """

    action: Signal  # in
    packs: Signal  # in
    i: stream.Interface  # in
    o: stream.Interface  # out
    advance: Signal  # out: the walker may take a step
    stepping: Signal  # in
    ends_window: Signal  # in
    ends: Signal  # in
    ends_word: Signal  # out: this step takes the last value of a word
    fetched: View  # in: the word of the step 3 cycles before
    word: View  # out
    complete: Signal  # out: `word` is to be written
    done: Signal  # out: the last value has arrived or left

    def __init__(self, spec: EngineSpec) -> None:
        self._spec = spec
        super().__init__(
            {
                "action": In(spec.instruction["action"].shape),
                "i": In(stream.Signature(spec.value)),
                "o": Out(stream.Signature(spec.value)),
                **dict.fromkeys(("packs", "stepping", "ends_window", "ends"), In(1)),
                "fetched": In(spec.word),
                "word": Out(spec.word),
                **dict.fromkeys(("advance", "ends_word", "complete", "done"), Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        receiving = register(m, self.action == Action.RECEIVE, "receiving")
        sending = register(m, self.action == Action.SEND, "sending")
        m.submodules.queue = queue = Queue(width=spec.value_bits + 1, depth=SEND_QUEUE_VALUES)
        m.d.comb += self.advance.eq(Mux(receiving, self.i.valid, queue.room | ~sending))
        receives, sends = self.stepping & receiving, self.stepping & sending

        lane = Signal(range(max(2, spec.lanes)))
        skipped = Mux(self.packs, spec.fan_in - 1, spec.lanes - 1)
        reached = named(m, Mux(self.ends_window, lane | skipped, lane), "reached")
        m.d.comb += self.ends_word.eq(self.ends | (reached == spec.lanes - 1))
        with m.If(receives | sends):
            m.d.sync += lane.eq(Mux(self.ends_word, 0, reached + 1))

        m.d.comb += self.i.ready.eq(receives)
        m.d.sync += self.complete.eq(receives & self.ends_word)
        for index, value in enumerate(self.word):
            with m.If(receives & (lane == index)):
                m.d.sync += value.eq(self.i.payload)

        chosen = delayed(m, lane, WORD_DELAY, "lane")
        value = self.fetched.as_value().word_select(chosen, spec.value_bits)
        m.d.comb += [
            queue.claim.eq(sends),
            queue.push.eq(pulse_chain(m, sends, WORD_DELAY, "arriving")[-1]),
            queue.payload.eq(Cat(value, delayed(m, self.ends, WORD_DELAY, "ends"))),
            self.o.payload.eq(queue.o.payload),
            self.o.valid.eq(queue.o.valid),
            queue.o.ready.eq(self.o.ready),
        ]
        sent = self.o.valid & self.o.ready & queue.o.payload[-1]
        m.d.sync += self.done.eq(sent | (receives & self.ends))
        return m
