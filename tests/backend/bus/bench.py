"""cocotb tests of a shell, between the bus models of cocotbext-axi or cocotbext-wishbone."""

import itertools
import random
import runpy
from pathlib import Path
from types import SimpleNamespace

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge, with_timeout
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiSlave
from cocotbext.wishbone.driver import WBOp, WishboneMaster
from cocotbext.wishbone.monitor import WishboneSlave

IMAGE_AT, UNTOUCHED = 0x10F80, 0xA5
WISHBONE = {name: name for name in ("cyc", "stb", "we", "adr", "ack")}
WISHBONE |= {"datwr": "dat_w", "datrd": "dat_r"}


class Memory:
    def __init__(self):
        self.bytes, self.broken = bytearray([UNTOUCHED]) * (1 << 17), range(0)

    async def read(self, address, length):
        if address in self.broken:
            raise OSError
        return bytes(self.bytes[address : address + length])

    async def write(self, address, data):
        if address in self.broken:
            raise OSError
        self.bytes[address : address + len(data)] = data


class Axi:
    reset_cycles = 1

    def __init__(self, dut, reset, active, memory, pauses):
        clocking = dut.clk, reset
        level = {"reset_active_level": bool(active)}
        self.master = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), *clocking, **level)
        slave = AxiSlave(AxiBus.from_prefix(dut, "m_axi"), *clocking, target=memory, **level)
        self.word_bytes = len(dut.m_axi_wstrb)
        for model in self.master, slave:
            for side, names in (model.write_if, ("aw", "w", "b")), (model.read_if, ("ar", "r")):
                side.log.setLevel("ERROR")
                for name in names:
                    waits = (random.random() < pauses for _ in itertools.count())
                    getattr(side, f"{name}_channel").set_pause_generator(waits)

    async def read(self, offset):
        return await self.master.read_dword(offset)

    async def write(self, offset, value, length=4):
        await self.master.write(offset, value.to_bytes(length, "little"))


