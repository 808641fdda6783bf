"""The shell's registers, and the order of a command's steps."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out, Signature

from hwgen.gateware.bus.protocols import PROTOCOLS, Access
from hwgen.gateware.bus.spec import ADDRESS_BITS, REGISTER_BITS, ShellSpec
from hwgen.gateware.component import Component
from hwgen.gateware.registers import named, register

_FLUSH_CYCLES = 8


class Control(Component):
    """Hold the registers, and carry out their commands.

    A job first multiplies each port's frame size by the number of frames, a bit per cycle, and then
    starts the DMA. An error, ABORT and LOAD all halt the DMA, wait until the bus is quiet, and
    reset the DMA and the core, so that no burst is ever left unfinished.
    """

    irq: Signal  # out
    run: Signal  # out: start the ports' transfers
    fetch: Signal  # out: start the image's transfer
    halt: Signal  # out: start no more bursts
    flush: Signal  # out: the DMA's reset
    moving: Signal  # in: a transfer has not ended
    quiet: Signal  # in: no burst is under way
    read_failed: Signal  # in
    write_failed: Signal  # in
    core_reset: Signal  # out
    clear_state: Signal  # out
    frame_error: Signal  # in
    image_error: Signal  # in
    image_ready: Signal  # in
    image_address: Signal  # out

    def __init__(self, spec: ShellSpec) -> None:
        self._spec, self._protocol = spec, PROTOCOLS[spec.bus]
        super().__init__(control_ports(spec))

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        access = self._protocol.serve(m, getattr(self, self._protocol.slave_name))
        held = self._registers(m, access)
        command, status, errors = held["control"], held["status"], held["errors"]
        timer = Signal(range(REGISTER_BITS))
        loading = Signal()
        loaded = Signal()  # whether an engine is let out of its reset
        faults = self._faults(m, errors, command.abort)
        failed = named(m, faults.any(), "failed")
        ready = loaded if spec.engine else self.image_ready if spec.image_bytes else Const(1)
        m.d.comb += [held["id"].eq(spec.design_id), status.ready.eq(ready)]
        m.d.sync += [
            timer.eq(timer + 1),
            errors.eq(errors.as_value() | faults),
            self.irq.eq(status.done & held["interrupt"].enable),
            self.core_reset.eq(self.flush | ~loaded if spec.engine else self.flush),
            *(pulse.eq(0) for pulse in (self.run, self.flush, self.clear_state)),
        ]
        if spec.image_bytes:
            m.d.sync += self.fetch.eq(0)
        with m.If(command.acknowledge):
            m.d.sync += status.done.eq(0)
        with m.If(status.busy & ~held["cycles"].all()):
            m.d.sync += held["cycles"].eq(held["cycles"] + 1)

        def end() -> None:
            m.d.sync += [status.done.eq(1), loading.eq(0), self.halt.eq(0)]
            m.next = "IDLE"

        def stop() -> None:
            m.d.sync += self.halt.eq(1)
            m.next = "HALT"

        unusable = self._ports(m, held)
        with m.FSM(name="step") as steps:
            with m.State("IDLE"):
                m.d.sync += [timer.eq(0), self.clear_state.eq(command.clear)]
                with m.If(command.start | command.load | command.abort):
                    m.d.sync += [status.done.eq(0), held["cycles"].eq(0)]
                with m.If(failed):
                    stop()
                with m.Elif(command.load):
                    skewed = _skewed(held["image_address"], spec.image_alignment)
                    m.d.sync += [errors.eq(0), errors.setup.eq(skewed), loading.eq(1)]
                    stop()
                with m.Elif(command.start):
                    m.d.sync += [errors.eq(0), errors.setup.eq(unusable), errors.image.eq(~ready)]
                    m.next = "MULTIPLY"
            with m.State("MULTIPLY"):
                with m.If(errors.as_value().any()):
                    stop()
                with m.Elif(timer.all()):
                    m.d.sync += self.run.eq(1)
                    m.next = "BEGIN"
            with m.State("BEGIN"):
                m.next = "MOVE"
            with m.State("MOVE"):
                with m.If(errors.as_value().any() | failed):
                    stop()
                with m.Elif(~self.moving & ready):
                    end()
            with m.State("HALT"):
                m.d.sync += timer.eq(0)
                with m.If(self.quiet):
                    m.d.sync += loaded.eq(0)
                    m.next = "FLUSH"
            with m.State("FLUSH"):
                m.d.sync += self.flush.eq(timer < _FLUSH_CYCLES)
                with m.If(timer == 2 * _FLUSH_CYCLES):
                    end()
                    with m.If(loading & ~errors.as_value().any() & ~failed):
                        self._load(m, held["image_address"], loaded, status.done)
        m.d.comb += status.busy.eq(~steps.ongoing("IDLE"))

        factor = named(m, held["frames"].bit_select(~timer, 1), "factor")
        for name in spec.channels:
            length = getattr(self, f"{name}_length")
            with m.If(steps.ongoing("MULTIPLY")):
                m.d.sync += length.eq((length << 1) + Mux(factor, held[f"{name}_bytes"], 0))
        return m

    def _load(self, m: Module, address: Value, loaded: Signal, done: Value) -> None:
        if self._spec.has_image:
            m.d.sync += [self.image_address.eq(address), loaded.eq(1)]
        if self._spec.image_bytes:
            m.d.sync += [self.fetch.eq(1), done.eq(0)]
            m.next = "BEGIN"

    def _registers(self, m: Module, access: Access) -> dict[str, Any]:
        """Each register by its name. Others drive those that can only be read."""
        described = self._spec.registers
        held: dict[str, Any] = {}
        for one in described.values():
            shape = StructLayout(dict.fromkeys(one.bits, 1)) if one.bits else REGISTER_BITS
            held[one.name] = Signal(shape, name=f"{one.name}_register")
        with m.Switch(access.read_index):
            for offset, one in described.items():
                if one.access != "command":
                    with m.Case(offset // 4):
                        m.d.comb += access.read_data.eq(held[one.name])
        for offset, one in described.items():
            value = Value.cast(held[one.name])
            if one.access == "command":
                m.d.sync += value.eq(0)
            if one.access != "read":
                chosen = access.write & (access.write_index == offset // 4)
                chosen &= 1 if one.bits else ~held["status"].busy
                chosen = named(m, chosen, f"writes_{one.name}")
                for low in range(0, len(value), 8):
                    with m.If(chosen & access.strobes[low // 8]):
                        m.d.sync += value[low : low + 8].eq(access.write_data[low : low + 8])
        return held

    def _faults(self, m: Module, errors: Any, abort: Value) -> Value:
        """The errors of this cycle. What the core says while it is being reset does not count."""
        faults = Signal(errors.shape())
        m.d.comb += [
            faults.read.eq(self.read_failed),
            faults.write.eq(self.write_failed),
            faults.frame.eq(self.frame_error & ~self.core_reset),
            faults.aborted.eq(abort),
        ]
        if self._spec.has_image:
            m.d.comb += faults.image.eq(self.image_error & ~self.core_reset)
        return faults.as_value()

    def _ports(self, m: Module, held: dict[str, Any]) -> Value:
        """Hands the ports' settings on. The result says that they describe no job."""
        wrong = [held["frames"] == 0]
        for name, port in self._spec.channels.items():
            address, size = held[f"{name}_address"], held[f"{name}_bytes"]
            m.d.comb += getattr(self, f"{name}_address").eq(address)
            wrong.append(_skewed(address, self._spec.word_bytes))
            if port.line_bytes:
                m.d.comb += size.eq(port.line_bytes * port.lines)
            else:
                wrong += [size == 0, _skewed(size, port.lane_bytes)]
                if port in self._spec.inputs:
                    m.d.comb += getattr(self, f"{name}_bytes").eq(size)
        return register(m, Cat(wrong).any(), "unusable")


