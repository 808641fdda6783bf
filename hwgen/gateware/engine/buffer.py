"""The engine's memories."""

from functools import reduce
from operator import or_
from typing import Protocol

from amaranth import Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import ReadPort as MemoryRead
from amaranth.lib.memory import WritePort as MemoryWrite
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.engine.spec import EngineSpec
from hwgen.gateware.memory import buffer_memory
from hwgen.gateware.registers import delayed, own_register, register

BANK_WORDS = 2048
"""A block RAM of 18 kbit holds as many bytes."""


class WritePort(Protocol):
    """A port with the signature `write_port_of`."""

    enable: Signal
    address: Signal
    data: Signal


def write_port_of(address_bits: int, width: int, parts: int = 1) -> wiring.Signature:
    """Each of the word's `parts` has its own bit of `enable`."""
    members = {"enable": Out(parts), "address": Out(address_bits), "data": Out(width)}
    return wiring.Signature(members)


def loaded_port_of(spec: EngineSpec, address_bits: int, width: int) -> wiring.Signature:
    """That of a `LoadedBuffer`."""
    return write_port_of(address_bits, width, spec.words_of(width) if spec.narrow else 1)


class Buffer(Component):
    """A memory whose words have equal `parts`, each with its own bit of `write.enable`.

    `data` is the word at the `address` of 2 cycles before, unless that was being written. One of
    those cycles is a register for the word or, in a `lean` buffer, for the address. A buffer with
    a `single_port` is lean, loses the read of any cycle in which it is written, and takes
    `write.data` a cycle after the rest.
    """

    write: WritePort  # in
    address: Signal  # in
    data: Signal  # out

    def __init__(
        self,
        *,
        width: int,
        words: int,
        parts: int = 1,
        lean: bool = False,
        single_port: bool = False,
    ) -> None:
        self._words, self._lean, self._single_port = words, lean or single_port, single_port
        bits = max(1, (words - 1).bit_length())
        write = In(write_port_of(bits, width, parts))
        super().__init__({"write": write, "address": In(bits), "data": Out(width)})

    @property
    def latency(self) -> int:
        return 2

    def elaborate(self, platform: object) -> Module:
        m, given, width = Module(), self.write, len(self.data)
        m.submodules.words = words = buffer_memory(
            width=width, words=self._words, style="huge" if self._single_port else "auto"
        )
        write = words.write_port(granularity=width // len(given.enable))
        read = words.read_port()
        m.d.comb += [write.en.eq(given.enable), write.data.eq(given.data)]
        if self._single_port:
            self._share_port(m, write, read)
        else:
            address = register(m, self.address, "wanted") if self._lean else self.address
            m.d.comb += [write.addr.eq(given.address), read.addr.eq(address)]
        m.d.comb += self.data.eq(read.data if self._lean else register(m, read.data, "fetched"))
        return m

    def _share_port(self, m: Module, write: MemoryWrite, read: MemoryRead) -> None:
        given = self.write
        address = register(m, Mux(given.enable.any(), given.address, self.address), "wanted")
        m.d.comb += [
            write.addr.eq(address),
            write.en.eq(register(m, given.enable, "writing")),
            read.addr.eq(address),
            read.en.eq(~write.en.any()),
        ]


class BankedBuffer(Buffer):
    """A `Buffer` that spans much of a chip. Registers on the way to its banks and back make a read
    take 4 cycles."""

    def __init__(self, *, width: int, words: int, parts: int) -> None:
        super().__init__(width=width, words=words, parts=parts)

    @property
    def latency(self) -> int:
        return 4

    def elaborate(self, platform: object) -> Module:
        m, given, width = Module(), self.write, len(self.data)
        written, low, fetched = register(m, given.data, "written"), BANK_WORDS.bit_length() - 1, []
        for index, words in enumerate(banks_of(self._words)):
            name = f"bank{index}"
            m.submodules[name] = bank = Buffer(width=width, words=words, parts=len(given.enable))
            enable = Mux(given.address[low:] == index, given.enable, 0)
            m.d.comb += [
                bank.write.enable.eq(register(m, enable, f"{name}_writing")),
                bank.write.address.eq(own_register(m, given.address[:low], f"{name}_target")),
                bank.write.data.eq(written),
                bank.address.eq(own_register(m, self.address[:low], f"{name}_wanted")),
            ]
            fetched.append(bank.data)
        # One wire for each bank makes the choice a shallow sum of products.
        chosen = delayed(m, self.address[low:], 2, "chosen") if len(fetched) > 1 else 0
        shares = [
            word & register(m, Const(index) == chosen, f"bank{index}_chosen").replicate(width)
            for index, word in enumerate(fetched)
        ]
        m.d.comb += self.data.eq(register(m, reduce(or_, shares), "fetched"))
        return m


def banks_of(words: int) -> list[int]:
    return [min(BANK_WORDS, words - first) for first in range(0, words, BANK_WORDS)]


class LoadedBuffer(Component):
    """A `Buffer` that the loader fills. In a narrow engine, each of the image's words goes
    straight into a memory of its own, so that no register has to gather an entry."""

    write: WritePort  # in
    address: Signal  # in
    data: Signal  # out

    def __init__(self, spec: EngineSpec, *, width: int, words: int) -> None:
        self._spec, self._words, bits = spec, words, max(1, (words - 1).bit_length())
        write = In(loaded_port_of(spec, bits, width))
        super().__init__({"write": write, "address": In(bits), "data": Out(width)})

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        column_bits = spec.word_bits if spec.narrow else len(self.data)
        for index in range(len(self.write.enable)):
            own = slice(index * column_bits, (index + 1) * column_bits)
            column = Buffer(width=len(self.data[own]), words=self._words, lean=spec.narrow)
            m.submodules[f"column{index}"] = column
            m.d.comb += [
                column.write.enable.eq(self.write.enable[index]),
                column.write.address.eq(self.write.address),
                column.write.data.eq(self.write.data[own]),
                column.address.eq(self.address),
                self.data[own].eq(column.data),
            ]
        return m
