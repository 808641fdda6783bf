"""Tensors between the engine's ports and its activations."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.data import View
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.engine.spec import TRANSFER, Action, EngineSpec
from hwgen.gateware.fifo import Queue
from hwgen.gateware.registers import delayed, named, pulse_chain, register


def send_queue_values(spec: EngineSpec) -> int:
    return 17 if spec.banked else 9


def cycles_per_sent_value(spec: EngineSpec) -> int:
    """A narrow engine has no queue, and fetches a value when the one before has left."""
    return spec.word_delay + 2 if spec.narrow else 1


class Mover(Component):
    """Give the values of a stream their lanes, or send the values of words, one at a time.

    Each step of the walker is one value, and each of its windows starts a new word or, if the
    transfer `packs` them, a new slice.
    """

    action: Signal  # in
    transfer: View  # in
    start: Signal  # in
    i: stream.Interface  # in
    i_ends: Signal  # out: the next value is the frame's last
    o: stream.Interface  # out
    o_ends: Signal  # out: `o` has the frame's last value
    advance: Signal  # out: the walker may take a step
    stepping: Signal  # in
    ends_window: Signal  # in
    ends: Signal  # in
    ends_word: Signal  # out: this step takes the last value of a word
    lane: Signal  # out: that of this step
    value: Signal  # out: for the activations
    writes: Signal  # out: `value` goes to `lane`
    fetched: Signal  # in: the value of an earlier step
    fetched_lane: Signal  # out: the lane of that step
    done: Signal  # out: the last value has arrived or left

    def __init__(self, spec: EngineSpec) -> None:
        self._spec = spec
        outputs = "i_ends", "o_ends", "advance", "ends_word", "writes", "done"
        super().__init__(
            {
                "action": In(spec.instruction["action"].shape),
                "transfer": In(TRANSFER),
                "i": In(stream.Signature(spec.value_bits)),
                "o": Out(stream.Signature(spec.value_bits)),
                **dict.fromkeys(("start", "stepping", "ends_window", "ends"), In(1)),
                "fetched": In(spec.value_bits),
                "value": Out(spec.value_bits),
                **dict.fromkeys(("lane", "fetched_lane"), Out(range(max(2, spec.lanes)))),
                **dict.fromkeys(outputs, Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, spec, transfer, lane = Module(), self._spec, self.transfer, self.lane
        receiving = Signal()
        sending = register(m, self.action == Action.SEND, "sending")
        receives = named(m, receiving & self.i.valid, "receives")
        sends = named(m, self.stepping & sending, "sends")
        with m.If(self.start):
            m.d.sync += receiving.eq(self.action == Action.RECEIVE)
        with m.Elif(receives & self.ends):
            m.d.sync += receiving.eq(0)

        skipped = Mux(transfer.packs, spec.fan_in - 1, spec.lanes - 1)
        reached = named(m, Mux(self.ends_window, lane | skipped, lane), "reached")
        m.d.comb += self.ends_word.eq(self.ends | (reached == spec.lanes - 1))
        with m.If(receives | sends):
            m.d.sync += lane.eq(Mux(self.ends_word, 0, reached + 1))

        top_bit = transfer.flips << (spec.value_bits - 1)
        room, last = self._send(m, sends, self.fetched ^ top_bit)
        m.d.comb += [
            self.advance.eq(Mux(receiving, self.i.valid, room | ~sending)),
            self.i.ready.eq(receiving),
            self.i_ends.eq(self.ends & transfer.ends_frame),
            self.o_ends.eq(last & transfer.ends_frame),
            self.value.eq(self.i.payload ^ top_bit),
            self.writes.eq(receives),
            self.fetched_lane.eq(delayed(m, lane, spec.word_delay, "lane")),
        ]
        m.d.sync += self.done.eq((self.o.valid & self.o.ready & last) | (receives & self.ends))
        return m

    def _send(self, m: Module, sends: Value, value: Value) -> tuple[Value, Value]:
        """Whether another value may be fetched, and whether that on `o` is the transfer's last."""
        delay = self._spec.word_delay
        arrives = pulse_chain(m, sends, delay, "arriving")[-1]
        if self._spec.narrow:
            room, stays = Signal(init=1), self.o.valid & ~self.o.ready
            m.d.sync += [
                room.eq((room & ~sends) | (self.o.valid & self.o.ready)),
                self.o.valid.eq(arrives | stays),
            ]
            m.d.comb += self.o.payload.eq(register(m, value, "leaving", enable=arrives))
            return room, register(m, self.ends, "last", enable=sends)
        m.submodules.queue = queue = Queue(
            width=len(value) + 1, depth=send_queue_values(self._spec)
        )
        m.d.comb += [
            queue.claim.eq(sends),
            queue.push.eq(arrives),
            queue.payload.eq(Cat(value, delayed(m, self.ends, delay, "ends"))),
            self.o.payload.eq(queue.o.payload),
            self.o.valid.eq(queue.o.valid),
            queue.o.ready.eq(self.o.ready),
        ]
        return queue.room, queue.o.payload[-1]