def control_ports(spec: ShellSpec) -> Signature:
    protocol = PROTOCOLS[spec.bus]
    ins = ["moving", "quiet", "read_failed", "write_failed", "frame_error"]
    ins += ["image_error"] * spec.has_image + ["image_ready"] * bool(spec.image_bytes)
    outs = ["irq", "run", "halt", "clear_state"] + ["fetch"] * bool(spec.image_bytes)
    return Signature(
        {
            protocol.slave_name: In(protocol.slave),
            **dict.fromkeys(ins, In(1)),
            **dict.fromkeys(outs, Out(1)),
            **dict.fromkeys(("flush", "core_reset"), Out(1, init=1)),
            **dict.fromkeys(settings_of(spec), Out(ADDRESS_BITS)),
        }
    )


def settings_of(spec: ShellSpec) -> list[str]:
    """The numbers that the DMA and the core take. A length is the bytes of all a job's frames."""
    names = [f"{name}_{number}" for name in spec.channels for number in ("address", "length")]
    names += [f"input{n}_bytes" for n, port in enumerate(spec.inputs) if not port.line_bytes]
    return names + ["image_address"] * spec.has_image


def _skewed(number: Value, multiple: int) -> Value:
    return number[: multiple.bit_length() - 1].any() if multiple > 1 else Const(0)