class Wishbone:
    reset_cycles = 8  # the model has no reset, and finishes its reply

    def __init__(self, dut, reset, active, memory, pauses):
        self.dut, self.memory, self.word_bytes = dut, memory, len(dut.m_wb_sel)
        self.master = WishboneMaster(dut, "s_wb", dut.clk, timeout=20, signals_dict=WISHBONE)
        waits = (random.randrange(4) * (random.random() < pauses) for _ in itertools.count())
        replies = {"datgen": iter(self._word, None), "ackgen": iter(self._reply, None)}
        WishboneSlave(dut, "m_wb", dut.clk, signals_dict=WISHBONE, waitreplygen=waits, **replies)

    def _word(self):
        address = int(self.dut.m_wb_adr.value) * self.word_bytes
        return int.from_bytes(self.memory.bytes[address : address + self.word_bytes], "little")

    def _reply(self):
        address = int(self.dut.m_wb_adr.value) * self.word_bytes
        if address in self.memory.broken:
            return 2
        data = int(self.dut.m_wb_dat_w.value).to_bytes(self.word_bytes, "little")
        for place, byte in enumerate(data):
            if self.dut.m_wb_we.value and int(self.dut.m_wb_sel.value) >> place & 1:
                self.memory.bytes[address + place] = byte
        return 1

    async def read(self, offset):
        [reply] = await self.master.send_cycle([WBOp(offset // 4, idle=random.randrange(2))])
        return int(reply.datrd)

    async def write(self, offset, value, length=4):
        await self.master.send_cycle([WBOp(offset // 4, value, sel=(1 << length) - 1)])


class Shell:
    """`names` are the constants of the emitted Python driver."""

    async def start(self, dut, pauses=0.3):
        folder = Path(cocotb.plusargs["folder"])
        self.names = n = SimpleNamespace(**runpy.run_path(str(folder / "bus/net_driver.py")))
        with np.load(cocotb.plusargs["frames"]) as stored:
            self.frames = list(stored.values())
        self.dut, self.memory, self.ports = dut, Memory(), n.INPUTS + n.OUTPUTS
        self.rst, self.active = (dut.rst_n, 0) if hasattr(dut, "rst_n") else (dut.rst, 1)
        self.rst.value = self.active
        Clock(dut.clk, 10, "ns").start(start_high=False)
        await ClockCycles(dut.clk, 2)
        kind = Axi if hasattr(dut, "m_axi_wstrb") else Wishbone
        self.bus = kind(dut, self.rst, self.active, self.memory, pauses)
        self.image = n.IMAGE_FILE.read_bytes()
        await self.reset()
        assert await self.bus.read(n.ID) == n.DESIGN_ID
        assert await self.load() == 0
        return self

    async def reset(self):
        await FallingEdge(self.dut.clk)
        self.rst.value = self.active
        await ClockCycles(self.dut.clk, self.bus.reset_cycles, FallingEdge)
        self.rst.value = 1 - self.active
        await self.bus.write(self.names.INTERRUPT, self.names.INTERRUPT_ENABLE)

    async def finish(self):
        n = self.names
        if not self.dut.irq.value:
            await with_timeout(RisingEdge(self.dut.irq), 1, "ms")
        assert await self.bus.read(n.STATUS) & (n.STATUS_BUSY | n.STATUS_DONE) == n.STATUS_DONE
        await self.bus.write(n.CONTROL, n.CONTROL_ACKNOWLEDGE)
        errors = await self.bus.read(n.ERRORS)
        assert not self.dut.irq.value
        return errors

    async def load(self, image=None):
        self.memory.bytes[IMAGE_AT : IMAGE_AT + len(self.image)] = image or self.image
        await self.bus.write(self.names.IMAGE_ADDRESS, IMAGE_AT)
        await self.bus.write(self.names.CONTROL, self.names.CONTROL_LOAD)
        return await self.finish()

    async def begin(self, count, skew=0):
        """Each port's frames start just below a boundary of 4 KB."""
        self.memory.bytes[:IMAGE_AT] = bytes([UNTOUCHED]) * IMAGE_AT
        self.expected, self.addresses = bytearray(self.memory.bytes), []
        for index, (port, frames) in enumerate(zip(self.ports, self.frames, strict=True)):
            address = 0x2000 * (index + 1) - self.bus.word_bytes * random.randrange(1, 4)
            data = frames[:count].astype(port.code).tobytes()
            self.expected[address : address + len(data)] = data
            if port in self.names.INPUTS:
                self.memory.bytes[address : address + len(data)] = data
            await self.bus.write(port.address_register, address + skew)
            await self.bus.write(port.bytes_register, port.frame_bytes)
            self.addresses.append(address)
        await self.bus.write(self.names.FRAMES, count)
        await self.bus.write(self.names.CONTROL, self.names.CONTROL_START)

    async def check(self, count):
        """A job gives the golden frames, and touches no other byte."""
        if not await self.bus.read(self.names.STATUS) & self.names.STATUS_READY:
            assert await self.load() == 0
        await self.begin(count)
        assert await self.finish() == 0
        np.testing.assert_array_equal(self.memory.bytes, self.expected)


@cocotb.test()
@cocotb.parametrize(pauses=[0, 0.6])
async def jobs_are_exact(dut, pauses):
    shell = await Shell().start(dut, pauses)
    for count in 1, 5, 2, 4, 3:
        await shell.check(count)


@cocotb.test()
async def a_job_after_a_bus_error_or_an_abort_is_exact(dut):
    shell = await Shell().start(dut)
    n = shell.names
    for place, error in (0x2000, n.ERRORS_READ), (0x2000 * len(shell.ports), n.ERRORS_WRITE):
        shell.memory.broken = range(place, place + shell.bus.word_bytes)
        await shell.begin(5)
        assert await shell.finish() == error
        shell.memory.broken = range(0)
        await shell.check(1)
    await shell.begin(5)
    await shell.bus.write(n.FRAMES, 1)
    assert await shell.bus.read(n.FRAMES) == 5
    await ClockCycles(dut.clk, 40)
    await shell.bus.write(n.CONTROL, n.CONTROL_ABORT)
    assert await shell.finish() == n.ERRORS_ABORTED
    await shell.check(1)


@cocotb.test()
async def what_cannot_work_is_reported(dut):
    shell = await Shell().start(dut)
    n = shell.names
    for count, skew in (0, 0), (1, 2):
        await shell.begin(count, skew)
        assert await shell.finish() & n.ERRORS_SETUP
    damaged = bytearray(shell.image)
    damaged[20] ^= 4
    await shell.load(damaged)
    await shell.begin(1)
    assert await shell.finish() == n.ERRORS_IMAGE
    await shell.bus.write(n.FRAMES, 0x11223344)
    await shell.bus.write(n.FRAMES, 0x55, length=1)
    assert await shell.bus.read(n.FRAMES) == 0x11223355
    await shell.check(1)


@cocotb.test()
async def a_job_after_a_reset_is_exact(dut):
    shell = await Shell().start(dut)
    for cycles in 36, 60, 250:
        await shell.begin(5)
        await ClockCycles(dut.clk, cycles)
        await shell.reset()
        assert not await shell.bus.read(shell.names.STATUS) & ~shell.names.STATUS_READY
        await shell.check(1)
